"""What the compiler hands to the launcher, and the layout of what a launch hands to the kernel.

A kernel has one argument, whose fields are 64-bit words:

    status                   the address of three 32-bit words that the host sees: GIVES_UP, FAULT and DETAIL
    prints                   the address of two 32-bit counts of words, USED and CAPACITY, with the words behind them
    rank                     the address of this device's 32-bit position in the mesh
    buffers[count]           the call's operands, and then its results
    peers[ranks][count]      the same buffers of each rank, at the addresses where this rank reaches them

A field that the kernel has no use for is 0.
"""

import enum
from dataclasses import dataclass

STATUS, PRINTS, RANK, BUFFERS = range(4)
MOST_ARGUMENT_BYTES = 4096

# Once the host or the kernel has set GIVES_UP, every wave that waits ends.
STATUS_WORDS = GIVES_UP, FAULT, DETAIL = range(3)

# A print adds its length to USED and, if it fits, writes one word and then one for each value: an integer widened to
# 64 bits, or a double. The first word has the format's index in its low half and the number of values in its high half.
# The print that does not fit writes all ones in the place of its first word, if that fits.
USED, CAPACITY = range(2)


class Fault(enum.IntEnum):
    NO_SUCH_DEVICE = 1  # DETAIL has the device's number
    OUTSIDE_THE_BUFFERS = 2  # a remote reference was made from an address that is in none of the buffers
    FAILED_CHECK = 3  # DETAIL has the index of its message among the formats


@dataclass(frozen=True)
class Kernel:
    name: str  # as the user gave it
    symbol: str
    chip: str
    code: bytes
    grid: tuple[int, int, int]  # workgroups
    threads: int  # of a workgroup, all along x
    lds: int  # dynamic; there is no static LDS
    reads_rank: bool
    ranks: int  # the rows of `peers`; 0 if the kernel reaches no peer
    waits: bool  # for a semaphore
    formats: tuple[str, ...]  # of its prints, as for printf, and the messages of its checks
