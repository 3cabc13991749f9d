"""Whole kernels: synchronisation, calls, generic pointers, globals and the shapes of workgroups."""

import ctypes

import numpy as np
import pytest

from tests.emu.spill import configurations
from tests.emu.spill.configurations import native
from tests.support import compiler, hip, rig

GROUPS = 6


def numbers(*shape, below=2**32):
    return np.random.default_rng(1).integers(0, below, shape, np.uint32)


def run(configuration, name, grid, block, *arrays, after=(), flags=(), **settings):
    image = configuration.compile("programs.hip", *flags)
    return configuration.run(image, name, grid, block, *arrays, configuration.lds // 4, *after, **settings)


def check_rotation(configuration, groups, block, rounds=3, **options):
    expected = values = numbers(groups, np.prod(block))
    for _ in range(rounds):
        expected = np.roll(expected, -65, 1) * 3 + 1
    assert (run(configuration, "rotate", groups, block, values, after=[rounds], **options)[0] == expected).all()


@pytest.mark.parametrize("block", [256, 100, (8, 4, 6), 1024], ids=str)
def test_waves_see_each_others_stores_after_a_barrier(configuration, block):
    check_rotation(configuration, GROUPS, block)


def test_a_kernel_that_asks_for_one_id_runs_in_three_dimensions(configuration):
    counts = run(configuration, "count_by_x", GROUPS, (8, 8, 3), numbers(GROUPS, 8))[0]
    assert (counts == np.arange(GROUPS)[:, None] + 24).all()


def test_one_wave_needs_no_barrier(configuration):
    values = numbers(GROUPS, 32)
    assert (run(configuration, "one_wave", GROUPS, 32, values)[0] == values[:, ::-1]).all()


def test_a_slot_outlasts_the_waves_that_leave_early(configuration, groups=GROUPS, **settings):
    values = numbers(groups, 256)
    expected = sum(np.roll(values, -3 * step, 1) for step in range(64))
    assert (run(configuration, "early_exit", groups, 256, values, **settings)[0] == expected)[:, 192:].all()


def test_a_slot_outlasts_the_wave_that_claimed_it(configuration, groups=GROUPS, **settings):
    values = numbers(groups, configuration.lanes)
    got = run(configuration, "first_wave_leaves", groups, 2 * configuration.lanes, values, **settings)[0]
    assert (got == values + 32).all()


def test_data_is_there_before_its_flag(configuration, rounds=6, **settings):
    values = numbers(GROUPS, 2, configuration.lanes)
    expected, passed = values.copy(), 0
    for turn in range(2 * rounds):
        expected[:, turn % 2] += passed
        passed = expected[:, turn % 2]
    top = configuration.lds // 4 - 64
    for places in ((0, top), (top, 0), (top, top - 1024)):
        got = run(configuration, "handshake", GROUPS, values[0].size, values, after=[rounds, *places], **settings)[0]
        assert (got == expected).all()


def test_data_is_there_before_a_flag_in_global_memory(configuration, **settings):
    values = numbers(4 * GROUPS, 2, configuration.lanes)
    got = run(configuration, "global_flag", len(values), values[0].size, values, np.zeros_like(values), **settings)[0]
    assert (got[:, 1] == values[:, 0]).all()


def test_contended_atomics(configuration, **settings):
    keys = numbers(2, 256, below=1000)
    bins = np.zeros((2, 16), [("count", "u4"), ("sum", "f4"), ("wide", "u8"), ("least", "f4"), ("product", "u4")])
    bins = run(configuration, "contend", 2, 256, bins, keys, **settings)[0]
    for group, index in np.ndindex(bins.shape):
        own = keys[group][keys[group] % 16 == index]
        expected = len(own), own.sum(), int(own.sum()) << 28, own.min(), np.prod(own | 1, dtype=np.uint32)
        assert bins[group, index].tolist() == expected


def test_one_wave_mixes_lds_private_and_global_pointers(configuration, **settings):
    values, thread = numbers(128), np.arange(128)
    got, spare, _ = run(configuration, "generic_pointers", 1, 128, values, np.zeros_like(values), **settings)
    in_lds = np.where((thread % 3 != 0) & (thread % 7 != 0), values, np.uint32(7))
    assert (got == values + np.roll(in_lds, -96)).all()
    assert (spare == values * (thread % 3 == 0)).all()


def test_callees_use_lds(configuration):
    values = numbers(128)
    assert (run(configuration, "calls", 1, 128, values)[0] == values[::-1] + np.arange(128, dtype=np.uint32)).all()


def test_counted_waits_and_ordering_that_only_people_write(configuration, **settings):
    words, cut = configuration.lds // 4, max(configuration.cut // 4, 1)
    ranges = [[(cut, words) if group >> bit & 1 else (0, cut) for bit in range(4)] for group in range(16)]
    ranges += [[(0, words)] * 4] * 2
    rng = np.random.default_rng(2)
    at = np.array([[rng.integers(*each, 128, np.uint32) for each in group] for group in ranges]).transpose(0, 2, 1)
    got = run(configuration, "by_hand", len(at), 128, np.zeros_like(at), 4 * at, **settings)[0]
    x, y, z, w = at.transpose(2, 0, 1)
    assert (got[..., 0] == (((x ^ y) + (w << 4)) ^ z) + 4 * z).all()
    assert (got[..., 1] == y).all()
    assert (got[..., 2] == np.arange(at.size // 4).reshape(-1, 128) ^ 96).all()
    assert (got[..., 3] == w).all()


def launch_around_globals(image, values, words):
    module, buffer = hip.Module(image), hip.Buffer(values)
    hip.launch(module.function("count_launch"), 1, 1, [])
    hip.launch(module.function("static_and_globals"), 1, 128, [buffer, words], 4 * words)
    hip.launch(module.function("count_launch"), 1, 1, [])
    address, size, launches = ctypes.c_void_p(), ctypes.c_size_t(), ctypes.c_uint32()
    hip.call("hipModuleGetGlobal", ctypes.byref(address), ctypes.byref(size), module.handle, b"launches")
    hip.call("hipMemcpy", ctypes.byref(launches), address, size, hip.DEVICE_TO_HOST)
    return buffer.read(), launches.value


def test_static_lds_counts_and_globals_are_the_originals(configuration):
    values, words = numbers(128), configuration.chip_lds // 4  # the dynamic part alone would fit
    image = configuration.compile("programs.hip")
    got, launches = configuration.gpu().call(launch_around_globals, image, values, words).value
    assert (got == (values * np.resize(np.uint32([2, 3, 5, 7]), 128))[::-1] + 6).all()
    assert launches == 17


def test_static_lds_above_the_chips(configuration):
    if configuration.cut > 102400:
        pytest.skip("no compiler allows more static LDS than this chip has")
    values, image = numbers(128), configuration.compile("static.hip", *compiler.LARGE_STATIC_LDS)
    assert (configuration.run(image, "large_static", 1, 128, values, lds=0)[0] == values[::-1] + 1).all()


def launch_cooperatively(image, lds):
    function = hip.Module(image).function("all_at_once")
    per_unit = hip.get(
        "hipModuleOccupancyMaxActiveBlocksPerMultiprocessor", function, 64, ctypes.c_size_t(lds), kind=ctypes.c_int
    )
    multiprocessors = 63
    groups = per_unit.value * hip.get("hipDeviceGetAttribute", multiprocessors, 0, kind=ctypes.c_int).value
    values = hip.Buffer(numbers(groups, 64))
    arguments = hip.parameters([values, hip.Buffer(np.zeros(1, np.uint32)), lds // 4, groups])
    hip.call("hipModuleLaunchCooperativeKernel", function, groups, 1, 1, 64, 1, 1, lds, None, arguments)
    return values.read()


def test_the_largest_cooperative_grid_finds_slots(configuration):
    got = configuration.gpu().call(launch_cooperatively, configuration.compile("programs.hip"), configuration.lds).value
    assert len(got) > 1
    assert (got == numbers(*got.shape)[:, ::-1]).all()


@pytest.mark.parametrize("seed", [0, 3])  # the simulator enters at the old firmware's entry with the second
def test_both_entries_of_a_kernel_with_preloaded_arguments(seed):
    flags = ("-mllvm", "-amdgpu-kernarg-preload-count=8")
    check_rotation(native("gfx942"), GROUPS, 128, flags=flags, ROCSIM_SEED=seed)


def pool_bytes():
    return configurations.counter("pool_bytes")


@pytest.mark.parametrize("target", [rig.like("gfx1100"), "gfx942"])
@pytest.mark.parametrize("groups", [10_000, pytest.param(1_000_000, marks=pytest.mark.slow)])
def test_any_grid_uses_the_pool_of_a_thousand_workgroups(target, groups):
    configuration = native(target)
    sizes = [configuration.gpu().call(pool_bytes).value]
    for count in (1000, groups):
        values = numbers(count, 32)
        assert (run(configuration, "one_wave", count, 32, values)[0] == values[:, ::-1]).all()
        sizes.append(configuration.gpu().call(pool_bytes).value)
    assert sizes[2] - sizes[1] == sizes[1] - sizes[0] > 0


@pytest.mark.parametrize(
    ("target", "statement", "flags", "cause"),
    [
        ("gfx942", "", ["-mtgsplit"], "tgsplit"),
        ("gfx1100", "*out = __builtin_amdgcn_s_getreg(6 | 31 << 11)", [], "s_getreg_b32.*the real LDS size"),
        ("gfx1100", "*out = __builtin_amdgcn_ds_bvh_stack_rtn(*out, 1, {}, 0)[0]", [], "ds_bvh_stack.*ray-tracing"),
    ],
)
def test_what_stays_refused_is_named(target, statement, flags, cause):
    source = f"extern __shared__ int lds[]; KERNEL refused(int *out) {{ {statement}; *out = lds[*out]; }}"
    with pytest.raises(hip.HipError, match=f"(?s)hipErrorNotSupported.*kernel refused.*{cause}"):
        native(target).run(compiler.kernel(source, target, *flags), "refused", 1, 32, numbers(1))
