"""Rewritten kernels that lean on the program layer, under real HIP and against NumPy."""

import ctypes
from pathlib import Path

import numpy as np
import pytest

from tests.support import compiler, hip, rig

SOURCE = Path(__file__).with_name("programs.hip")
LDS = 96 << 10
THREADS = 128
IDS = np.arange(THREADS, dtype=np.uint32)
GFX10, GFX11, GFX12 = map(rig.like, ("gfx1030", "gfx1100", "gfx1201"))


def gpu(target, rocm=6):
    return rig.Gpu(target, rocm, ROCSHIM_GPUS="off", ROCSHIM_LOG="info")


def count_calls(image):
    module = hip.Module(image)
    output = hip.Buffer(np.zeros(THREADS, np.uint32))
    hip.launch(module.function("choose_functions"), 1, THREADS, [])
    hip.launch(module.function("call_chosen"), 1, THREADS, [output], LDS)
    address, calls = ctypes.c_void_p(), ctypes.c_uint32()
    hip.call("hipModuleGetGlobal", ctypes.byref(address), None, module.handle, b"calls")
    hip.call("hipMemcpy", ctypes.byref(calls), address, ctypes.c_size_t(4), hip.DEVICE_TO_HOST)
    return output.read(), calls.value


@pytest.mark.parametrize(("target", "rocm"), [(GFX11, 6), (GFX12, 7), ("gfx942", 6), ("gfx90a", 6)])
def test_pointers_and_globals_of_the_original_stay_valid(target, rocm):
    outcome = gpu(target, rocm).call(count_calls, compiler.kernel(SOURCE, target, "-w"))
    values, calls = outcome.value
    assert "spilling" in outcome.log
    assert np.array_equal(values, np.where(IDS % 3, IDS * 2, IDS + 100) + np.uint32([2, 3, 5, 7])[IDS % 4])
    assert calls == THREADS


def call_before_and_after_a_change(image, variable):
    module = hip.Module(image)
    output = hip.Buffer(np.zeros(THREADS, np.uint32))
    changed, other = ctypes.c_void_p(), ctypes.c_void_p()
    hip.call("hipModuleGetGlobal", ctypes.byref(changed), None, module.handle, variable.encode())
    hip.call("hipModuleGetGlobal", ctypes.byref(other), None, module.handle, b"other")
    results = []
    for _ in range(2):
        hip.launch(module.function(f"call_{variable}"), 1, THREADS, [output], LDS)
        results.append(output.read().tolist())
        hip.call("hipMemcpyDtoD", changed, other, ctypes.c_size_t(8))
    return results


@pytest.mark.parametrize("variable", ["in_device", "in_constant"])
@pytest.mark.parametrize("target", [GFX11, "gfx942"])
def test_a_variable_may_come_to_hold_another_function_than_it_started_with(target, variable):
    outcome = gpu(target).call(call_before_and_after_a_change, compiler.kernel(SOURCE, target, "-w"), variable)
    assert outcome.value == [(IDS + 100).tolist(), (IDS * 2).tolist()]


@pytest.mark.parametrize("target", [GFX11, "gfx942"])
def test_a_loop_longer_than_a_branch_reaches(target):
    image = compiler.kernel(SOURCE, target, "-w")
    assert "s_setpc_b64" in compiler.disassemble(image).partition("<long_loop>:")[2].partition("s_endpgm")[0]
    outcome = gpu(target).call(hip.run, image, "long_loop", 1, THREADS, [np.zeros(THREADS, np.uint32), 3], lds=LDS)
    assert "spilling" in outcome.log
    assert np.array_equal(outcome.value[0], IDS + 3 * 40_001)


def largest_in_host_memory(image, name, *more):
    pointer = hip.get("hipHostMalloc", ctypes.c_size_t(4), 0)
    largest = ctypes.c_float.from_address(pointer.value)
    largest.value = -1
    values = hip.run(image, name, 4, THREADS, [np.zeros(4 * THREADS, np.uint32), pointer, *more], lds=LDS)[0]
    result = largest.value
    hip.call("hipHostFree", pointer)
    return values, result


@pytest.mark.parametrize("name", ["no_vgpr_free", "no_register_free"])
@pytest.mark.parametrize("target", [GFX11, GFX10, "gfx90a"])
def test_one_kernel_is_spilled_and_gets_its_atomics_with_borrowed_registers(target, name):
    outcome = gpu(target).call(largest_in_host_memory, compiler.kernel(SOURCE, target, "-w"), name)
    values, largest = outcome.value
    assert "spilling" in outcome.log
    assert "compare-and-swap" in outcome.log
    ids = np.arange(4 * THREADS, dtype=np.uint32)
    vgprs, sgprs = (128, 102) if target == "gfx90a" else (256, 106)
    held = sum(ids ^ n for n in range(4, vgprs)) + sum(range(8, sgprs)) * (name == "no_register_free")
    assert np.array_equal(values, ids + held)
    assert largest == (ids.sum() if target == "gfx90a" else ids.max()) - (target == "gfx90a")


def test_a_borrowed_register_is_saved_beyond_a_dynamic_stack():
    image = compiler.kernel(SOURCE, GFX11, "-w")
    outcome = gpu(GFX11).call(largest_in_host_memory, image, "no_vgpr_free_on_a_stack", 100)
    assert "compare-and-swap" in outcome.log
    assert np.array_equal(outcome.value[0], np.arange(4 * THREADS) * 100 + sum(range(100)))
    assert outcome.value[1] == 4 * THREADS - 1
