"""Atomics that fine-grained memory drops are wrong without the shim and right with it."""

import ctypes
from pathlib import Path

import numpy as np
import pytest

from tests.sim.memory import atomic_cases as atomics
from tests.sim.memory.variants import Variant, is_integrated
from tests.support import compiler, hip, rig

DROPPING = [Variant(rig.like("gfx1100"), 32), Variant(rig.like("gfx1030"), 32), Variant("gfx90a", 64)]
GFX11 = DROPPING[0]
HARD = Path(__file__).with_name("hard_atomics.hip")
FLUSHING = "-fgpu-flush-denormals-to-zero"
SETTINGS = {"ROCSHIM_LOG": "info", "HSA_FORCE_FINE_GRAIN_PCIE": 1}
REWRITTEN = "atomics became compare-and-swap loops"


def shimmed(variant, **settings):
    return variant.gpu(shim=True, **SETTINGS, **settings)


def outside_lds(image):
    return [case for case in atomics.cases_in(image) if case.space != "lds"]


@pytest.mark.parametrize("variant", [*DROPPING, Variant(GFX11.target, 64)], ids=str)
def test_edge_values_come_out_bit_for_bit(variant):
    image = variant.compile(atomics.FILE)
    assert (
        REWRITTEN in shimmed(variant).call(atomics.check_edges, image, outside_lds(image), "pinned", variant.target).log
    )


def edge_results(image, cases, kind):
    module = hip.Module(image)
    return {str(case): atomics.run(module, case, kind, *case.edge_inputs()) for case in cases}


@pytest.mark.parametrize("variant", DROPPING, ids=str)
def test_a_kernel_that_flushes_denormals_gets_the_native_results_too(variant):
    image = variant.compile(atomics.FILE, FLUSHING)
    cases = [case for case in atomics.cases_in(image) if case.is_float and case.space in ("global", "buffer")]
    native, emulated = (
        variant.gpu().call(edge_results, image, cases, "device"),
        shimmed(variant).call(edge_results, image, cases, "pinned"),
    )
    assert emulated.log.count(REWRITTEN) == len(cases)
    np.testing.assert_equal(emulated.value, native.value)


@pytest.mark.parametrize("variant", DROPPING, ids=str)
def test_under_contention(variant):
    image = variant.compile(atomics.FILE)
    cases = [case for case in atomics.commuting(outside_lds(image)) if case.is_float or case.space == "global"]
    dropped = [
        case for case in cases if case.is_float or (case.operation != "add" and not is_integrated(variant.target))
    ]
    assert variant.gpu().call(atomics.contend, image, cases, "pinned", variant.target).value == dropped
    assert shimmed(variant).call(atomics.contend, image, cases, "pinned", variant.target).value == []


@pytest.mark.parametrize("rocm", rig.ROCM_VERSIONS)
@pytest.mark.parametrize("kind", ["pinned", "registered", "managed", "fine device", "uncached device"])
def test_on_each_kind_of_memory(kind, rocm):
    cases = [atomics.Case(operation, "f32", "global") for operation in ("min", "max", "add")]
    arguments = atomics.contend, GFX11.compile(atomics.FILE), cases, kind, GFX11.target
    assert shimmed(GFX11, rocm=rocm, ROCSHIM_ATOMICS="off").call(*arguments).value == cases
    assert shimmed(GFX11, rocm=rocm).call_fresh(*arguments).value == []  # managed memory would count for good


def test_on_a_managed_variable():
    program = compiler.program(Path(__file__).with_name("managed.hip"), GFX11.target)
    assert GFX11.gpu().run(program).value == "-1\n"
    assert shimmed(GFX11).run(program).value == "99\n"


def run_on_module_variable(image):
    module, address, size = hip.Module(image), ctypes.c_void_p(), ctypes.c_size_t()
    hip.launch(module.function("raise_highest"), 4, 100, [])
    hip.synchronize()
    hip.call("hipModuleGetGlobal", ctypes.byref(address), ctypes.byref(size), module.handle, b"highest")
    return ctypes.c_float.from_address(address.value).value


@pytest.mark.parametrize("rocm", rig.ROCM_VERSIONS)
def test_on_a_managed_variable_of_a_module(rocm):
    image = GFX11.compile(HARD.with_name("managed_module.hip"))
    assert GFX11.gpu(rocm=rocm).call_fresh(run_on_module_variable, image).value == -1
    assert shimmed(GFX11, rocm=rocm).call_fresh(run_on_module_variable, image).value == 99


def run_hard(image, name, start, data):
    cells, buffers = atomics.Memory("pinned", start), [hip.Buffer(data), hip.Buffer(np.zeros(256, np.float32))]
    first = hip.Buffer(np.array([cells.pointer.value])) if name == "indirect" else cells.pointer
    hip.launch(
        (module := hip.Module(image)).function(name), 4, 64, [first, *buffers], 96 << 10 if name == "spilled" else 0
    )
    results = cells.take(), buffers[1].read()
    module.unload()
    return results


@pytest.mark.parametrize("name", ["crowded", "spilled", "indirect", "live_flags"])
@pytest.mark.parametrize("variant", DROPPING, ids=str)
def test_in_hard_places(variant, name):
    data = np.random.default_rng(6).integers(-1000, 1000, 600).astype(np.float32)
    start = np.full(3, -5000, np.float64 if variant.is_cdna else np.float32)
    outcome = shimmed(variant).call(run_hard, variant.compile(HARD), name, start, data)
    cells, out = outcome.value
    threads = np.arange(0, 256, 2 if name == "spilled" else 1)
    assert list(cells) == [data[threads[threads % 3 == cell]].max() for cell in range(3)]
    expected = {
        "crowded": [data[thread:][:252].sum() for thread in range(256)],
        "spilled": data[1:256:2].reshape(4, 32).max(axis=1).repeat(64),
        "indirect": 0,
        "live_flags": 2,
    }
    np.testing.assert_array_equal(out, expected[name])
    assert REWRITTEN in outcome.log
    assert ("spilling" in outcome.log) == (name == "spilled")


def test_integer_atomics_on_another_gpus_fine_grained_memory():
    arguments = or_from_the_second_gpu, GFX11.compile(HARD)
    assert not rig.Gpu("gfx1100,gfx1100", shim=False, **SETTINGS).call_fresh(*arguments).value.any()
    assert np.bitwise_or.reduce(rig.Gpu("gfx1100,gfx1100", **SETTINGS).call_fresh(*arguments).value) == 0xFFFFFFFF


def or_from_the_second_gpu(image):
    cells = atomics.Memory("fine device", np.zeros(3, np.uint32))
    hip.call("hipSetDevice", 1)
    hip.call("hipDeviceEnablePeerAccess", 0, 0)
    hip.launch((module := hip.Module(image)).function("integers_only"), 1, 32, [cells.pointer])
    result = cells.take()
    module.unload()
    return result


def launch_while_holding(image, name, kinds):
    """One launch on ordinary memory for each kind, while the program holds some memory of that kind, or none."""
    module, cells = hip.Module(image), hip.Buffer(np.zeros(3, np.uint32))
    for kind in kinds:
        held = kind and atomics.Memory(kind, np.zeros(4))
        hip.launch(module.function(name), 1, 32, [cells])
        held.take() if held else hip.synchronize()


@pytest.mark.parametrize("rocm", rig.ROCM_VERSIONS)
def test_a_kernel_is_rewritten_only_while_memory_could_drop_its_atomics(rocm):
    def lengths(name, kinds):
        outcome = shimmed(GFX11, rocm=rocm).call_fresh(launch_while_holding, GFX11.compile(HARD), name, kinds)
        return [record["instructions"] for record in outcome.dispatches(name)]

    plain, *others = lengths(
        "integers_only", [None, "coarse pinned", "fine device", "pinned", None, "registered", None]
    )
    assert [length > plain for length in others] == [False, False, True, False, True, False]
    assert len(set(lengths("safe", [None, "pinned"]))) == 1
