"""Every kind of load and store, from compiled kernels, against NumPy."""

import numpy as np
import pytest

from tests.sim.memory import variants
from tests.support import hip, rig

FILE = "accesses.hip"
THREADS, WINDOW = 128, 44
WIDTHS = {"u8": 1, "i8": 1, "u16": 2, "i16": 2, "b32": 4, "b64": 8, "b96": 12, "b128": 16}
SPACES = ("global", "lds", "private", "flat", "buffer")


@pytest.fixture(params=variants.ALL, ids=str, scope="module")
def variant(request):
    return request.param


def words(count, seed=0):
    return np.random.default_rng(seed).integers(0, 2**32, count, dtype=np.uint32)


def zeros(*shape):
    return np.zeros(shape, np.uint32)


def check_moves(image):
    module, random = hip.Module(image), np.random.default_rng(1)
    for name, size in WIDTHS.items():
        start = random.integers(0, 256, (THREADS, WINDOW), dtype=np.uint8)
        sources, targets = random.integers(0, WINDOW - size + 1, (2, THREADS), dtype=np.int32)
        sources[32:64], targets[32:64] = 4, 24
        sources[64:][random.random(64) < 0.3] = -1
        windows, values = start.copy(), np.zeros((THREADS, 16), np.uint8)
        for thread in np.flatnonzero(sources >= 0):
            value = start[thread, sources[thread] :][:size]
            windows[thread, targets[thread] :][:size] = values[thread, :size] = value
            if name[0] == "i" and value[-1] >= 128:
                values[thread, size:4] = 255
        for space in SPACES:
            buffers = [hip.Buffer(array) for array in (start, sources, targets, np.zeros_like(values))]
            hip.launch(module.function(f"move_{space}_{name}"), 1, THREADS, buffers)
            np.testing.assert_array_equal(buffers[3].read(), values, f"{space} {name} load")
            np.testing.assert_array_equal(buffers[0].read(), windows, f"{space} {name} store")
            for buffer in buffers:
                buffer.free()


def test_every_width_in_every_space_at_any_alignment(variant):
    variant.gpu().call(check_moves, variant.compile(FILE))


def test_the_same_without_strict_mode():
    variant = variants.Variant("gfx1100", 32)
    variant.gpu(ROCSIM_STRICT=0).call(check_moves, variant.compile(FILE))


def test_d16_keeps_the_other_half_unless_ecc_clears_it(variant):
    start = words(64)
    after, out = variant.run(FILE, "halves", 1, 64, start, zeros(64, 4), lds=256)
    low, high = (0, 0) if variant.is_cdna else (0x2222, 0x11110000)
    signed_byte = (start >> 8).astype(np.int8).astype(np.uint32) << 16
    expected = [start >> 16 | high, start << 16 | low, signed_byte | low, start << 16 | low]
    np.testing.assert_array_equal(out.T, expected)
    np.testing.assert_array_equal(after, start & 0xFFFF0000 | 0xABCD)


def test_two_addresses_with_negative_and_out_of_range_bases(variant):
    start = words(512)
    addresses = np.arange(64, dtype=np.int32) * 4
    addresses[:6] = [-256, -260, -768, 1 << 20, 65536 - 768, 1276]
    if variant.target != "gfx950":  # which rounds the allocation up
        addresses[6] = 1280  # only the second address is past the end
    after, _, out = variant.run(FILE, "two_addresses", 1, 64, start, addresses, zeros(64, 2), lds=2048)
    expected = start.copy()
    for half, offset in enumerate((256, 768)):
        for thread, index in enumerate((addresses + offset) // 4):
            inside = 0 <= index < 512
            assert out[thread, half] == (start[index] if inside else 0)
            if inside:
                expected[index] = thread ^ (0xFFFFFFFF * half)
    contested = [0, 127]  # two threads write each
    np.testing.assert_array_equal(np.delete(after, contested), np.delete(expected, contested))


def test_addresses_from_the_lane_number(variant):
    start, lanes = words(256), variant.lanes
    after, out = variant.run(FILE, "by_lane", 1, lanes, start, zeros(lanes), lds=1024)
    np.testing.assert_array_equal(out, start[18:][:lanes])
    start[128:][:lanes] = out
    np.testing.assert_array_equal(after, start)


def test_append_and_consume_count_active_lanes(variant):
    [out] = variant.run(FILE, "append", 1, variant.lanes, zeros(variant.lanes + 1, 2))
    active = len(range(0, variant.lanes, 3))
    assert list(out[0]) == [1000 + active, 1000 - active]
    assert (out[1::3] == 1000).all()


def test_permutes_and_swizzles(variant):
    lane = np.arange(variant.lanes)
    chosen = np.random.default_rng(2).permutation(lane).astype(np.int32)
    _, out = variant.run(FILE, "permutes", 1, variant.lanes, chosen, zeros(variant.lanes, 6))
    active = lane % 7 != 3
    value, half = np.where(active, lane + 100, 0), lane & 32
    reached = chosen & 31 | half if variant.target[:5] in ("gfx10", "gfx11") else chosen
    pushed = np.zeros_like(lane)
    for source in lane[active]:
        pushed[reached[source]] = value[source]
    reversed_bits = np.array([int(f"{index & 31:05b}"[::-1], 2) for index in lane])
    swizzles = [value[source] for source in (lane ^ 5, lane ^ 3, (lane + 3) & 31 | half, reversed_bits | half)]
    np.testing.assert_array_equal(out[active], np.array([value[reached], pushed, *swizzles]).T[active])


def test_raw_buffers_are_checked_by_dword(variant):
    start, size, skip = words(512), 648, 48
    offsets = np.arange(64, dtype=np.int32) * 16
    offsets[1:3] = [-(2**31), -64]
    after, *_, out = variant.run(FILE, "buffer_range", 1, 64, start, size, skip, offsets, zeros(64, 4))
    index = (offsets.view(np.uint32).astype(np.int64)[:, None] + skip) // 4 + np.arange(4)
    inside = index < size // 4
    assert inside[37].tolist() == [True, True, False, False]
    np.testing.assert_array_equal(out, np.where(inside, start[index % 512], 0))
    start[index[inside]] += 1
    np.testing.assert_array_equal(after, start)


@pytest.mark.parametrize("swizzled", [False, True])
def test_structured_buffers_are_checked_by_index(variant, swizzled):
    start, index = words(512), np.arange(64)
    swizzle_bit = 1 << 30 if variant.target[:5] in ("gfx11", "gfx12") else 1 << 31
    word1, word3 = np.uint32(12 << 16 | swizzle_bit * swizzled), 0x27000 | 1 << 21
    *_, out = variant.run(FILE, "structured", 1, 64, start, word1, 50, word3, zeros(64))
    place = (index // 16 * 3 + 1) * 16 + index % 16 if swizzled else index * 3 + 1
    np.testing.assert_array_equal(out, np.where(index < 50, start[place], 0))


def test_scalar_loads(variant):
    start = words(64)
    *_, out = variant.run(FILE, "scalar_buffer", 1, 1, start, 64, 56, zeros(4))
    assert list(out) == [start[14], start[15], 0, 0]
    data = np.arange(200, 232, dtype=np.uint8)
    *_, out = variant.run(FILE, "scalar_narrow", 1, 1, data, 7, np.zeros(2, np.int32))
    assert list(out) == [207 - 256, 215 << 8 | 214]


@pytest.mark.parametrize("target", ["gfx90a", "gfx942", "gfx950", "gfx1030"])
@pytest.mark.simulator("only strict mode is sure to hold a load back")
def test_a_direct_load_reaches_lds_at_its_wait(target):
    variant = variants.Variant(target, rig.wave_size(target))
    start, dwords = words(512), 4 if target == "gfx950" else 1
    offsets = np.random.default_rng(3).integers(0, 80, 32, dtype=np.int32) * 16
    index = (offsets[:, None] + 16) // 4 + np.arange(dwords)
    expected = np.full(272, 7, np.uint32)
    unwaited = (variant.run(FILE, "direct_to_lds", 1, 32, start, offsets, 0, zeros(288))[-1] for _ in range(8))
    assert any(np.array_equal(early[:272], expected) for early in unwaited)  # a preemption completes the load
    expected[12:][: 32 * dwords] = np.where(index < 256, start[index], 0).ravel()
    *_, out = variant.run(FILE, "direct_to_lds", 1, 32, start, offsets, 1, zeros(288))
    np.testing.assert_array_equal(out[:272], expected)


@pytest.mark.parametrize(("target", "columns", "wide_rows"), [("gfx950", 16, 4), (rig.like("gfx1201"), 8, 8)])
def test_transposing_loads_give_each_lane_a_column(target, columns, wide_rows):
    lanes, start = rig.wave_size(target), words(128)
    outputs = np.zeros((lanes, 8), np.uint16), np.zeros((lanes, 8), np.uint8)
    _, *results = variants.Variant(target, lanes).run(FILE, "transposed", 1, lanes, start, *outputs, lds=512)
    for out, rows in zip(results, (wide_rows, 8), strict=True):
        matrices = start.view(out.dtype)[: lanes * rows].reshape(-1, rows, columns)
        np.testing.assert_array_equal(out[:, :rows], matrices.transpose(0, 2, 1).reshape(lanes, rows))


@pytest.mark.parametrize(
    ("offset", "how", "message"),
    [
        (1 << 40, 0, "store to unmapped address 0x[0-9a-f]+ in lane 5"),
        (2, 1, "atomic on misaligned address 0x[0-9a-f]+ in lane 5"),
        (1 << 20, 2, "store to private address 0x[0-9a-f]+ in lane 5, beyond"),
    ],
)
def test_a_stray_address_is_a_fault_that_names_the_lane(offset, how, message):
    variant = variants.Variant("gfx1100", 32)
    arguments = [zeros(16), np.int64(offset), how]
    with pytest.raises((hip.HipError, rig.WorkerDied), match=message):
        variant.gpu().call_fresh(hip.run, variant.compile(FILE), "stray", 1, 32, arguments)
