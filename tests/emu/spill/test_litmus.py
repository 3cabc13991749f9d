"""A spilled kernel keeps the order that LLVM's memory model promises a workgroup, wherever flag and data lie."""

import itertools
from pathlib import Path

import numpy as np
import pytest

from tests.emu.spill.configurations import EVERY, QUICK, Configuration, native
from tests.support import compiler, hip, rig

ROUNDS, SLOTS = 24, 4
SOURCE = Path(__file__).with_name("litmus.hip")

# Whether the two numbers that a round reports are an outcome that the model allows.
ALLOWED = {
    "message_passing": lambda flag, data: flag <= data,
    "load_buffering": lambda data, given_up: data <= given_up,
    "store_buffering": lambda first_saw, second_saw: first_saw + second_saw > 0,
    "two_writers": lambda x, y: x + y > 0,
    "two_writers_in_a_row": lambda x, y: x + y > 0,
    "last_writer": lambda x, second: x == second,
    "read_read": lambda first, second: first <= second,
    "lock": lambda count, raised: count == raised,
    "ring_queue": lambda taken, due: taken == due,
}
ACROSS = [("high", "low"), ("low", "high"), ("high", "high")]
OTHERS = [("both", "both"), ("flat_high", "low"), ("flat_low", "high"), ("high", "flat_low"), ("low", "flat_high")]
WITH_GLOBAL = [("high", "global"), ("global", "high"), ("flat_high", "global")]


def instances(everything):
    """Only a full fence orders LDS with global memory."""
    places = ACROSS + OTHERS * everything
    for shape in ("message_passing", "load_buffering", "store_buffering", "lock", "ring_queue"):
        yield from ((shape, fence, *pair) for fence in ("full", "lds_only", "nothing") for pair in places)
        yield from ((shape, "full", *pair) for pair in WITH_GLOBAL)
    if not everything:
        yield from (("message_passing", "nothing", *pair) for pair in OTHERS)
    yield from (("two_writers", fence, *pair) for fence in ("full", "lds_only", "nothing") for pair in ACROSS)
    yield from (("two_writers_in_a_row", "nothing", *pair) for pair in ACROSS)
    yield from (("last_writer", fence, "high", "global") for fence in ("full", "lds_only", "counted"))
    yield from (("read_read", "nothing", *pair) for pair in itertools.product(("high", "flat_high"), repeat=2))


def run_all(image, chosen, groups, lanes, lds):
    """The names of the instances that gave a forbidden outcome."""
    module, failed = hip.Module(image), []
    for instance in chosen:
        results = hip.Buffer(np.full((groups, ROUNDS, lanes, 2), 0xBAD, np.uint32))
        memory = hip.Buffer(np.zeros((groups, 2, SLOTS, 64), np.uint32))
        hip.launch(module.function("_".join(instance)), groups, 2 * lanes, [results, memory], lds)
        got = results.read()
        if (got == 0xBAD).any() or not ALLOWED[instance[0]](got[..., 0], got[..., 1]).all():
            failed.append("_".join(instance))
        results.free()
        memory.free()
    return failed


def forbidden(configuration, chosen, groups, **settings):
    chosen = list(chosen)
    source = SOURCE.read_text() + "".join(f"INSTANCE({', '.join(instance)})\n" for instance in chosen)
    macros = f"-DCUT={configuration.cut}", f"-DLANES={configuration.lanes}"
    image = compiler.kernel(source, configuration.target, "-std=c++20", *configuration.flags, *macros)
    gpu = configuration.gpu(**settings)
    return gpu.call(run_all, image, chosen, groups, configuration.lanes, configuration.lds).value


def check_last_writer(configuration, **settings):
    """Nothing is read in the phase of the stores, so only the release's own wait keeps them in order."""
    assert forbidden(configuration, [("last_writer", "counted", "high", "global")], 16, **settings) == []


def check_two_writers(configuration, **settings):
    assert forbidden(configuration, [("two_writers", "nothing", *pair) for pair in ACROSS], 16, **settings) == []


@pytest.mark.parametrize("target", ["gfx1030", "gfx1100", "gfx1201"])
def test_a_row_of_racing_stores_in_wgp_mode(target):
    chosen = [("two_writers_in_a_row", "nothing", *pair) for pair in ACROSS]
    assert forbidden(native(rig.like(target)), chosen, 16) == []


def test_no_forbidden_outcome(configuration):
    assert forbidden(configuration, instances(configuration not in QUICK), 4) == []


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(1, 11))
@pytest.mark.parametrize("gpu", [each for each in EVERY if each == native(each.target)], ids=str)
def test_many_seeds(gpu, seed):
    assert forbidden(gpu, instances(True), 8, ROCSIM_SEED=seed) == []


def test_the_instances_are_sound_with_enough_lds():
    assert forbidden(native("gfx1100"), instances(False), 4, ROCSIM_LDS="256K") == []


@pytest.mark.parametrize("target", ["gfx1030", "gfx1100", "gfx1201"])
def test_the_simulator_shows_each_reordering(target):
    """Global memory stands for the slot, and with no fence that orders it, for a spill that adds no wait."""
    pairs = [("global", "low"), ("low", "global"), ("global", "global")]
    shapes = ("message_passing", "load_buffering", "store_buffering", "two_writers", "ring_queue")
    chosen = [(shape, "nothing", *pair) for shape in shapes for pair in pairs] + [("lock", "nothing", *pairs[0])]
    seen = forbidden(Configuration(target, rig.wave_size(target)), chosen, 16, ROCSIM_LDS="256K", ROCSIM_THREADS=1)
    assert seen == ["_".join(instance) for instance in chosen]
