"""No atomic is lost in silence: not on memory that bypassed HIP's hooks, in code that cannot be read or rewritten, or
behind a bus without atomics. A kernel that keeps off such memory runs."""

import ctypes
import os
from pathlib import Path

import numpy as np
import pytest

from tests.shim import mirror
from tests.sim.memory import atomic_cases as atomics
from tests.sim.memory.variants import Variant
from tests.support import hip, rig

GFX11 = Variant("gfx1100", 32)
DROPPING = [GFX11, Variant("gfx1100", 64), Variant("gfx1030", 32), Variant("gfx90a", 64)]
HARD = Path(__file__).with_name("hard_atomics.hip")
REFUSED, LOST = "hipErrorNotSupported", "has no PCIe atomics, and dropped an atomic"
ALL_BITS = [0x49249249, 0x92492492, 0x24924924]  # what `integers_only` leaves


def shimmed(variant=GFX11, **settings):
    return variant.gpu(shim=True, HSA_FORCE_FINE_GRAIN_PCIE=1, **settings)


def outcome_of(function, pointer, *more, lds=0):
    """The name of the first error of a launch of 32 threads and the wait for it."""
    launched = hip.status("hipModuleLaunchKernel", function, 1, 1, 1, 32, 1, 1, lds, None,
                          hip.parameters([pointer, *more]), None)  # fmt: skip
    return hip.status("hipDeviceSynchronize") if launched == "hipSuccess" else launched


PLUGIN = """
#include <hip/hip_runtime_api.h>
static _Alignas(4096) char page[4096];
void *allocate(int kind) {
    void *memory = 0;
    if (kind == 0)
        hipHostMalloc(&memory, 56, hipHostMallocCoherent);
    else if (kind == 1 && !hipHostRegister(page, sizeof page, hipHostRegisterMapped))
        hipHostGetDevicePointer(&memory, page, 0);
    else if (kind == 2)
        hipExtMallocWithFlags(&memory, 56, hipDeviceMallocFinegrained);
    return memory;
}
"""


def raise_behind_deepbind(image, plugin, kind):
    hip.library()  # as the plugin's dependency it would bypass the software GPU too
    allocate = ctypes.CDLL(str(plugin), os.RTLD_DEEPBIND).allocate
    allocate.restype = ctypes.c_void_p
    cells, found = ctypes.c_void_p(allocate(kind)), np.empty(3, np.float32)
    hip.call("hipMemset", cells, 0, ctypes.c_size_t(12))
    hip.run(image, "indirect", 1, 32, [np.uint64([cells.value]), np.arange(32, dtype=np.float32), None])
    hip.call("hipMemcpy", ctypes.c_void_p(found.ctypes.data), cells, ctypes.c_size_t(12), 4)
    return found.tolist()


@pytest.mark.parametrize(("kind", "rocm"), [(0, 6), (0, 7), (1, 7), (2, 6)])
def test_on_memory_that_a_deepbind_plugin_allocated(kind, rocm):
    gpu = shimmed(rocm=rocm)
    plugin = mirror.library(PLUGIN, f"-Wl,{gpu.runtime.hip}", "-Wno-unused-result")
    assert gpu.call_fresh(raise_behind_deepbind, GFX11.compile(HARD), plugin, kind).value == [30, 31, 29]


def beside_pinned_memory(image, launches):
    """Each launch is a kernel's name and the kind of its cells. Returns the status and the cells of each."""
    held, module, results = atomics.Memory("pinned", np.zeros(4)), hip.Module(image), []
    for name, kind in launches:
        cells = atomics.Memory(kind, np.zeros(3, np.uint32))
        pointer = hip.Buffer(np.uint64([cells.pointer.value])) if name == "through_pointer" else cells.pointer
        more = [hip.Buffer(np.zeros(32, np.uint64))] if name == "wide_load" else []
        results.append((outcome_of(module.function(name), pointer, *more), cells.take().tolist()))
    held.take()
    module.unload()
    return results


@pytest.mark.installed_rocm("HIP 7.15 loads no such object")
def test_in_an_object_of_version_3():
    image = bytearray(GFX11.compile(HARD, "-mcode-object-version=4").read_bytes())
    image[8] = 1  # EI_ABIVERSION
    outcome = shimmed().call(beside_pinned_memory, bytes(image), [("integers_only", "pinned")])
    assert outcome.value == [("hipSuccess", ALL_BITS)]


STUBBORN = HARD.with_name("stubborn.hip")
OBSTACLES = {
    "its object has a relocation within its code": r'"s_branch 1f\n.quad integers_only\n1:"',
    "it reads a hardware register": '"s_getreg_b32 s40, hwreg(HW_REG_STATUS)"',
}


@pytest.mark.parametrize("obstacle", OBSTACLES)
def test_a_kernel_that_cannot_be_rewritten_is_refused_only_if_it_may_reach_such_memory(obstacle):
    image = GFX11.compile(STUBBORN, f"-DOBSTACLE={OBSTACLES[obstacle]}", "-Xoffload-linker", "-znotext")
    launches = [("direct", "device"), ("direct", "pinned"), ("direct", "device"), ("through_pointer", "pinned")]
    launches += [("wide_load", "device"), ("wide_load", "pinned"), ("safe", "pinned")]
    outcome = shimmed().call(beside_pinned_memory, image, launches)
    ran, refused = ("hipSuccess", ALL_BITS), (REFUSED, [0, 0, 0])
    assert outcome.value == [ran, refused, ran, refused, ran, refused, ("hipSuccess", [11, 11, 10])]
    assert ("relocation within its code" if "relocation" in obstacle else "s_getreg_b32") in outcome.log


def without_pcie_atomics(variant=GFX11, **settings):
    return shimmed(variant, ROCSIM_PCIE_ATOMICS="off", **settings)


def every_form(image, cases, target):
    """The cases that go wrong in device memory while pinned memory is held, and those not reported in pinned memory."""
    held, module = atomics.Memory("pinned", np.zeros(64)), hip.Module(image)
    wrong, data = atomics.contend(image, cases, "device", target), hip.Buffer(np.ones(atomics.BLOCK, np.uint64))
    silent = [
        case for case in cases if outcome_of(module.function(str(case)), held.pointer, data, data, 3, 0) != REFUSED
    ]
    held.take()
    return wrong, silent


@pytest.mark.parametrize("variant", DROPPING, ids=str)
def test_without_pcie_atomics_every_form_is_right_or_reported(variant):
    image = variant.compile(atomics.FILE)
    cases = [case for case in atomics.commuting(atomics.cases_in(image)) if case.operation in ("add", "max")]
    outcome = without_pcie_atomics(variant).call(every_form, image, cases, variant.target)
    assert outcome.value == ([], [])
    assert {case.space for case in cases} >= {"global", "flat", "buffer"}
    assert all(f"kernel {case}: it ran, and its results are wrong" in outcome.log for case in cases)


@pytest.mark.parametrize("rocm", rig.ROCM_VERSIONS)
def test_without_pcie_atomics_only_the_memory_that_drops_them_is_reported(rocm):
    dropping, others = ["pinned", "registered", "managed"], ["device", "fine device", "coarse pinned", "coarse managed"]
    launches = [("safe", kind) for kind in (*dropping, *others)]
    outcome = without_pcie_atomics(rocm=rocm).call_fresh(beside_pinned_memory, GFX11.compile(HARD), launches)
    assert outcome.value == [(REFUSED, [0, 0, 0])] * 3 + [("hipSuccess", [11, 11, 10])] * 4
    assert outcome.log.count(LOST) == 1


MAPPING, HANDLE = ctypes.c_size_t(2 << 20), ctypes.c_uint64
FINE_GRAINED, COARSE_GRAINED = 2, 4


def hsa(name, *arguments):
    assert getattr(ctypes.CDLL("libhsa-runtime64.so.1"), name)(*arguments) == 0, name


def listed(name, *owner):
    handles = []
    hsa(
        name,
        *owner,
        ctypes.CFUNCTYPE(ctypes.c_int, HANDLE, HANDLE)(lambda each, _: handles.append(HANDLE(each)) or 0),
        None,
    )
    return handles


def reserve():
    address = ctypes.c_void_p()
    hsa("hsa_amd_vmem_address_reserve", ctypes.byref(address), MAPPING, HANDLE(0), HANDLE(0))
    return address


def grain_of(pool):
    flags = ctypes.c_uint()
    hsa("hsa_amd_memory_pool_get_info", pool, 1, ctypes.byref(flags))
    return flags.value


def map_at(address, gpu, grain):
    """Maps memory of one of two GPUs, for the first."""
    gpus, handle = listed("hsa_iterate_agents")[-2:], HANDLE()
    pool = next(pool for pool in listed("hsa_amd_agent_iterate_memory_pools", gpus[gpu]) if grain_of(pool) == grain)
    hsa("hsa_amd_vmem_handle_create", pool, MAPPING, 1, HANDLE(0), ctypes.byref(handle))
    hsa("hsa_amd_vmem_map", address, MAPPING, HANDLE(0), handle, HANDLE(0))
    hsa("hsa_amd_vmem_set_access", address, MAPPING, (HANDLE * 2)(3, gpus[0].value), HANDLE(1))


def two_gpus(**settings):
    return rig.Gpu("gfx1100,gfx1100", HSA_FORCE_FINE_GRAIN_PCIE=1, ROCSHIM_GPUS="off", **settings)


def on_virtual_memory(image):
    function, address, results = hip.Module(image).function("safe"), reserve(), []
    for gpu, grain in (1, FINE_GRAINED), (1, COARSE_GRAINED), (0, FINE_GRAINED):
        map_at(address, gpu, grain)
        results.append(outcome_of(function, address))
        hsa("hsa_amd_vmem_unmap", address, MAPPING)
    return results


@pytest.mark.parametrize("rocm", rig.ROCM_VERSIONS)
def test_without_pcie_atomics_virtual_memory_is_reported_like_any_other(rocm):
    outcome = two_gpus(ROCSIM_PCIE_ATOMICS="off", rocm=rocm).call_fresh(on_virtual_memory, GFX11.compile(HARD))
    assert outcome.value == [REFUSED, "hipSuccess", "hipSuccess"]


def hard_kernels(image, kind):
    data, module, results = np.arange(600, dtype=np.float32), hip.Module(image), []
    held = atomics.Memory("pinned", np.zeros(4))
    for name in ("crowded", "spilled", "live_flags"):
        cells, out = atomics.Memory(kind, np.zeros(3, np.float32)), hip.Buffer(np.zeros(32, np.float32))
        status = outcome_of(
            module.function(name), cells.pointer, hip.Buffer(data), out, lds=(name == "spilled") * 98304
        )
        results.append((status, cells.take().tolist(), out.read()[1].item()))
    held.take()
    return results


def test_without_pcie_atomics_the_check_keeps_every_register_and_flag():
    on_device, on_host = (
        without_pcie_atomics().call(hard_kernels, GFX11.compile(HARD), kind).value for kind in ("device", "pinned")
    )
    assert on_device == [
        ("hipSuccess", [30, 31, 29], sum(range(1, 253))),
        ("hipSuccess", [30, 28, 26], 31),
        ("hipSuccess", [30, 31, 29], 2),
    ]
    assert [status for status, *_ in on_host] == [REFUSED] * 3
