"""Registered memory counts as fine-grained until the program unregisters it, whatever HIP pins for its own copies."""

import ctypes
import mmap

import numpy as np
import pytest

from tests.support import compiler, hip
from tests.support.rig import CHIP, ROCM_VERSIONS, Gpu

RAISE = """
KERNEL raise_highest(float *highest) {
    [[clang::atomic(no_fine_grained_memory, no_remote_memory)]] {
        __hip_atomic_fetch_max(highest, (float)threadIdx.x, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_AGENT);
    }
}
"""
SIZE, HEAD = 4 << 20, 64


def raise_after_a_copy(image, copy_first):
    """The head of a buffer is registered, and its tail is copied. HIP pins that from the start of its page."""
    host = np.frombuffer(mmap.mmap(-1, HEAD + SIZE), np.float32)
    head, tail = (ctypes.c_void_p(host.ctypes.data + offset) for offset in (0, HEAD))
    function, stream = hip.Module(image).function("raise_highest"), hip.get("hipStreamCreate")
    device = hip.get("hipMalloc", size := ctypes.c_size_t(SIZE))
    steps = [
        lambda: hip.call("hipHostRegister", head, ctypes.c_size_t(HEAD), 2),
        lambda: hip.call("hipMemcpyAsync", device, tail, size, hip.HOST_TO_DEVICE, stream),
    ]
    for step in reversed(steps) if copy_first else steps:
        step()
    hip.call("hipStreamSynchronize", stream)
    hip.call("hipStreamDestroy", stream)
    hip.launch(function, 1, 100, [hip.get("hipHostGetDevicePointer", head, 0)])
    hip.synchronize()
    return float(host[0])


@pytest.mark.parametrize("copy_first", [False, True])
@pytest.mark.parametrize("rocm", ROCM_VERSIONS)
def test_a_copy_that_pins_the_same_address(rocm, copy_first):
    gpu = Gpu(rocm=rocm, GPU_PINNED_MIN_XFER_SIZE=1)  # in MB
    assert gpu.call_fresh(raise_after_a_copy, compiler.kernel(RAISE, CHIP), copy_first).value == 99
