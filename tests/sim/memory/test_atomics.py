"""The software GPU's own atomics: what they compute, and where they are dropped."""

import ctypes

import numpy as np
import pytest

from tests.sim.memory import atomic_cases as atomics
from tests.sim.memory import variants
from tests.support import hip, rig


@pytest.mark.parametrize("variant", variants.NATIVE, ids=str)
def test_edge_values_in_every_space(variant):
    image = variant.compile(atomics.FILE)
    variant.gpu().call(atomics.check_edges, image, atomics.cases_in(image), "device", variant.target)


@pytest.mark.parametrize("strict", [0, 1])
def test_no_update_is_lost_between_workgroups(strict):
    variant = variants.Variant("gfx942", 64)
    image = variant.compile(atomics.FILE)
    cases = [case for case in atomics.commuting(atomics.cases_in(image)) if case.space == "global"]
    gpu = variant.gpu(ROCSIM_STRICT=strict, ROCSIM_THREADS=4)
    assert gpu.call(atomics.contend, image, cases, "device", variant.target).value == []


def add_beside_the_gpu(image, threads):
    """What the GPU's threads and the CPU leave in one pinned word, and the number of their additions."""
    word, ones = atomics.Memory("pinned", np.zeros(1, np.uint32)), hip.Buffer(np.ones(threads, np.uint32))
    fetch_add, module, own = ctypes.CDLL("libatomic.so.1")["__atomic_fetch_add_4"], hip.Module(image), 0
    launches = 0
    while not own:  # the kernel may end while this thread has no core
        hip.launch(module.function("add_u32_global"), threads // 64, 64, [word.pointer, ones, None, 1, 0])
        launches += 1
        assert launches < 100
        while hip.status("hipStreamQuery", None) == "hipErrorNotReady":
            for _ in range(1000):
                fetch_add(word.pointer, 1, 5)
            own += 1000
    return word.take()[0], launches * threads + own


def test_no_update_is_lost_between_the_gpu_and_the_cpu():
    variant, threads = variants.Variant(rig.CHIP, rig.wave_size(rig.CHIP)), 1 << 20
    total, additions = variant.gpu().call(add_beside_the_gpu, variant.compile(atomics.FILE), threads).value
    assert total == additions


def dropped(image, cases, kind):
    module, found = hip.Module(image), set()
    for case in cases:
        cells, data = case.edge_inputs()
        after, old = atomics.run(module, case, kind, cells, data)
        if (after == cells).all():
            assert not old.any(), "a dropped atomic returns zero"
            found.add(case)
    return found


@pytest.mark.parametrize(
    "target", dict.fromkeys(["gfx90a", "gfx1030", "gfx1100", "gfx1151", "gfx942", "gfx1201", rig.any_chip("gfx1100")])
)
def test_exactly_what_amds_table_lists_is_dropped(target):
    drops_floats = target.startswith(("gfx90a", "gfx10", "gfx11"))
    drops_over_pcie = drops_floats and not variants.is_integrated(target)
    variant = variants.Variant(target, rig.wave_size(target))
    image = variant.compile(atomics.FILE)
    cases = [case for case in atomics.cases_in(image) if case.space == "global"]
    floats = {case for case in cases if case.is_float and drops_floats}
    integers = {case for case in cases if not case.is_float and case.operation not in ("add", "swap")}
    on_host = floats | integers if drops_over_pcie else floats
    expected = {"coarse pinned": set(), "fine device": floats, "pinned": on_host, "registered": on_host}
    expected |= {"managed": on_host, "coarse managed": set()}
    gpu = variant.gpu(HSA_FORCE_FINE_GRAIN_PCIE=1)  # else HIP gives ordinary device memory
    assert {kind: gpu.call(dropped, image, cases, kind).value for kind in expected} == expected
