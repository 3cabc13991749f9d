"""How the software GPU starts, interleaves and ends waves, through real HIP."""

import ctypes
from pathlib import Path

import numpy as np
import pytest

from tests.support import compiler, hip
from tests.support.rig import FAMILIES, Gpu, WorkerDied

SOURCE = Path(__file__).with_name("engine.hip")
PRELOAD = ("-mllvm", "-amdgpu-kernarg-preload-count=4")


def zeros(*shape):
    return np.zeros(shape, np.uint32)


def run(target, name, grid, block, arguments, flags=(), **settings):
    image = compiler.kernel(SOURCE, target, *flags)
    return Gpu(target, shim=False, **settings).call(hip.run, image, name, grid, block, arguments).value


def check_ids(target, flags=(), **settings):
    ids = run(target, "identify", (2, 3, 2), (7, 5, 3), [zeros(6, 15, 14), 14, 15], flags, **settings)[0]
    z, y, x = np.indices(ids.shape)
    assert (ids == 1 + x + (y << 10) + (z << 20)).all()


@pytest.mark.parametrize("target", FAMILIES)
def test_work_items_know_who_they_are(target):
    check_ids(target)


@pytest.mark.parametrize("flag", ["-mwavefrontsize64", "-mcumode"])
def test_the_other_wave_size_and_mode(flag):
    check_ids("gfx1100", [flag])


@pytest.mark.parametrize("settings", [{}, {"ROCSIM_SEED": 3}], ids=["preloaded", "by the kernel"])
def test_both_entries_of_a_preloading_kernel(settings):
    check_ids("gfx942", PRELOAD, **settings)


def test_a_kernel_that_demands_preloading_gets_it():
    """Unoptimised code asks for a heap, and HIP 6 sets that up with such a kernel."""
    check_ids("gfx942", ["-O0"], ROCSIM_SEED=3)


@pytest.mark.parametrize("settings", [{}, {"ROCSIM_STRICT": 0, "ROCSIM_THREADS": 1}], ids=["strict", "one thread"])
@pytest.mark.parametrize("sleeps", [0, 1])
def test_workgroups_that_wait_for_each_other_finish(settings, sleeps):
    seen = run("gfx1100", "rendezvous", 40, 64, [zeros(1), zeros(40), 40, sleeps], **settings)[1]
    assert (seen == 40).all()


def play_on_streams(image, players, rounds):
    module, ball = hip.Module(image), hip.Buffer(zeros(1))
    for player in reversed(range(players)):
        stream = hip.get("hipStreamCreateWithFlags", ctypes.c_uint(1))
        hip.launch(module.function("play"), 1, 1, [ball, player, players, rounds], stream=stream)
    hip.synchronize()
    return ball.read()[0]


def test_kernels_that_wait_for_each_other_finish_on_one_thread():
    gpu = Gpu("gfx1100", shim=False, ROCSIM_STRICT=0, ROCSIM_THREADS=1)
    assert gpu.call(play_on_streams, compiler.kernel(SOURCE, "gfx1100"), 3, 20).value == 60


@pytest.mark.parametrize("target", ["gfx1100", "gfx1201", "gfx942"])
def test_barriers_go_on_without_waves_that_left(target):
    expected = np.arange(256, dtype=np.uint32)
    for present in (256, 192, 128, 64):
        expected[:present] += expected[:present][::-1].copy()
    assert (run(target, "dwindle", 1, 256, [zeros(256)])[0] == expected).all()


@pytest.mark.parametrize("target", FAMILIES)
def test_recursion_and_divergent_indirect_calls(target):
    values = np.arange(64, dtype=np.uint32) % 10
    expected = np.array([0, 1, 4, 2, 16, 5, 36, 13, 64, 34])[values]
    assert (run(target, "call", 1, 64, [values])[0] == expected).all()


@pytest.mark.parametrize("target", ["gfx90a", "gfx1100"])
def test_registers_picked_by_index(target):
    values = np.arange(64 * 32, dtype=np.uint32).reshape(64, 32)
    result = run(target, "pick", 1, 64, [values, 29, 3])[0]
    values[:, 3] = values[:, 29] + 1
    assert (result == values).all()


def sync_grid(image, groups):
    hip.run(image, "prepare_gws", 1, 1, [groups])
    return hip.run(image, "grid_sync", groups, 1, [zeros(3), zeros(groups, 3), groups])[1]


@pytest.mark.parametrize("target", ["gfx90a", "gfx1030"])
def test_the_global_wave_sync_holds_every_workgroup(target):
    assert (Gpu(target, shim=False).call(sync_grid, compiler.kernel(SOURCE, target), 30).value == 30).all()


def test_a_trap_names_its_kernel_and_workgroup():
    arguments = (compiler.kernel(SOURCE, "gfx1100"), "check", 9, 1, [np.eye(9, dtype=np.uint32)[7]])
    with pytest.raises((WorkerDied, hip.HipError)) as caught:
        Gpu("gfx1100", shim=False).call_fresh(hip.run, *arguments)
    log = getattr(caught.value, "log", str(caught.value))
    assert all(part in log for part in ("check", "s_trap 2", "workgroup (7, 0, 0)"))


def test_strict_mode_exposes_unwritten_lds_and_races():
    """A workgroup's junk is one of 1024 windows on a fixed pool, so no draw gives it a word twice."""
    unwritten, raced = run("gfx1100", "careless", 50, 256, [zeros(50, 256), zeros(50, 256)])
    assert [len(set(junk)) for junk in unwritten] == [256] * 50
    assert len({junk.tobytes() for junk in unwritten}) > 25
    assert len({outcome.tobytes() for outcome in raced}) > 5


@pytest.mark.parametrize("target", ["gfx1100", "gfx942"])
def test_preemption_moves_waves_within_their_die(target):
    places = run(target, "wander", 16, 1, [zeros(16, 20000), 20000])[0]
    assert len(set(places[:, 0])) > 4
    assert (places != places[:, :1]).any()
    assert (places >> 16 == places[:, :1] >> 16).all()
    assert len(set(places[:, 0] >> 16)) == (8 if target == "gfx942" else 1)


def test_a_seed_repeats_on_one_thread():
    def race(seed):
        gpu = Gpu("gfx1100", shim=False, ROCSIM_THREADS=1, ROCSIM_SEED=seed)
        image = compiler.kernel(SOURCE, "gfx1100")
        return gpu.call_fresh(hip.run, image, "careless", 20, 256, [zeros(20, 256)] * 2).value[1].tobytes()

    assert race(5) == race(5) != race(6)
