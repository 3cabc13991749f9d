"""NCCL through ctypes, for functions that `Gpu.call` runs, and what NumPy says that each collective must give."""

import contextlib
import ctypes
import functools
import os
from pathlib import Path

import numpy as np

from tests.support import compiler, hip, runtimes
from tests.support.rig import ROCM_VERSIONS, Gpu, any_chip
from tests.support.waiting import eventually

TARGET = any_chip("gfx1201")
TWO = f"{TARGET},{TARGET}"
RCCL = runtimes.get(7).library("librccl.so.1")
RESULTS = ("Success", "UnhandledCudaError", "SystemError", "InternalError", "InvalidArgument", "InvalidUsage")
RESULTS += ("RemoteError", "InProgress")
TYPES = (
    "int8",
    "uint8",
    "int32",
    "uint32",
    "int64",
    "uint64",
    "float16",
    "float32",
    "float64",
    "bfloat16",
    "e4m3",
    "e5m2",
)
OPS = ("sum", "prod", "max", "min", "avg")
FLOAT32, INT32 = TYPES.index("float32"), TYPES.index("int32")
FUNCTIONS = """GetUniqueId CommInitRank CommInitRankConfig CommInitAll CommSplit CommShrink CommDestroy CommAbort
    CommUserRank CommGetAsyncError GroupStart GroupEnd AllReduce Reduce Broadcast AllGather ReduceScatter AllToAll
    AllToAllv AlltoAllv Gather Scatter Send Recv RedOpCreatePreMulSum RedOpDestroy AllReduceWithBias""".split()
PATIENCE = 1200  # RCCL takes minutes to load its kernels on a busy machine


class NcclError(Exception):
    """Its text is `function: Result`."""


class UniqueId(ctypes.Structure):
    _fields_ = [("bytes", ctypes.c_ubyte * 128)]


def config(blocking):
    """An ncclConfig_t of version 2.18."""
    unset = -(1 << 31)
    return (ctypes.c_int * 12)(48, 0, 0xCAFEBEEF, 21803, blocking, unset, unset, unset, 0, 0, unset)


def boards():
    """The boards that this process has mapped, and the doors that it keeps open."""
    mapped = Path("/proc/self/maps").read_text().count("/memfd:rocshim-collectives")
    rows = map(str.split, Path("/proc/net/unix").read_text().splitlines())
    return mapped, own_sockets({row[6] for row in rows if row[-1].startswith("@rocshim-") and int(row[3], 16)})


def own_sockets(inodes):
    links = set()
    for path in Path("/proc/self/fd").iterdir():
        with contextlib.suppress(FileNotFoundError):
            links.add(os.readlink(path))
    return len(links & {f"socket:[{inode}]" for inode in inodes})


def served_by_shim():
    counter = ctypes.CDLL(None).rocshim_counter
    counter.restype = ctypes.c_int64
    return counter(b"collectives") > 0


def linked_to_shim():
    linked = "".join(f"void nccl{name}(void); void *linked{name} = nccl{name};\n" for name in FUNCTIONS)
    return compiler.clang(linked, ("-x", "c", "-shared", "-fPIC"), ".so")


def gpu(targets=TARGET, rocm=ROCM_VERSIONS[-1], rccl=False, **settings):
    """A rig whose nccl calls go to the real RCCL, or else to a library that has them linked to the shim alone."""
    library = RCCL if rccl else linked_to_shim()
    return Gpu(targets, rocm=rocm, NCCL_LIBRARY=library, NCCL_SOCKET_IFNAME="lo", **settings)


@functools.cache
def _function(name):
    hip.library()
    library = ctypes.CDLL(os.environ["NCCL_LIBRARY"])
    if os.environ["NCCL_LIBRARY"].endswith(RCCL.name):
        return getattr(library, f"nccl{name}")
    return ctypes.CFUNCTYPE(ctypes.c_int).in_dll(library, f"linked{name}")


def status(name, *arguments):
    converted = [argument.pointer if isinstance(argument, hip.Buffer) else argument for argument in arguments]
    return RESULTS[_function(name)(*converted)]


def call(name, *arguments):
    if (result := status(name, *arguments)) != "Success":
        raise NcclError(f"{name}: {result}")


def unique_id():
    call("GetUniqueId", ctypes.byref(made := UniqueId()))
    return bytes(made)


class Rank:
    """One rank's communicator, with a stream of its own."""

    def __init__(self, handle, device):
        self.handle, self.device = handle, device
        self.select()
        self.stream = hip.get("hipStreamCreateWithFlags", 1)

    @classmethod
    def join(cls, identifier, size, index, device):
        hip.call("hipSetDevice", device)
        call(
            "CommInitRank",
            ctypes.byref(handle := ctypes.c_void_p()),
            size,
            UniqueId.from_buffer_copy(identifier),
            index,
        )
        return cls(handle, device)

    @classmethod
    def begin(cls, identifier, size, index, device, blocking=False):
        """Joins with a config. What the call returned is `.begun`."""
        hip.call("hipSetDevice", device)
        rank = cls(ctypes.c_void_p(), device)
        arguments = size, UniqueId.from_buffer_copy(identifier), index, config(blocking)
        rank.begun = status("CommInitRankConfig", ctypes.byref(rank.handle), *arguments)
        return rank

    @classmethod
    def all(cls, devices):
        handles = (ctypes.c_void_p * len(devices))()
        call("CommInitAll", handles, len(devices), (ctypes.c_int * len(devices))(*devices))
        return [cls(ctypes.c_void_p(handle), device) for handle, device in zip(handles, devices, strict=True)]

    def select(self):
        hip.call("hipSetDevice", self.device)

    def query(self, name):
        call(name, self.handle, ctypes.byref(answer := ctypes.c_int()))
        return answer.value

    def state(self):
        return RESULTS[self.query("CommGetAsyncError")]

    def settle(self, patience=PATIENCE):
        return eventually(lambda: (state := self.state()) != "InProgress" and state, patience)

    def buffer(self, array):
        self.select()
        return hip.Buffer(array)

    def issue(self, name, *arguments):
        call(name, *arguments, self.handle, self.stream)

    def wait_for_failure(self):
        """What the wait for the stream gives, and then what the communicator says."""
        self.select()
        waited = hip.status("hipStreamSynchronize", self.stream)
        return waited, self.state()

    def read(self, buffer):
        self.select()
        hip.call("hipStreamSynchronize", self.stream)
        return buffer.read()

    def destroy(self):
        call("CommDestroy", self.handle)
        hip.call("hipStreamDestroy", self.stream)


class Group:
    def __enter__(self):
        call("GroupStart")

    def __exit__(self, *_):
        call("GroupEnd")


def count(number):
    return ctypes.c_size_t(number)


# Each collective: its arguments after the buffers, the blocks of `n` in its input and output, and NumPy's answer.
ROOT = 1
COLLECTIVES = {
    "AllReduce": ((0,), False, False, lambda inputs, rank: inputs.sum(0)),
    "Reduce": ((0, ROOT), False, False, lambda inputs, rank: inputs.sum(0) if rank == ROOT else None),
    "Broadcast": ((ROOT,), False, False, lambda inputs, rank: inputs[ROOT]),
    "AllGather": ((), False, True, lambda inputs, rank: inputs),
    "ReduceScatter": ((0,), True, False, lambda inputs, rank: inputs.sum(0)[rank]),
    "AllToAll": ((), True, True, lambda inputs, rank: inputs[:, rank]),
    "Gather": ((ROOT,), False, True, lambda inputs, rank: inputs if rank == ROOT else None),
    "Scatter": ((ROOT,), True, False, lambda inputs, rank: inputs[ROOT, rank]),
}
UNTOUCHED = -77


def inputs_of(name, size, n):
    shape = (size, size, n) if COLLECTIVES[name][1] else (size, n)
    return np.random.default_rng(n).integers(-1000, 1000, shape, np.int32)


def run_collectives(ranks, indices, size, n, in_place=False):
    """Runs every collective on this process's ranks, and returns {(name, index): output}."""
    outputs = {}
    for name, (arguments, many_in, many_out, _) in COLLECTIVES.items():
        inputs, buffers = inputs_of(name, size, n), {}
        with Group():
            for rank, index in zip(ranks, indices, strict=True):
                output = np.full((size, n) if many_out else n, UNTOUCHED, np.int32)
                source, target = rank.buffer(inputs[index]), rank.buffer(output)
                buffers[index] = target
                if in_place and not many_in and name not in ("Reduce", "Gather"):
                    place = ctypes.c_void_p(target.pointer.value + 4 * n * index * many_out)
                    hip.call("hipMemcpy", place, source.pointer, source.size, 3)
                    hip.synchronize()
                    source = place
                rank.issue(name, source, target, count(n), INT32, *arguments)
        outputs |= {(name, index): rank.read(buffers[index]) for rank, index in zip(ranks, indices, strict=True)}
    values = inputs_of("AllReduce", size, n)
    pairs = [
        (rank.buffer(values[index]), rank.buffer(values[0] * 0)) for rank, index in zip(ranks, indices, strict=True)
    ]
    with Group():
        for rank, index, (source, target) in zip(ranks, indices, pairs, strict=True):
            rank.issue("Send", source, count(n), INT32, (index + 1) % size)
            rank.issue("Recv", target, count(n), INT32, (index - 1) % size)
    for rank, index, (_, target) in zip(ranks, indices, pairs, strict=True):
        outputs["SendRecv", index] = rank.read(target)
    return outputs


def check_collectives(outputs, size, n):
    assert len(outputs) == (len(COLLECTIVES) + 1) * size
    for (name, index), output in outputs.items():
        if name == "SendRecv":
            expected = inputs_of("AllReduce", size, n)[index - 1]
        else:
            expected = COLLECTIVES[name][3](inputs_of(name, size, n), index)
        assert np.array_equal(output, np.full_like(output, UNTOUCHED) if expected is None else expected), (name, index)
