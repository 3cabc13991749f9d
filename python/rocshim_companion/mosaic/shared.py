"""Where Mosaic's shared memory lies in LDS.

    0: the words of the named barriers | the mbarriers, moved here | the kernel's own bytes

So what waves spin on lies together, and stays in real LDS when the rest spills. Addresses in the kernel stay as Mosaic
made them, from 0, since swizzles are a function of them; each access adds the shift.
"""

import math

from ..amdgpu.function import Function
from ..amdgpu.values import Value

NAMED_BARRIERS, MOST_MOVED_BYTES = 16, 2048
_ALIGNMENT = 256  # the unit of the offsets in a load of two words


class Shared:
    def __init__(self, function: Function, has_named_barriers: bool) -> None:
        self.function, self.start = function, 4 * NAMED_BARRIERS * has_named_barriers
        self.data_shift, self._settle_data = function.promise("i32")
        self.barrier_shift, self._settle_barriers = function.promise("i32")
        self.barriers: list[int | None] = []  # the address of each that is initialised, if it is constant
        self.few_end_a_phase = False  # some barrier does not need the arrivals of whole warpgroups

    def data(self, address: Value) -> Value:
        return address + self.data_shift

    def barrier(self, address: Value) -> Value:
        return address + self.barrier_shift

    def settle(self) -> int:
        """Gives the bytes that come before the kernel's own."""
        known = [address for address in self.barriers if address is not None]
        span = max(known) + 8 - min(known) if known else 0
        moves = bool(known) and len(known) == len(self.barriers) and span <= MOST_MOVED_BYTES
        header = math.ceil((self.start + span * moves) / _ALIGNMENT) * _ALIGNMENT
        self._settle_data(header)
        self._settle_barriers(self.start - min(known) if moves else header)
        return header


def swizzled(start: Value, distance: Value, swizzle: int) -> Value:
    """Hopper's swizzle of 32, 64 or 128 bytes, on the sum; 16 is none.

    Whole periods are added afterwards. So the rest is often the same for all tiles, and a constant stays an offset.
    """
    period, (tile, first), (own, second) = 8 * swizzle, start.split(), distance.split()
    periods, rest = divmod(first + second, period)
    within = (tile & period - 1) + own + rest
    return (within ^ ((within >> 3) & swizzle - 16)) + (tile & -period) + periods * period
