"""Local memory, refusals and long ranges in AMD's OpenCL."""

import shutil
from ctypes import CDLL, addressof, byref, c_int, c_size_t, c_uint, c_uint64, c_void_p, create_string_buffer

import numpy as np
import pytest

from tests.shim import mirror
from tests.shim.mirror import SAMPLES, THREADS, K
from tests.shim.opencl import client
from tests.shim.opencl.client import Device, sizes
from tests.support.rig import CHIP

OUT_OF_RESOURCES, INVALID_GLOBAL_WORK_SIZE, PER_COMPUTE_UNIT = -5, -63, 0x4047
SOURCE = """
void fill(local uint *lds, uint words, uint seed) {
    for (uint sample = get_local_id(0); sample < 1024; sample += get_local_size(0))
        lds[sample * (words - 1) / 1023] = (sample + seed) * 2654435761u + get_group_id(0);
}

void drain(local uint *lds, uint words, global uint *out) {
    for (uint sample = get_local_id(0); sample < 1024; sample += get_local_size(0))
        out[get_group_id(0) * 1024 + sample] = lds[(1023 - sample) * (words - 1) / 1023];
}

kernel void three(global uint *out, local uint *first, uint first_words, local uint *second, uint second_words) {
    local uint fixed[BYTES / 4];
    fill(fixed, BYTES / 4, 1), fill(first, first_words, 2), fill(second, second_words, 3);
    barrier(CLK_LOCAL_MEM_FENCE);
    drain(fixed, BYTES / 4, out), drain(first, first_words, out + 2048), drain(second, second_words, out + 4096);
}

kernel void undecodable(global uint *out, local uint *lds) {
    if (*out == 12345)
        __asm__ volatile(".long 0xffffffff");
    lds[out[1] % 20000] = 1;
}
"""
ASKS = """
#include <stddef.h>
long local_size(int (*ask)(void *, unsigned, size_t, void *, void *), void *device) {
    long size;
    return ask(device, 0x1023, sizeof size, &size, NULL) ? -1 : size;
}
"""


def run_three(device, program, first, second):
    out = device.buffer(6 * SAMPLES)
    arguments = [out, first, c_uint(first // 4), second, c_uint(second // 4)]
    if result := device.launch(program, "three", arguments, [2 * THREADS], [THREADS]):
        return result
    expected = np.concatenate([mirror.expected(2, seed) for seed in (1, 2, 3)])
    np.testing.assert_array_equal(device.read(out, 6 * SAMPLES), expected)
    return 0


def arguments_of(index, pairs):
    """It asks for the size only afterwards."""
    device = Device(index)
    program, _ = device.build(SOURCE, "-DBYTES=4096")
    results = [run_three(device, program, *pair) for pair in pairs]
    return results, mirror.counter("spilled_launches"), device.number(), device.number(PER_COMPUTE_UNIT)


@pytest.mark.parametrize(("chip", "index"), [(CHIP, 0), ("gfx942", 3)])
def test_local_arguments(chip, index):
    pairs = [(30 * K, 30 * K), (70 * K + 1, 8 * K + 3), (60 * K, 96 * K), (60 * K, 96 * K + 4)]
    outcome = client.gpu(chip).call_fresh(arguments_of, index, pairs)
    assert outcome.value == ([0, 0, 0, OUT_OF_RESOURCES], 2, 160 * K, 64 * K)


def references_after_a_first_launch(size):
    device = Device()
    program, _ = device.build("kernel void one(global uint *out, local uint *lds) { *out = lds[*out & 7]; }")
    out, count = device.buffer(1), c_uint()
    assert device.launch(program, "one", [out, size], [1], [1]) == 0
    client.call("clReleaseCommandQueue", device.queue)  # which joins the thread that releases commands
    client.call("clGetMemObjectInfo", out, 0x1105, c_size_t(4), byref(count), None)
    return count.value


def test_the_first_large_launch_keeps_no_buffer_alive():
    assert client.gpu().call_fresh(references_after_a_first_launch, 96 * K).value == 1


def static_array():
    device = Device(count=2)
    built, result = device.build(SOURCE, f"-DBYTES={96 * K}")
    assert (result, run_three(device, built, 4 * K, 60 * K)) == (0, 0)
    part = device.program(SOURCE)
    client.call("clCompileProgram", part, 1, byref(device.handle), f"-DBYTES={150 * K}".encode(), 0, *[None] * 4)
    linked = client.create("clLinkProgram", device.context, 1, byref(device.handle), None, 1, byref(part), None, None)
    assert run_three(device, linked, 4 * K, 4 * K) == 0
    return mirror.counter("large_lds_compiles")


def test_a_static_array_in_a_build_for_two_gpus_and_in_a_link():
    assert client.gpu().call_fresh(static_array).value == 3


def binary_of(source):
    program, result = Device().build(source, f"-DBYTES={60 * K}")
    client.call("clGetProgramInfo", program, 0x1165, c_size_t(8), byref(size := c_size_t()), None)
    binary = create_string_buffer(size.value)
    client.call("clGetProgramInfo", program, 0x1166, c_size_t(8), byref(c_void_p(addressof(binary))), None)
    return result, binary.raw


def test_kernels_that_fit_one_by_one_keep_their_bytes():
    source = SOURCE + SOURCE[SOURCE.index("kernel void three") :].replace("three", "three2").replace("undecod", "other")
    with_shim, without = (
        client.gpu(shim=shim, AMD_COMGR_CACHE=0).call_fresh(binary_of, source) for shim in (True, False)
    )
    assert with_shim.value == without.value and with_shim.value[0] == 0


@pytest.mark.parametrize(
    ("setting", "result"), [({"ROCSHIM_LDS": "off"}, OUT_OF_RESOURCES), ({"ROCSHIM_LDS_SHOWN": "real"}, 0)]
)
def test_the_settings(setting, result):
    outcome = client.gpu(**setting).call_fresh(arguments_of, 0, [(60 * K, 60 * K)])
    assert outcome.value == ([result], int(not result), 64 * K, 64 * K)


def sizes_shown_to(libraries):
    device = Device()
    return [CDLL(path).local_size(client.library().clGetDeviceInfo, device.handle) for path in libraries]


def test_a_library_that_chooses_by_the_size_sees_the_real_one(tmp_path):
    names = ["libuser.so", "libopencv_core.so.410", "cv2.abi3.so", "_vkfft_opencl.cpython-311.so", "libggml-opencl.so"]
    libraries = [str(shutil.copy(mirror.library(ASKS), tmp_path / name)) for name in names]
    assert client.gpu().call(sizes_shown_to, libraries).value == [160 * K] + [64 * K] * 4


def waits_after_refusals():
    device = Device()
    program, _ = device.build(SOURCE, "-DBYTES=4096")
    queue, out, event, host = device.queue, device.buffer(4), c_void_p(), create_string_buffer(16)
    zero, four, read, after, origin = c_size_t(), c_size_t(4), c_uint64(1), (0, None, None), sizes(0, 0, 0)
    client.library().clSVMAlloc.restype = c_void_p
    shared = c_void_p(client.library().clSVMAlloc(device.context, client.READ_WRITE, four, 0))
    rectangle = origin, origin, sizes(4, 1, 1), zero, zero, zero, zero, host

    def poll():
        client.call("clFlush", queue)
        state = c_int(1)
        while state.value > 0:
            client.call("clGetEventInfo", event, 0x11D3, four, byref(state), None)
        return state.value

    waits = [
        lambda: client.status("clFinish", queue),
        lambda: client.status("clWaitForEvents", 1, byref(event)),
        lambda: client.status("clEnqueueReadBuffer", queue, out, 1, zero, four, host, *after),
        lambda: client.status("clEnqueueReadBufferRect", queue, out, 1, *rectangle, *after),
        lambda: client.make("clEnqueueMapBuffer", queue, out, 1, read, zero, four, *after)[1],
        lambda: client.status("clEnqueueSVMMemcpy", queue, 1, host, shared, four, *after),
        lambda: client.status("clEnqueueSVMMap", queue, 1, read, shared, four, *after),
        poll,
    ]
    results = set()
    for wait in waits:
        launched = device.launch(program, "undecodable", [out, 96 * K], [1], [1], byref(event))
        results.add((launched, wait(), wait()))
    return results, run_three(device, program, 60 * K, 60 * K)


def test_a_refusal_comes_from_the_next_wait_and_later_work_runs():
    outcome = client.gpu().call(waits_after_refusals)
    assert outcome.value == ({(0, OUT_OF_RESOURCES, 0)}, 0)
    assert "refused kernel undecodable, offset 0x" in outcome.log


def long_ranges(ranges):
    device = Device()
    program, _ = device.build("kernel void mark(global uint *out) { *out = 1; }")
    results = [device.launch(program, "mark", [device.buffer(1)], items) for items in ranges]
    client.call("clFinish", device.queue)
    return results


def test_a_range_that_no_packet_holds_is_refused():
    outcome = client.gpu().call(long_ranges, [[2**32 + 64], [1, 1, 2**32]])
    assert outcome.value == [INVALID_GLOBAL_WORK_SIZE] * 2
    assert "refused kernel mark: its grid has 4294967360 work-items along x" in outcome.log
    assert not outcome.dispatches("mark")


def test_with_its_switch_off_such_a_range_goes_to_the_runtime():
    outcome = client.gpu(ROCSHIM_GRIDS="off").call_fresh(long_ranges, [[2**32 + 64]])
    assert outcome.value == [0] and len(outcome.dispatches("mark")) == 1 and not outcome.log


def scan_in_pyopencl():
    import pyopencl
    import pyopencl.array

    device = pyopencl.get_platforms()[0].get_devices()[0]
    queue, values = pyopencl.CommandQueue(pyopencl.Context([device])), np.arange(3000, dtype=np.int64)
    np.testing.assert_array_equal(pyopencl.array.cumsum(pyopencl.array.to_device(queue, values)).get(), values.cumsum())
    return device.local_mem_size, mirror.counter("spilled_launches")


def test_pyopencls_own_scan_does_not_spill():
    assert client.gpu(PYOPENCL_NO_CACHE=1).call_fresh(scan_in_pyopencl).value == (160 * K, 0)
