"""The assembly kernels alone catch most of the mutants that the spill's own tests do."""

import contextlib
import functools
import itertools

import pytest

from tests.emu.differential.batches import AssemblyBatch, Tally
from tests.emu.spill import mutants
from tests.emu.spill import test_mutation as spill

BATCHES, KERNELS = 8, 100
QUICK = {("spill: translated wait", "load"), ("spill: access", "cached-loads"), ("restore wait", "load")}
OF_OTHER_PASSES = (spill.emulate_xf32, spill.emulate_an_atomic)
# Only the spill's own tests catch these.
BEYOND_REACH = {
    ("spill: wait that completes a release", "store"),  # it takes two waves that race to write one word
    ("spill: wait in the slot claim", "store"),  # a wave must end at once, and another workgroup wait for its slot
    ("", "one-die"),  # it takes more workgroups than a pool has slots
}


@functools.cache
def batch_for(machine, size, attempt):
    """One of the batches of that machine that have the chip's own cut."""
    empty = (AssemblyBatch(number, ()) for number in itertools.count())
    numbers = (each.number for each in empty if (each.machine, each.cut) == (machine, each.chip))
    return AssemblyBatch(next(itertools.islice(numbers, attempt, None)), range(size))


def check(batch, **settings):
    """A kernel in which the mutation changes nothing is refused, which catches no mutant."""
    assert batch.run(Tally(), **settings).wrong == []


def cases():
    for case in spill.cases():
        machine, tag, edit, their_check = case.values
        quick = machine == spill.GFX1100 and (tag, edit) in QUICK
        if their_check not in OF_OTHER_PASSES and (tag, edit) not in BEYOND_REACH:
            size, marks = (20, ()) if quick else (KERNELS, pytest.mark.slow)
            yield pytest.param(machine, size, tag, edit, id=case.id, marks=marks)


@pytest.mark.simulator("it counts on strict mode")
@pytest.mark.parametrize(("machine", "size", "tag", "edit"), list(cases()))
def test_a_kernel_goes_wrong_under_the_mutant_alone(machine, size, tag, edit):
    """Few kernels show some mutants, so a batch that passes is followed by another."""
    for attempt in range(BATCHES - 1):
        with contextlib.suppress(pytest.fail.Exception):
            mutants.failure(batch_for(machine, size, attempt), tag, edit, check)
            return
    mutants.failure(batch_for(machine, size, BATCHES - 1), tag, edit, check)
