"""The little of PyTorch that Triton's AMD driver uses, on real HIP, so that the demo needs no ROCm build of PyTorch."""

import ctypes
import types

import numpy as np

from tests.support import hip


class Tensor(hip.Buffer):
    def data_ptr(self):
        return self.pointer.value

    def zero_(self):
        hip.call("hipMemset", self.pointer, 0, self.size)


def empty(size, dtype, device):
    """Triton asks for 256 MB to flush the cache between timings. The software GPU has none to flush."""
    return Tensor(np.empty(min(size, 1024), dtype))


class Event:
    def __init__(self, enable_timing=True):
        self.handle = hip.get("hipEventCreate")

    def record(self):
        hip.call("hipEventRecord", self.handle, None)

    def elapsed_time(self, end):
        return hip.get("hipEventElapsedTime", self.handle, end.handle, kind=ctypes.c_float).value


int = np.int32
version = types.SimpleNamespace(hip="stand-in")
cuda = types.SimpleNamespace(
    is_available=lambda: True,
    current_device=lambda: hip.get("hipGetDevice", kind=ctypes.c_int).value,
    set_device=lambda device: hip.call("hipSetDevice", device),
    current_stream=lambda device=None: types.SimpleNamespace(cuda_stream=0),
    get_device_capability=lambda device=None: (0, 0),
    synchronize=hip.synchronize,
    Event=Event,
)
