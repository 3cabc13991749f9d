"""The assembly kernels alone catch the mutants that the spill's own tests do."""

import functools
import itertools

import pytest

from tests.emu.differential.batches import AssemblyBatch, Tally
from tests.emu.spill import mutants
from tests.emu.spill import test_mutation as spill

KERNELS = 100
QUICK = {("spill: translated wait", "load+1"), ("spill: access", "cached-loads"), ("restore wait", "load")}
OF_OTHER_PASSES = (spill.emulate_xf32, spill.emulate_an_atomic)
NEED_ONE_SLOT = {("spill: wait in the slot claim", "store"), ("", "one-die")}


@functools.cache
def batch_for(machine, size):
    """The first batch of that machine with the chip's own cut."""
    empty = (AssemblyBatch(number, ()) for number in itertools.count())
    return AssemblyBatch(
        next(each.number for each in empty if (each.machine, each.cut) == (machine, each.chip)), range(size)
    )


def check(batch, **settings):
    """A kernel in which the mutation changes nothing is refused, which catches no mutant."""
    assert batch.run(Tally(), **settings).wrong == []


def check_in_one_slot(batch, **settings):
    check(batch, MUTANT_ONE_SLOT=1, **settings)


def cases():
    for case in spill.cases():
        machine, tag, edit, their_check = case.values
        quick = machine == spill.GFX1100 and (tag, edit) in QUICK
        if their_check not in OF_OTHER_PASSES:
            size, marks = (20, ()) if quick else (KERNELS, pytest.mark.slow)
            yield pytest.param(machine, size, tag, edit, id=case.id, marks=marks)


@pytest.mark.simulator("it counts on strict mode")
@pytest.mark.parametrize(("machine", "size", "tag", "edit"), list(cases()))
def test_a_kernel_goes_wrong_under_the_mutant_alone(machine, size, tag, edit):
    mutants.failure(batch_for(machine, size), tag, edit, check_in_one_slot if (tag, edit) in NEED_ONE_SLOT else check)
