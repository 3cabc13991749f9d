"""Inline PTX and warp operations, each thread on words of its own."""

import inspect

import numpy as np
import pytest
from jax.experimental.mosaic import gpu as mgpu
from jaxlib.mlir.dialects import nvvm

from tests.jax.mosaic.single import per_thread, ptx

U32, I32 = np.uint32, np.int32
RESULT_TYPE_COMES_FIRST = "res" in inspect.signature(nvvm.ShflOp.__init__).parameters


def permuted(low, high, selector):
    both, nibbles = high.astype(np.uint64) << 32 | low, [selector >> 4 * at & 15 for at in range(4)]
    picked = [(both >> 8 * (nibble & 7) & 255).astype(U32) for nibble in nibbles]
    return sum(np.where(nibbles[at] & 8, (picked[at] >> 7) * 255, picked[at]) << 8 * at for at in range(4))


def halves(function, dtype):
    return lambda a, b, c: function(a.view(dtype), b.view(dtype)).view(U32)


OF_INTEGERS = {
    "prmt.b32 $0, $1, $2, $3;": permuted,
    "lop3.b32 $0, $1, $2, $3, (0xf0 & 0xcc) ^ 0xaa;": lambda a, b, c: a & b ^ c,
    "{ .reg .b32 n; and.b32 n, $2, 63; shl.b32 $0, $1, n; }": lambda a, b, c: a.astype(np.uint64) << (b & 63),
    "{ .reg .b32 n; and.b32 n, $2, 63; shr.s32 $0, $1, n; }": lambda a, b, c: a.view(I32).astype(np.int64) >> (b & 63),
    "mul.hi.s32 $0, $1, $2;": lambda a, b, c: a.view(I32).astype(np.int64) * b.view(I32) >> 32,
    "mad.lo.u32 $0, $1, $2, $3;": lambda a, b, c: a * b + c,
    "popc.b32 $0, $1;": lambda a, b, c: np.bitwise_count(a),
    "max.s16x2 $0, $1, $2;": halves(np.maximum, np.int16),
    "min.u16x2 $0, $1, $2;": halves(np.minimum, np.uint16),
    "cvt.s32.s8 $0, $1;": lambda a, b, c: a.astype(np.int8),
    "{ .reg .b16 x, y; mov.b32 {x, y}, $1; mov.b32 $0, {y, x}; } // swapped": lambda a, b, c: a << 16 | a >> 16,
    "{ .reg .pred p; setp.lt.s32 p, $1, $2; mov.b32 $0, $3; @!p not.b32 $0, $3; }": (
        lambda a, b, c: np.where(a.view(I32) < b.view(I32), c, ~c)
    ),
}
OF_FLOATS = {
    "ex2.approx.ftz.f32 $0, $1;": np.exp2,
    "lg2.approx.f32 $0, $1;": np.log2,
    "rsqrt.approx.f32 $0, $1;": lambda x: x**-0.5,
    "tanh.approx.f32 $0, $1;": np.tanh,
    "fma.rn.f32 $0, $1, 0f40400000, 1.5;": lambda x: 3 * x + 1.5,
    "cvt.rmi.f32.f32 $0, $1;": np.floor,
    "mul.ftz.f32 $0, $1, 0f00400000;": np.zeros_like,
    "{ .reg .b16 h; cvt.rn.f16.f32 h, $1; cvt.f32.f16 $0, h; }": lambda x: x.astype(np.float16),
}


def test_instructions_on_integers(rng):
    words = rng.integers(1 << 32, size=(3, 128), dtype=U32)
    expected = np.stack([reference(*words).astype(U32) for reference in OF_INTEGERS.values()])
    np.testing.assert_array_equal(
        per_thread(lambda *own: [ptx(text, *own) for text in OF_INTEGERS], words, expected), expected
    )


def test_instructions_on_floats(rng):
    x = rng.uniform(1.5, 9, (1, 128)).astype(np.float32)
    expected = np.stack([reference(x[0].astype(np.float64)) for reference in OF_FLOATS.values()]).astype(np.float32)
    np.testing.assert_allclose(
        per_thread(lambda own: [ptx(text, own) for text in OF_FLOATS], x, expected), expected, rtol=3e-7
    )


@pytest.mark.parametrize("threads", [128, 96])  # an odd number of warps cannot share waves
def test_shuffles_stay_within_a_warp(threads, rng):
    x, lane = rng.integers(1 << 30, size=(1, threads), dtype=I32), np.arange(threads) % 32
    sources = {
        ("bfly", 21, 31): lane ^ 21,
        ("idx", 17, 31): 17,
        ("idx", 3, 0x181F): lane & 24 | 3,
        ("up", 5, 0): np.where(lane >= 5, lane - 5, lane),
        ("down", 5, 31): np.where(lane < 27, lane + 5, lane),
    }

    def body(own):
        def shuffle(kind, step, limits):
            numbers = [mgpu.c(each, own.type) for each in (-1, step, limits)]
            return nvvm.ShflOp(
                *([own.type] if RESULT_TYPE_COMES_FIRST else []), numbers[0], own, *numbers[1:], nvvm.ShflKind[kind]
            ).result

        return [shuffle(*each) for each in sources]

    expected = np.stack([x[0, np.arange(threads) - lane + source] for source in sources.values()])
    np.testing.assert_array_equal(per_thread(body, x, expected, threads), expected)
