"""Every matrix instruction, emitted by clang from its builtin, against NumPy."""

import functools
from dataclasses import dataclass

import numpy as np
import pytest

from tests.sim import matrix_layouts as layouts
from tests.support import compiler, hip
from tests.support.rig import Gpu, like

GFX11, GFX12 = like("gfx1100"), like("gfx1201")

PRELUDE = """
struct Registers {
    const uint32_t *lane;
    __device__ Registers(const uint32_t *all) : lane(all + 32 * threadIdx.x) {}
    template <class T> __device__ operator T() const {
        T value;
        __builtin_memcpy(&value, lane, sizeof value);
        return value;
    }
};
#define CASE(name, call) \
    KERNEL __launch_bounds__(64) name(uint32_t *as, uint32_t *bs, uint32_t *cs, uint32_t *xs) { \
        Registers a(as), b(bs), c(cs), x(xs), y(xs + 1); \
        auto d = call; \
        __builtin_memcpy(cs + 32 * threadIdx.x, &d, sizeof d); \
    }
"""
SWIZZLES = ("0123", "0101", "2323", "1230", "0000", "1111", "2222", "3333")
SCALED_FORMATS = ("fp8", "bf8", "fp6", "bf6", "fp4")
EIGHT_BIT_PAIRS = [(a, b) for a in ("fp8", "bf8") for b in ("fp8", "bf8")]


@dataclass(frozen=True)
class Case:
    call: str
    m: int
    depth: int
    a: str
    b: str
    c: str = "f32"
    blocks: int = 1
    index_set: int | None = None  # sparse
    high: bool = False
    broadcast: tuple = (0, 0, 0)
    scale_bytes: tuple | None = None


def mfma(shape, suffix, kinds, c="f32", blocks=1, broadcast=(0, 0, 0)):
    m, _, depth = map(int, shape.split("x"))
    a, b = (kinds, kinds) if isinstance(kinds, str) else kinds
    call = f"mfma_{c}_{shape}{suffix}(a, b, c, {str(broadcast)[1:-1]})"
    return Case(call, m, depth, a, b, c, blocks, broadcast=broadcast)


def five_shapes(suffix, kind, run, c="f32", single=True):
    shapes = [(32, run, 2), (16, run, 4), (4, run, 16), *([(32, 2 * run, 1), (16, 4 * run, 1)] if single else [])]
    return [mfma(f"{m}x{m}x{depth}", suffix, kind, c, blocks) for m, depth, blocks in shapes]


def cdna_cases(target):
    yield from five_shapes("f32", "f32", 1) + five_shapes("f16", "f16", 4) + five_shapes("bf16_1k", "bf16", 4)
    yield from five_shapes("i8", "i8", 4, "i32", single=target == "gfx90a")
    yield from (mfma("16x16x4", "f64", "f64", "f64"), mfma("4x4x4", "f64", "f64", "f64", 4))
    yield from (mfma("16x16x1", "f32", "f32", blocks=4, broadcast=(n % 3, n % 3 * 3 // 2, n)) for n in range(1, 8))
    if target == "gfx90a":
        yield from five_shapes("bf16", "bf16", 2)
        return
    flavour = "_fnuz" if target == "gfx942" else ""
    eight_bit = [(f"_{a}_{b}", (a + flavour, b + flavour), "f32") for a, b in EIGHT_BIT_PAIRS]
    for m in (16, 32):
        for suffix, kinds, c in [*eight_bit, ("_i8", ("i8", "i8"), "i32")]:
            yield mfma(f"{m}x{m}x{512 // m}", suffix, kinds, c)
            call = f"smfmac_{c}_{m}x{m}x{1024 // m}{suffix}(a, b, c, x, 0, 1)"
            yield Case(call, m, 1024 // m, *kinds, c, index_set=1)
        for kind in ("f16", "bf16"):
            yield Case(f"smfmac_f32_{m}x{m}x{512 // m}_{kind}(a, b, c, x, 0, 2)", m, 512 // m, kind, kind, index_set=2)
        if target == "gfx942":
            yield mfma(f"{m}x{m}x{128 // m}", "_xf32", "f32")
            continue
        yield from (mfma(f"{m}x{m}x{512 // m}", f"_{kind}", kind) for kind in ("f16", "bf16"))
        yield mfma(f"{m}x{m}x{1024 // m}", "_i8", "i8", "i32")
        for a, b in ((0, 1), (1, 4), (2, 3), (4, 0)):
            call = f"mfma_scale_f32_{m}x{m}x{2048 // m}_f8f6f4(a, b, c, {a}, {b}, {a % 4}, x, {b % 4}, y)"
            yield Case(call, m, 2048 // m, SCALED_FORMATS[a], SCALED_FORMATS[b], scale_bytes=(a % 4, b % 4))


def rdna_cases(target, lanes):
    gfx12 = target == GFX12
    wave = f"_w{lanes}"
    dense = wave + "_gfx12" * gfx12
    for kind in ("f16", "bf16"):
        yield Case(f"wmma_f32_16x16x16_{kind}{dense}(a, b, c)", 16, 16, kind, kind)
        for high in (False,) if gfx12 else (False, True):
            call = f"wmma_{kind}_16x16x16_{kind}{dense}(a, b, c{'' if gfx12 else f', {high:d}'})"
            yield Case(call, 16, 16, kind, kind, kind, high=high)
    for bits, depth in ((8, 16), (4, 16), (4, 32))[: 2 + gfx12]:
        call = f"wmma_i32_16x16x{depth}_iu{bits}{dense}(true, a, false, b, c, false)"
        yield Case(call, 16, depth, f"i{bits}", f"u{bits}", "i32")
    if not gfx12:
        return
    for a, b in EIGHT_BIT_PAIRS:
        yield Case(f"wmma_f32_16x16x16_{a}_{b}{dense}(a, b, c)", 16, 16, a, b)
        yield Case(f"swmmac_f32_16x16x32_{a}_{b}{wave}(a, b, c, x)", 16, 32, a, b, index_set=0)
    for kind, c in (("f16", "f32"), ("bf16", "f32"), ("f16", "f16"), ("bf16", "bf16")):
        yield Case(f"swmmac_{c}_16x16x32_{kind}{wave}(a, b, c, x)", 16, 32, kind, kind, c, index_set=0)
    for bits, depth in ((8, 32), (4, 32), (4, 64)):
        call = f"swmmac_i32_16x16x{depth}_iu{bits}{wave}(false, a, true, b, c, x, false)"
        yield Case(call, 16, depth, f"u{bits}", f"i{bits}", "i32", index_set=0)


def input_places(case, target, lanes, kind):
    bits = layouts.width(kind)
    if target == GFX11:
        return layouts.gfx11_input(lanes)
    if target == GFX12:
        return layouts.gfx12_input(lanes, case.depth, bits, case.index_set is not None)
    if case.scale_bytes and bits == 8:
        half = case.depth // 2
        return lambda _, row, k: [(k % half // 16 * case.m + row, k // half * 16 + k % 16)]
    return layouts.mfma_input(case.m, case.depth, case.blocks)


def output_places(case, target, lanes):
    if target == GFX11:
        return layouts.gfx11_output(lanes, layouts.width(case.c), case.high)
    return layouts.gfx12_output(lanes) if target == GFX12 else layouts.mfma_output(case.m, layouts.width(case.c))


def compress(case, rng, codes, places, lanes):
    """Keeps two of every four elements. Returns A's registers, the index registers and the mask of what is kept."""
    bits = layouts.width(case.a)
    if lanes == 64 and (bits, case.depth) == (4, 32):
        places = layouts.gfx12_input(32, 32, 4, True)
    kept = np.sort(rng.random((1, case.m, case.depth // 4, 4)).argsort()[..., :2])
    fours = codes.reshape(1, case.m, -1, 4)
    mask = np.zeros(fours.shape, bool)
    np.put_along_axis(mask, kept, True, -1)

    def stored(block, row, four, which, first=0):
        return [(lane, first + element // 2 + which) for lane, element in places(block, row, 4 * four)]

    first_index = case.index_set * case.depth * case.m // lanes // 2
    indices = layouts.pack(kept, 2, functools.partial(stored, first=first_index), lanes)
    return layouts.pack(np.take_along_axis(fours, kept, -1), bits, stored, lanes), indices, mask.reshape(codes.shape)


def problem(case, target, lanes):
    """The kernel's arguments, the exact result and the bound on its error."""
    rng = np.random.default_rng(0)
    a, b = (layouts.random_codes(rng, kind, (case.blocks, case.m, case.depth)) for kind in (case.a, case.b))
    c = layouts.random_codes(rng, case.c, (case.blocks, case.m, case.m))
    a_places, b_places = (input_places(case, target, lanes, kind) for kind in (case.a, case.b))
    a_registers = layouts.pack(a, layouts.width(case.a), a_places, lanes)
    b_registers = layouts.pack(b, layouts.width(case.b), b_places, lanes)
    extra = np.zeros(32 * lanes, np.uint32)
    if "xf32" in case.call:
        a, b = a >> 13 << 13, b >> 13 << 13
    left, right = layouts.decode(case.a, a), layouts.decode(case.b, b)
    if case.index_set is not None:
        a_registers, extra, mask = compress(case, rng, a, a_places, lanes)
        left = left * mask
    if case.scale_bytes:
        scales = rng.integers(120, 134, (lanes, 32, 4), np.uint8)
        extra = scales.view(np.uint32).ravel()
        for matrix, exponents in (
            (left, scales[:, 0, case.scale_bytes[0]]),
            (right, scales[:, 1, case.scale_bytes[1]]),
        ):
            matrix *= 2.0 ** (exponents.reshape(-1, case.m).T.repeat(32, 1) - 127.0)
    if any(case.broadcast):
        size, source, swizzle = case.broadcast
        left = left[[(block >> size << size) + source for block in range(4)]]
        right = right[list(map(int, SWIZZLES[swizzle]))]
    c_registers = layouts.pack(c, layouts.width(case.c), output_places(case, target, lanes), lanes)
    right, addend = right.swapaxes(1, 2), layouts.decode(case.c, c)
    precision = {"i32": 0, "f64": 1e-15, "f32": 1e-6, "f16": 5e-4, "bf16": 4e-3}[case.c]
    bound = precision * (abs(left) @ abs(right) + abs(addend))
    return [a_registers, b_registers, c_registers, extra], left @ right + addend, bound


def run_all(image, lanes, arguments):
    module = hip.Module(image)
    results = []
    for number, arrays in enumerate(arguments):
        buffers = [hip.Buffer(array) for array in arrays]
        hip.launch(module.function(f"case{number}"), 1, lanes, buffers)
        results.append(buffers[2].read())
    return results


@pytest.mark.parametrize(
    ("target", "lanes"),
    [
        (GFX11, 32),
        (GFX11, 64),
        (GFX12, 32),
        (GFX12, 64),
        ("gfx90a", 64),
        ("gfx942", 64),
        ("gfx950", 64),
    ],
)
def test_every_instruction_matches_numpy(target, lanes):
    cases = list(cdna_cases(target) if target.startswith("gfx9") else rdna_cases(target, lanes))
    source = PRELUDE + "".join(f"CASE(case{n}, __builtin_amdgcn_{case.call})\n" for n, case in enumerate(cases))
    image = compiler.kernel(source, target, *(["-mwavefrontsize64"] if lanes == 64 else []))
    problems = [problem(case, target, lanes) for case in cases]
    results = Gpu(target, shim=False).call(run_all, image, lanes, [arguments for arguments, _, _ in problems]).value
    wrong = []
    for case, (_, expected, bound), registers in zip(cases, problems, results, strict=True):
        codes = layouts.unpack(registers, layouts.width(case.c), output_places(case, target, lanes), lanes, bound.shape)
        if not (abs(layouts.decode(case.c, codes) - expected) <= bound).all():
            wrong.append(case.call)
    assert not wrong
