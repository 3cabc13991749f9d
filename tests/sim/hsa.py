"""A client of ROCr alone, through ctypes, for functions that `Gpu.call_fresh` runs."""

import ctypes
import functools
import struct
from ctypes import byref, c_int64, c_size_t, c_uint16, c_uint32, c_uint64, c_void_p

import numpy as np

from tests.support.waiting import eventually

VENDOR, DISPATCH, BARRIER_BIT, SYSTEM_FENCES = 0, 2, 1 << 8, 2 << 9 | 2 << 11
EXTENDED_FORMAT, KERNEL_OBJECT = 3, 22
ErrorCallback = ctypes.CFUNCTYPE(None, ctypes.c_int, c_void_p, c_void_p)


class Handle(c_uint64):
    pass


class QueueHeader(ctypes.Structure):
    _fields_ = [
        ("type", c_uint32),
        ("features", c_uint32),
        ("ring", c_void_p),
        ("doorbell", Handle),
        ("size", c_uint32),
    ]


@functools.cache
def library():
    opened = ctypes.CDLL("libhsa-runtime64.so.1")
    opened.hsa_signal_load_scacquire.restype = opened.hsa_queue_add_write_index_relaxed.restype = c_int64
    assert opened.hsa_init() == 0
    return opened


def call(name, *arguments):
    status = getattr(library(), name)(*arguments)
    assert status == 0, f"{name}: {status:#x}"


def get(name, *arguments, kind=Handle):
    """Calls a function whose last parameter receives the answer."""
    call(name, *arguments, byref(answer := kind()))
    return answer


def listed(name, *arguments):
    found = []
    call(
        name,
        *arguments,
        ctypes.CFUNCTYPE(ctypes.c_int, Handle, c_void_p)(lambda each, _: found.append(each) or 0),
        None,
    )
    return found


def cpu():
    return listed("hsa_iterate_agents")[0]


def gpu():
    return listed("hsa_iterate_agents")[-1]


def shared(array):
    """An array's copy in host memory that the GPU can reach."""
    pool = listed("hsa_amd_agent_iterate_memory_pools", cpu())[0]
    memory = get("hsa_amd_memory_pool_allocate", pool, c_size_t(array.nbytes), 0, kind=c_void_p)
    call("hsa_amd_agents_allow_access", 1, byref(gpu()), None, memory)
    copy = np.frombuffer((ctypes.c_char * array.nbytes).from_address(memory.value), array.dtype).reshape(array.shape)
    copy[...] = array
    return copy


def kernel(code_object, name):
    image = code_object.read_bytes()
    reader = get("hsa_code_object_reader_create_from_memory", image, c_size_t(len(image)))
    executable = get("hsa_executable_create_alt", 0, 0, None)
    call("hsa_executable_load_agent_code_object", executable, gpu(), reader, None, None)
    call("hsa_executable_freeze", executable, None)
    symbol = get("hsa_executable_get_symbol_by_name", executable, f"{name}.kd".encode(), byref(gpu()))
    return get("hsa_executable_symbol_get_info", symbol, KERNEL_OBJECT).value


class Signal:
    def __init__(self, value=1):
        self.handle = get("hsa_signal_create", c_int64(value), 0, None)

    def read(self):
        return library().hsa_signal_load_scacquire(self.handle)

    def clear(self):
        library().hsa_signal_store_screlease(self.handle, c_int64(0))

    def wait(self):
        eventually(lambda: self.read() == 0)


def _ending(code, pointers, lds, dependency, done):
    arguments = shared(np.array([*pointers, *[0] * 32], np.uint64))
    signals = [signal.handle.value if signal else 0 for signal in (dependency, done)]
    return struct.pack("<2I4Q", 0, lds, code, arguments.ctypes.data, *signals)


def dispatch(code, groups, block, pointers, done=None, lds=0):
    grid = np.multiply(groups, block)
    return struct.pack("<6H3I", DISPATCH | SYSTEM_FENCES, 3, *block, 0, *grid) + _ending(
        code, pointers, lds, None, done
    )


def extended_dispatch(code, clusters, block, pointers, done=None, lds=0, cluster=(1, 1, 1), after=None, barrier=False):
    header = VENDOR | SYSTEM_FENCES | BARRIER_BIT * barrier
    start = struct.pack("<H2B4HI2H4B", header, EXTENDED_FORMAT, 3, *block, 0, *clusters, *cluster, 0)
    return start + _ending(code, pointers, lds, after, done)


class Queue:
    """`create(callback)` returns an `hsa_queue_t *`. The statuses that the callback gets are kept in `errors`."""

    def __init__(self, create=None):
        self.errors = []
        self.callback = ErrorCallback(lambda status, *_: self.errors.append(status))
        self.pointer = (create or self.create_plain)(self.callback)
        self.header = QueueHeader.from_address(self.pointer.value)

    @staticmethod
    def create_plain(callback):
        return get("hsa_queue_create", gpu(), 64, 0, callback, None, -1, -1, kind=c_void_p)

    def submit(self, *packets):
        for packet in packets:
            index = library().hsa_queue_add_write_index_relaxed(self.pointer, c_uint64(1))
            slot = self.header.ring + index % self.header.size * len(packet)
            ctypes.memmove(slot + 2, packet[2:], len(packet) - 2)
            c_uint16.from_address(slot).value = int.from_bytes(packet[:2], "little")
            library().hsa_signal_store_screlease(self.header.doorbell, c_int64(index))
