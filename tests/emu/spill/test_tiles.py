"""Data that cannot signal overlaps freely between two signals, and is still in order at each."""

import functools
import operator
from pathlib import Path

import numpy as np
import pytest

from tests.emu.spill import mutants
from tests.emu.spill import test_programs as programs
from tests.emu.spill.configurations import QUICK, native
from tests.emu.spill.test_litmus import ACROSS, ROUNDS, SLOTS
from tests.support import compiler, hip

GROUPS = 8
ALLOWED = {
    "stored_flag": operator.le,
    "summed_flag": operator.le,
    "pipeline": operator.eq,
    "wide_flag": operator.eq,
    "leaving_wave": operator.eq,
}
WITH_GLOBAL = [("stored_flag", "full", "high", "global"), ("pipeline", "full", "high", "global")]


def instances(fences):
    return [(shape, fence, *pair) for shape in ALLOWED for fence in fences for pair in ACROSS] + WITH_GLOBAL


def check(configuration, chosen, **settings):
    source = Path(__file__).with_name("tiles.hip").read_text()
    source += "".join(f"INSTANCE({', '.join(instance)})\n" for instance in chosen)
    macros = f"-DCUT={configuration.cut}", f"-DLANES={configuration.lanes}"
    image = compiler.kernel(source, configuration.target, "-std=c++20", *configuration.flags, *macros)
    results = np.full((GROUPS, ROUNDS, configuration.lanes, 2), 0xBAD, np.uint32)
    memory = np.zeros((GROUPS, 2, SLOTS, 64), np.uint32)
    for instance in chosen:
        launch = image, "_".join(instance), GROUPS, 2 * configuration.lanes, [results, memory], configuration.lds
        got = configuration.gpu(**settings).call(hip.run, *launch).value[0]
        assert (got != 0xBAD).all(), instance
        assert ALLOWED[instance[0]](got[..., 0], got[..., 1]).all(), instance


def test_no_forbidden_outcome(configuration):
    check(configuration, instances(["nothing"] if configuration in QUICK else ["nothing", "lds_only", "full"]))


def only(*instance):
    return functools.partial(check, chosen=[instance])


@pytest.mark.parametrize(
    ("target", "tag", "edit", "run"),
    [
        *(
            ("gfx1100", "spill: wait that keeps order", "store", only(shape, "nothing", "high", "low"))
            for shape in ALLOWED
        ),
        ("gfx942", "spill: wait that keeps order", "lds", only("pipeline", "nothing", "low", "high")),
        ("gfx1100", "spill: wait that completes a release", "store", only("summed_flag", "lds_only", "high", "global")),
        (
            "gfx1100",
            "spill: wait at a block's end, put off",
            "store",
            programs.test_counted_waits_and_ordering_that_only_people_write,
        ),
    ],
)
def test_each_wait_is_needed(target, tag, edit, run):
    mutants.failure(native(target), tag, edit, run)
