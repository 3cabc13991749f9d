"""Memory through real HIP: copies, fills, pinned, managed and virtual memory, peers, and sharing between processes."""

import ctypes
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from tests.support import hip
from tests.support.rig import ROCM_VERSIONS, Gpu
from tests.support.waiting import eventually

MIB = 1 << 20
DEFAULT, DEVICE_TO_DEVICE = 4, 3
RAMP = np.arange(64, dtype=np.int32)

size_t, pointer = ctypes.c_size_t, ctypes.c_void_p


def write(address, array):
    hip.call("hipMemcpy", address, pointer(array.ctypes.data), size_t(array.nbytes), DEFAULT)


def read(address, count=64, dtype=np.int32):
    array = np.empty(count, dtype)
    hip.call("hipMemcpy", pointer(array.ctypes.data), address, size_t(array.nbytes), DEFAULT)
    return array


def add(kernels, address, amount):
    hip.launch(hip.Module(kernels).function("add"), 1, 64, [address, amount])
    hip.synchronize()


def view(address):
    return np.ctypeslib.as_array(ctypes.cast(address, ctypes.POINTER(ctypes.c_int32)), (64,))


def copy_and_fill(data):
    first, second = hip.Buffer(data), hip.Buffer(np.zeros_like(data))
    hip.call("hipMemcpy", pointer(second.pointer.value + 1), first.pointer, size_t(data.size - 3), DEVICE_TO_DEVICE)
    hip.call("hipMemset", pointer(first.pointer.value + 3), 0xA5, size_t(data.size // 2))
    return first.read(), second.read()


@pytest.mark.parametrize("size", [7, 4099, 5 * MIB + 1])
def test_unaligned_copies_and_fills(gpu, size):
    data = np.random.default_rng(size).integers(0, 256, size, np.uint8)
    filled, copied = data.copy(), np.zeros_like(data)
    filled[3 : 3 + size // 2] = 0xA5
    copied[1:-2] = data[:-3]
    first, second = gpu.call(copy_and_fill, data).value
    assert np.array_equal(first, filled)
    assert np.array_equal(second, copied)


def add_in_host_memory(kernels, kind):
    if kind == "registered":
        array = np.zeros(2048, np.int32)[3:67]
        host = pointer(array.ctypes.data)
        hip.call("hipHostRegister", host, size_t(array.nbytes), 0)
        device = hip.get("hipHostGetDevicePointer", host, 0)
    else:
        host = device = hip.get(kind, size_t(256), 1)
    view(host)[:] = RAMP
    add(kernels, device, 5)
    result = view(host).copy()
    hip.call("hipHostUnregister" if kind == "registered" else "hipFree", host)
    return result


@pytest.mark.parametrize("kind", ["hipHostMalloc", "hipMallocManaged", "registered"])
def test_kernel_works_in_host_memory(gpu, kernels, kind):
    assert np.array_equal(gpu.call(add_in_host_memory, kernels, kind).value, RAMP + 5)


def exhaust_memory():
    def free_bytes():
        free, total = size_t(), size_t()
        hip.call("hipMemGetInfo", ctypes.byref(free), ctypes.byref(total))
        return free.value

    before = free_bytes()
    block = hip.get("hipMalloc", size_t(12 << 30))
    taken = before - free_bytes()
    refusal = hip.status("hipMalloc", ctypes.byref(pointer()), size_t(12 << 30))
    hip.call("hipFree", block)
    hip.call("hipFree", hip.get("hipMalloc", size_t(12 << 30)))
    return taken, refusal


def test_device_memory_is_counted_and_runs_out(gpu):
    assert gpu.call_fresh(exhaust_memory).value == (12 << 30, "hipErrorOutOfMemory")


def arena_bytes():
    links = (path for path in Path("/proc/self/fd").iterdir() if path.exists())
    return max(link.stat().st_blocks * 512 for link in links if "rocsim-memory" in os.readlink(link))


def touch_and_free():
    buffer = hip.Buffer(np.ones(8 * MIB, np.uint8))
    touched = arena_bytes()
    buffer.free()
    eventually(lambda: touched - arena_bytes() >= 8 * MIB)  # HIP's own thread may hold the last reference


def test_freed_memory_goes_back_to_the_system(gpu):
    gpu.call_fresh(touch_and_free)


def read_from_peer(kernels):
    source = hip.Buffer(RAMP)
    hip.call("hipSetDevice", 1)
    hip.status("hipDeviceEnablePeerAccess", 0, 0)
    by_kernel, by_copy = hip.Buffer(RAMP * 0), hip.Buffer(RAMP * 0)
    hip.launch(hip.Module(kernels).function("copy"), 1, 64, [by_kernel, source])
    hip.call("hipMemcpyPeer", by_copy.pointer, 1, source.pointer, 0, source.size)
    hip.synchronize()
    return by_kernel.read(), by_copy.read()


def test_second_gpu_reads_the_first(gpu, kernels):
    assert np.array_equal(gpu.call(read_from_peer, kernels).value, [RAMP, RAMP])


class AllocationProperties(ctypes.Structure):
    _fields_ = [(name, ctypes.c_int) for name in ("type", "handles", "place", "device")] + [("rest", pointer * 2)]


def create_physical():
    return hip.get("hipMemCreate", size_t(2 * MIB), ctypes.byref(AllocationProperties(1, 1, 1, 0)), ctypes.c_uint64(0))


def map_physical(handle):
    address = hip.get("hipMemAddressReserve", size_t(2 * MIB), size_t(0), None, ctypes.c_uint64(0))
    hip.call("hipMemMap", address, size_t(2 * MIB), size_t(0), handle, ctypes.c_uint64(0))
    hip.call("hipMemSetAccess", address, size_t(2 * MIB), (ctypes.c_int * 3)(1, 0, 3), size_t(1))
    return address


def map_twice(kernels):
    handle = create_physical()
    first = map_physical(handle)
    write(first, RAMP)
    add(kernels, first, 1)
    hip.call("hipMemUnmap", first, size_t(2 * MIB))
    second = map_physical(handle)
    add(kernels, second, 1)
    return read(second)


def test_virtual_memory_keeps_its_content_at_a_new_address(gpu, kernels):
    assert np.array_equal(gpu.call(map_twice, kernels).value, RAMP + 2)


def allocate_in_stream_order(kernels):
    """Blocks of several sizes come from the pool, go back, and come again after it has been trimmed."""
    stream, function, results = hip.get("hipStreamCreate"), hip.Module(kernels).function("add"), []
    for size in (256, 3 * MIB, 256, 40 * MIB):
        blocks = [hip.get("hipMallocAsync", size_t(size), stream) for _ in range(3)]
        ends = [pointer(block.value + size - RAMP.nbytes) for block in blocks]
        for amount, end in enumerate(ends):
            hip.call("hipMemcpyAsync", end, pointer(RAMP.ctypes.data), size_t(RAMP.nbytes), DEFAULT, stream)
            hip.launch(function, 1, 64, [end, amount], stream=stream)
        hip.call("hipStreamSynchronize", stream)
        results.append([read(end) for end in ends])
        for block in blocks:
            hip.call("hipFreeAsync", block, stream)
        hip.call("hipStreamSynchronize", stream)
        hip.call("hipMemPoolTrimTo", hip.get("hipDeviceGetDefaultMemPool", 0), size_t(0))
    return results


def test_stream_ordered_allocation(gpu, kernels):
    assert np.array_equal(gpu.call_fresh(allocate_in_stream_order, kernels).value, [[RAMP, RAMP + 1, RAMP + 2]] * 4)


def allocate_in_a_graph(kernels):
    stream, function, graph = hip.get("hipStreamCreate"), hip.Module(kernels).function("add"), pointer()
    values = hip.Buffer(RAMP)
    hip.call("hipStreamBeginCapture", stream, 0)
    block = hip.get("hipMallocAsync", values.size, stream)
    hip.call("hipMemcpyAsync", block, values.pointer, values.size, DEVICE_TO_DEVICE, stream)
    hip.launch(function, 1, 64, [block, 1], stream=stream)
    hip.call("hipMemcpyAsync", values.pointer, block, values.size, DEVICE_TO_DEVICE, stream)
    hip.call("hipFreeAsync", block, stream)
    hip.call("hipStreamEndCapture", stream, ctypes.byref(graph))
    ready = hip.get("hipGraphInstantiate", graph, None, None, size_t())
    for _ in range(3):
        hip.call("hipGraphLaunch", ready, stream)
    hip.call("hipStreamSynchronize", stream)
    return values.read()


def test_a_graph_allocates_at_each_replay(gpu, kernels):
    assert np.array_equal(gpu.call_fresh(allocate_in_a_graph, kernels).value, RAMP + 3)


def add_on_both_gpus(kernels):
    address = map_physical(create_physical())
    hip.call("hipMemSetAccess", address, size_t(2 * MIB), (ctypes.c_int * 3)(1, 1, 3), size_t(1))
    write(address, RAMP)
    for device in (0, 1):
        hip.call("hipSetDevice", device)
        add(kernels, address, 10**device)
    return read(address)


def test_virtual_memory_of_a_peer(gpu, kernels):
    assert np.array_equal(gpu.call(add_on_both_gpus, kernels).value, RAMP + 11)


class IpcHandle(ctypes.Structure):
    _fields_ = [("bytes", ctypes.c_ubyte * 64)]


def export_handle():
    address = hip.get("hipMalloc", size_t(4 * MIB))
    write(address, RAMP)
    return address.value, bytes(hip.get("hipIpcGetMemHandle", address, kind=IpcHandle))


def open_and_add(kernels, handle):
    address = hip.get("hipIpcOpenMemHandle", IpcHandle.from_buffer_copy(handle), 1)
    add(kernels, address, 100)
    return address.value


def read_at(address):
    return read(pointer(address))


def free_at(address):
    hip.call("hipFree", pointer(address))


@pytest.mark.parametrize("legacy", [0, 1])
@pytest.mark.parametrize("rocm", ROCM_VERSIONS)
def test_ipc_memory_is_shared_and_outlives_its_exporter(kernels, rocm, legacy):
    owner, guest = (Gpu(rocm=rocm, shim=False, HSA_ENABLE_IPC_MODE_LEGACY=legacy, ROLE=role) for role in "ab")
    address, handle = owner.call(export_handle).value
    opened = guest.call(open_and_add, kernels, handle).value
    assert np.array_equal(owner.call(read_at, address).value, RAMP + 100)
    owner.call(free_at, address)
    assert np.array_equal(guest.call(read_at, opened).value, RAMP + 100)


def add_through_descriptor(kernels, descriptor):
    """Runs in a second process. ROCm 6 takes the descriptor's address, and ROCm 7 its value."""
    rocm6 = os.environ["HIP_LIBRARY"].endswith(".6")
    argument = ctypes.byref(ctypes.c_int(descriptor)) if rocm6 else pointer(descriptor)
    add(Path(kernels), map_physical(hip.get("hipMemImportFromShareableHandle", argument, 1)), 7)


def share_descriptor(kernels, python):
    handle = create_physical()
    address = map_physical(handle)
    write(address, RAMP)
    descriptor = hip.get("hipMemExportToShareableHandle", handle, 1, ctypes.c_uint64(0), kind=ctypes.c_int).value
    code = f"import {__name__} as test; test.add_through_descriptor({str(kernels)!r}, {descriptor})"
    subprocess.run([*python, "-c", code], pass_fds=[descriptor], check=True)
    os.close(descriptor)
    return read(address)


def test_dma_buf_is_shared_between_processes(gpu, kernels):
    assert np.array_equal(gpu.call(share_descriptor, kernels, gpu.command([sys.executable])).value, RAMP + 7)


def unwritten_words():
    return read(hip.get("hipMalloc", size_t(8 * MIB)), 2 * MIB)


@pytest.mark.parametrize("strict", [True, False])
def test_new_device_memory_holds_junk_in_strict_mode(strict):
    words = Gpu(shim=False, ROCSIM_STRICT=int(strict)).call_fresh(unwritten_words).value
    assert np.mean(words != 0) > 0.99 if strict else not words.any()
