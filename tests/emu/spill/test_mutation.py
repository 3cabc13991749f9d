"""Strict mode misses no kind of wait, cache bit or hazard no-op that the rewriter emits."""

import functools

import pytest

from tests.emu.spill import forms, mutants, probe, test_forms, test_litmus
from tests.emu.spill import test_programs as programs
from tests.emu.spill.configurations import Configuration, native
from tests.emu.tf32 import test_xf32
from tests.sim.memory import atomic_cases
from tests.sim.memory.variants import Variant


def emulate_xf32(configuration, **settings):
    configuration.gpu(**settings).call(test_xf32.product, test_xf32.code(), "tiles_of_32")


def emulate_an_atomic(configuration, **settings):
    image = Variant(configuration.target, configuration.lanes).compile(atomic_cases.FILE)
    cases = [atomic_cases.Case("dec", "u32", "global")]
    # Only a swap that has failed takes the loop round again.
    gpu = configuration.gpu(**settings)
    assert not gpu.call(atomic_cases.contend, image, cases, "pinned", configuration.target).value


def forms_under(pressure):
    return lambda configuration, **settings: test_forms.check(
        configuration, test_forms.sample(configuration, forms.plain), pressure, **settings
    )


by_hand = programs.test_counted_waits_and_ordering_that_only_people_write
flag = programs.test_data_is_there_before_its_flag
contend = programs.test_contended_atomics
rotate = functools.partial(programs.check_rotation, groups=6, block=256)
reuse_slots = functools.partial(programs.check_rotation, groups=4000, block=128, rounds=6)
share_a_slot = functools.partial(programs.test_a_slot_outlasts_the_wave_that_claimed_it, groups=100, MUTANT_ONE_SLOT=1)
plain, no_vgpr, no_sgpr = map(forms_under, (probe.ROOMY, *probe.PRESSURES[1:3]))
GFX1030, GFX1100, GFX1201 = map(native, ("gfx1030", "gfx1100", "gfx1201"))
GFX90A, GFX942, GFX950 = map(native, ("gfx90a", "gfx942", "gfx950"))

# (tag, edit, the test that must fail)
WAITS = [
    ("spill: translated wait", "load", by_hand),
    ("spill: translated wait", "load+1", by_hand),
    ("spill: translated wait", "lds+1", by_hand),
    ("spill: wait at a block's end", "load", by_hand),
    ("spill: wait at a block's end", "store", by_hand),
    ("spill: wait at a block's end", "lds", by_hand),
    ("spill: wait before a barrier", "load", by_hand),
    ("spill: wait before a barrier", "store", rotate),
    ("spill: wait that completes a release", "store", test_litmus.check_last_writer),
    ("spill: wait between stores that may race", "store", test_litmus.check_two_writers),
    ("spill: wait that keeps order", "load", contend),
    ("spill: wait that keeps order", "store", flag),
    ("spill: wait that keeps order", "lds", flag),
    ("spill: wait before a register is loaded again", "load", by_hand),
    ("spill: wait before a register is loaded again", "lds", by_hand),
    ("spill: wait for a result", "load", plain),
    ("spill: wait for a result", "lds", plain),
    ("spill: wait in the slot claim", "load", rotate),
    ("spill: wait in the slot claim", "lds", rotate),
    ("spill: wait in the slot claim", "store", share_a_slot),
    ("restore wait", "load", no_vgpr),
]
CACHES = [
    *((each, "spill: access", "cached-loads", rotate) for each in (GFX1030, GFX1100, GFX1201)),
    (GFX942, "", "one-die", reuse_slots),
]
HAZARDS = [
    (GFX942, "a run of memory instructions cannot be replayed", "remove", plain),
    (GFX942, "a vector op overwrites the data of a wide store", "remove", by_hand),
    (GFX942, "a vector op reads a scalar register just written", "remove", no_sgpr),
    (GFX1201, "a scalar register that a vector op has read", "remove", contend),
    (Configuration("gfx1100", 64), "a wave64 lane mask is rewritten", "remove", contend),
]
MORE_HAZARDS = [
    *((each, *row[1:]) for each in (GFX90A, GFX950) for row in HAZARDS[:2]),
    (GFX950, *HAZARDS[2][1:]),
    (GFX950, "an MFMA's result is used too soon", "remove", emulate_xf32),
    (GFX950, "an MFMA reads a register just written by a vector op", "remove", emulate_xf32),
    (Configuration("gfx1100", 64), "a wave64 op reads results from both sides", "remove", emulate_an_atomic),
]


def cases():
    quick = [*((GFX1100, *row) for row in WAITS), *CACHES, *HAZARDS]
    slow = [*((GFX1201, *row) for row in WAITS), *MORE_HAZARDS]
    for configuration, tag, edit, check in quick + slow:
        marks = pytest.mark.slow if (configuration, tag, edit, check) in slow else ()
        yield pytest.param(configuration, tag, edit, check, id=f"{configuration}: {tag}: {edit}", marks=marks)


@pytest.mark.parametrize(("gpu", "tag", "edit", "check"), list(cases()))
def test_the_mutant_fails_and_its_control_passes(gpu, tag, edit, check):
    failure = mutants.failure(gpu, tag, edit, check)
    if not isinstance(failure, AssertionError):
        assert (f"hazard: {tag}" if edit == "remove" else "wait:") in mutants.text_of(failure)


def test_a_check_that_fails_anyway_catches_no_mutant():
    def broken(*_, **__):
        raise AssertionError("wrong without a mutation")

    with pytest.raises(AssertionError, match="wrong without a mutation"):
        mutants.failure(GFX1100, "restore wait", "load", broken)


def test_a_mutation_that_changes_nothing_is_not_caught():
    with pytest.raises(AssertionError, match="no such mutant"):
        mutants.failure(GFX1100, "a tag that no pass gives", "remove", rotate)
