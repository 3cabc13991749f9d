"""Copies that a GPU gives to its SDMA engines. The software GPU has none, so the runtimes must fall back on kernels."""

import ctypes
import struct
from ctypes import c_size_t, c_void_p

import numpy as np
import pytest

from tests.sim import hsa
from tests.support import hip
from tests.support.rig import Gpu

SIZES = (1, 4099, 64 << 10, 64 << 10, (1 << 20) + 3)  # ROCr has a path for each range
PLACES = ("pinned", "GPU 0", "GPU 1")
DEFAULT, INVALID_ARGUMENT = 4, 0x1001


def noise(seed, size):
    return np.random.default_rng(seed).integers(0, 256, size, np.uint8)


def placed(array, place):
    if place != "pinned":
        hip.call("hipSetDevice", int(place[-1]))
    address = hip.get("hipHostMalloc", c_size_t(array.size), 0) if place == "pinned" else hip.Buffer(array).pointer
    hip.call("hipMemcpy", address, c_void_p(array.ctypes.data), c_size_t(array.size), DEFAULT)
    hip.call("hipSetDevice", 0)
    return address


def fetched(address, size):
    array = np.empty(size, np.uint8)
    hip.call("hipMemcpy", c_void_p(array.ctypes.data), address, c_size_t(size), DEFAULT)
    return array


def copy_in_one_batch(routes):
    """The copies that went wrong, or that touched the byte behind their end."""
    for device in (1, 0):  # HIP 7.15 does not map a peer's memory for a batch, as it does for a single copy
        hip.call("hipSetDevice", device)
        hip.call("hipDeviceEnablePeerAccess", 1 - device, 0)
    copies = [(source, target, size) for source, target in routes for size in SIZES]
    data = [noise(seed, size) for seed, (*_, size) in enumerate(copies)]
    sources = [placed(array, source) for array, (source, *_) in zip(data, copies, strict=True)]
    targets = [placed(np.zeros(size + 1, np.uint8), target) for _, target, size in copies]
    count, stream = len(copies), hip.get("hipStreamCreate")
    lists = (c_void_p * count)(*targets), (c_void_p * count)(*sources), (c_size_t * count)(*map(len, data))
    hip.call("hipMemcpyBatchAsync", *lists, c_size_t(count), None, None, c_size_t(0), ctypes.byref(c_size_t()), stream)
    hip.call("hipStreamSynchronize", stream)
    found = zip(copies, targets, data, strict=True)
    return [copy for copy, target, array in found if (fetched(target, array.size + 1) != np.append(array, 0)).any()]


@pytest.mark.parametrize(
    "routes",
    [[("pinned", "GPU 0")], [("GPU 0", "GPU 1")], [(source, target) for source in PLACES for target in PLACES]],
    ids=["to the GPU", "to its peer", "every way"],
)
def test_a_batch_of_copies(routes):
    assert Gpu("gfx1100,gfx1100", rocm=7, shim=False).call_fresh(copy_in_one_batch, routes).value == []


def copy_a_rectangle(data):
    source, target = placed(data, "pinned"), placed(np.zeros_like(data), "GPU 0")
    hip.call("hipMemcpy2D", target, c_size_t(128), source, c_size_t(256), c_size_t(100), c_size_t(16), DEFAULT)
    return fetched(target, data.size)


def test_a_rectangle(gpu):
    data, expected = noise(0, 4096), np.zeros((32, 128), np.uint8)
    expected[:16, :100] = data.reshape(16, 256)[:, :100]
    assert np.array_equal(gpu.call(copy_a_rectangle, data).value, expected.ravel())


def operation(done, target, source, size, entries=0):
    """An `hsa_amd_memory_copy_op_t`. `target` and `source` are an address and an agent."""
    return struct.pack("<4H6Q72x", 1, 0, entries, 0, done.handle.value, *source, *target[::-1], size)


def copy_through_rocr(data):
    """To the GPU and back, in two batches of two. Then the status of a list of copies, which only SDMA can do."""
    if not hasattr(hsa.library(), "hsa_amd_memory_async_batch_copy"):
        return None
    pool, half = hsa.listed("hsa_amd_agent_iterate_memory_pools", hsa.gpu())[0], data.size // 2
    device = hsa.get("hsa_amd_memory_pool_allocate", pool, c_size_t(data.size), 0).value
    start, end, cpu, gpu = hsa.shared(data), hsa.shared(data * 0), hsa.cpu().value, hsa.gpu().value
    there, back = hsa.Signal(2), hsa.Signal(2)
    out = [operation(there, (device + at, gpu), (start.ctypes.data + at, cpu), half) for at in (0, half)]
    home = [operation(back, (end.ctypes.data + half - at, cpu), (device + at, gpu), half) for at in (0, half)]
    hsa.call("hsa_amd_memory_async_batch_copy", b"".join(out), 2, 0, None)
    hsa.call("hsa_amd_memory_async_batch_copy", b"".join(home), 2, 1, ctypes.byref(there.handle))
    back.wait()
    lists = np.uint64([device, gpu, start.ctypes.data, half])
    targets, agents, sources, sizes = (lists[index:].ctypes.data for index in range(4))
    listed = operation(hsa.Signal(), (targets, agents), (sources, cpu), sizes, entries=1)
    return end.copy(), hsa.library().hsa_amd_memory_async_batch_copy(listed, 1, 0, None)


def test_rocrs_own_batches():
    data = noise(1, 10_000)
    found = Gpu(rocm=7, shim=False).call_fresh(copy_through_rocr, data).value
    if not found:
        pytest.skip("this ROCr has no hsa_amd_memory_async_batch_copy")
    assert np.array_equal(found[0], np.roll(data, 5000))
    assert found[1] == INVALID_ARGUMENT
