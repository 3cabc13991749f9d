"""Statements of PTX with NumPy's answers, for Python's Triton and for Pallas.

Each takes up to three tensors of 32-bit words, and gives one. With pack=1 that is "=r,r,r,r".
"""

import numpy as np

U32, I32, U64, I64, F16, F32 = np.uint32, np.int32, np.uint64, np.int64, np.float16, np.float32
SIZE = 128
LARGEST_TF32 = float.fromhex("0x1.ffcp127")
E2M1 = np.array([0, 0.5, 1, 1.5, 2, 3, 4, 6])


def words(rng):
    return rng.integers(1 << 32, size=(3, SIZE), dtype=U32)


def numbers(rng):
    """The first has ties, overflows and subnormals of the shorter types."""
    values = (rng.standard_normal((3, SIZE)) * 3).astype(F32)
    values[0, :14] = [0, -0.0, 0.25, 0.75, -2.5, 5, 1 + 2**-11, 1 + 2**-8, 7e4, -7e4, 1e-7, -1e-9, 1e-40, 3e9]
    return values


def both(a, b):
    return b.astype(U64) << 32 | a


def field(a, start, length):
    return a.astype(I64) << 64 - start - length >> 64 - length


def half_bits(x):
    with np.errstate(over="ignore"):
        return x.astype(F16).view(np.uint16).astype(U32)


def half_towards(x, infinity):
    with np.errstate(over="ignore"):
        nearest = x.astype(F16)
        is_beyond = np.sign(nearest - x.astype(float)) == -np.sign(infinity)
        return half_bits(np.where(is_beyond, np.nextafter(nearest, np.asarray(infinity, F16)), nearest))


def bfloat_bits(x):
    return x.view(U32) + 0x7FFF + (x.view(U32) >> 16 & 1) >> 16


def fused_in_bfloat(bits, is_addend_negative):
    """Times 1.5, plus a number that is far too small to matter but for its sign."""
    product = (bits << 16).view(F32) * F32(1.5)
    return bfloat_bits(np.nextafter(product, np.where(is_addend_negative, -np.inf, np.inf).astype(F32)))


def upper_product(a, b):
    return (a.astype(object) * b.astype(object) >> 64) % 2**64


def folded(wide):
    return wide.astype(U64) >> 32 ^ wide.astype(U64)


def in_double_words(text):
    inputs = ".reg .b64 x, y; .reg .b32 low, high; mov.b64 x, {$1, $2}; mov.b64 y, {$2, $3};"
    return f"{{ {inputs} {text} mov.b64 {{low, high}}, x; xor.b32 $0, low, high; }}"


def nibble(x):
    distances = np.abs(np.minimum(np.abs(x), 6).astype(float)[:, None] - E2M1) + np.arange(8) % 2 * 1e-12
    return (distances.argmin(1) | np.signbit(x) << 3).astype(U32)


def from_nibble(n):
    return half_bits(E2M1[n & 7] * np.where(n & 8, -1, 1))


def in_half(text):
    return f"{{ .reg .b16 h; {text} cvt.u32.u16 $0, h; }}"


ON_WORDS = {
    "shf.l.wrap.b32 $0, $1, $2, $3;": lambda a, b, c: both(a, b) << (c & 31) >> 32,
    "{ .reg .b32 n; and.b32 n, $3, 63; shf.r.clamp.b32 $0, $1, $2, n; }": (
        lambda a, b, c: both(a, b) >> np.minimum(c & 63, 32)
    ),
    "{ .reg .b32 n; and.b32 n, $2, 63; shl.b32 $0, $1, n; }": lambda a, b, c: a.astype(U64) << (b & 63),
    "shr.s32 $0, $1, 40;": lambda a, b, c: a.view(I32) >> 31,
    "lop3.b32 $0, $1, $2, $3, 0xe8;": lambda a, b, c: a & b | a & c | b & c,
    "prmt.b32 $0, $1, $2, 0x5140;": lambda a, b, c: a & 255 | (b & 255) << 8 | (a & 0xFF00) << 8 | (b & 0xFF00) << 16,
    "bfe.u32 $0, $1, 28, 8;": lambda a, b, c: a >> 28,
    "bfe.s32 $0, $1, 5, 7;": lambda a, b, c: field(a, 5, 7),
    "bfi.b32 $0, $1, $2, 8, 12;": lambda a, b, c: b & 0xFFF000FF | (a & 0xFFF) << 8,
    "{ .reg .b32 n; and.b32 n, $2, 63; shr.u32 n, $1, n; clz.b32 $0, n; }": (
        lambda a, b, c: np.array([32 - (int(x) >> int(n & 63)).bit_length() for x, n in zip(a, b, strict=True)])
    ),
    "abs.s32 $0, $1;": lambda a, b, c: np.abs(a.view(I32)),
    "rem.s32 $0, $1, 1000;": lambda a, b, c: np.fmod(a.view(I32), 1000),
    "div.u32 $0, $1, $2;": lambda a, b, c: a // b,
    "mad.hi.u32 $0, $1, $2, $3;": lambda a, b, c: (a.astype(U64) * b >> 32) + c,
    "{ .reg .b32 n; and.b32 n, $1, 1; cnot.b32 $0, n; }": lambda a, b, c: ~a & 1,
    "{ .reg .b32 n; shr.s32 n, $1, 23; cvt.sat.s8.s32 $0, n; }": lambda a, b, c: np.clip(a.view(I32) >> 23, -128, 127),
    "{ .reg .b32 n; shr.s32 n, $1, 22; cvt.sat.u8.s32 $0, n; }": lambda a, b, c: np.clip(a.view(I32) >> 22, 0, 255),
    in_double_words("mul.hi.u64 x, x, y;"): lambda a, b, c: folded(upper_product(both(a, b), both(b, c))),
    in_double_words("mad.hi.s64 x, x, y, 5;"): (
        lambda a, b, c: folded(upper_product(both(a, b).view(I64), both(b, c).view(I64)).astype(U64) + 5)
    ),
    "{ .reg .pred p; setp.lt.u32 p, $1, $2; mov.b32 $0, $3; @p cvt.u8.u32 $0, $1; }": (
        lambda a, b, c: np.where(a < b, a & 255, c)
    ),
    """{ .reg .b32 t<2>; mov.b32 t1, $1; { .reg .b32 t1; mov.b32 t1, $2; { .reg .b32 u, t1; mov.b32 t1, 0; }
         add.u32 t0, t1, $3; } xor.b32 $0, t0, t1; }""": lambda a, b, c: b + c ^ a,
    # Many products are ties, which the addends decide from far below.
    """{ .reg .b32 x, y; lop3.b32 x, $1, 0x807f807f, 0x3f803f80, 0xea; lop3.b32 y, $2, 0x87ff87ff, 0x20002000, 0xea;
         .reg .b32 k; mov.b32 k, 0x3fc03fc0; fma.rn.bf16x2 $0, x, k, y; }""": lambda a, b, c: (
        fused_in_bfloat(a & 0x807F | 0x3F80, b >> 15 & 1) | fused_in_bfloat(a >> 16 & 0x807F | 0x3F80, b >> 31) << 16
    ),
    "cvt.rn.f32.s32 $0, $1;": lambda a, b, c: a.view(I32).astype(F32),
    "{ .reg .b8 n<4>; mov.b32 {n0, n1, n2, n3}, $1; cvt.rn.f16x2.e2m1x2 $0, n1; }": (
        lambda a, b, c: from_nibble(a >> 8) | from_nibble(a >> 12) << 16
    ),
}
ON_NUMBERS = {
    "cvt.rni.s32.f32 $0, $1;": lambda x, y, z: np.clip(np.rint(x.astype(float)), -(2**31), 2**31 - 1).astype(I32),
    "cvt.rna.tf32.f32 $0, $1;": lambda x, y, z: x.view(U32) + 0x1000 & 0xFFFFE000,
    "{ .reg .f32 x; mul.rn.f32 x, $1, 1e38; cvt.rna.satfinite.tf32.f32 $0, x; }": lambda x, y, z: (
        np.clip(x.astype(float) * F32(1e38), -LARGEST_TF32, LARGEST_TF32).astype(F32).view(U32) + 0x1000 & 0xFFFFE000
    ),
    "cvt.rn.f16x2.f32 $0, $1, $2;": lambda x, y, z: half_bits(x) << 16 | half_bits(y),
    "cvt.rn.bf16x2.f32 $0, $1, $2;": lambda x, y, z: bfloat_bits(x) << 16 | bfloat_bits(y),
    in_half("cvt.rz.bf16.f32 h, $1;"): lambda x, y, z: x.view(U32) >> 16,
    in_half("cvt.rm.f16.f32 h, $1;"): lambda x, y, z: half_towards(x, -np.inf),
    in_half("cvt.rp.f16.f32 h, $1;"): lambda x, y, z: half_towards(x, np.inf),
    in_half("cvt.rn.relu.satfinite.f16.f32 h, $1;"): lambda x, y, z: half_bits(np.abs(np.clip(x, 0, 65504))),
    "{ .reg .b8 n; cvt.rn.satfinite.e2m1x2.f32 n, $1, $2; cvt.u32.u8 $0, n; }": (
        lambda x, y, z: nibble(x) << 4 | nibble(y)
    ),
    "{ .reg .f32 p; mul.rn.f32 p, $1, $2; add.rn.f32 $0, p, $3; }": lambda x, y, z: x * y + z,  # rounded twice
    "add.sat.f32 $0, $2, $3;": lambda x, y, z: np.clip(y + z, 0, 1),
    "neg.ftz.f32 $0, $1;": lambda x, y, z: -np.where(np.abs(x) < 2**-126, x * 0, x),
    "copysign.f32 $0, $1, $2;": lambda x, y, z: np.copysign(y, x),
    "max.xorsign.abs.f32 $0, $2, $3;": lambda x, y, z: np.copysign(np.maximum(np.abs(y), np.abs(z)), y * z),
    "{ .reg .b64 a, b; mov.b64 a, {$1, $2}; mov.b64 b, {$2, $3}; mul.rn.f32x2 a, a, b; mov.b64 {_, $0}, a; }": (
        lambda x, y, z: y * z
    ),
    "{ .reg .pred p; setp.gt.ftz.f32 p, $2, 1.; @p mov.f32 $0, $2; @!p abs.f32 $0, $3; }": (
        lambda x, y, z: np.where(y > 1, y, np.abs(z))
    ),
}
# Of the first input, which lies between 0.1 and 3.
APPROXIMATE = {
    "tanh.approx.f32 $0, $1;": np.tanh,
    "ex2.approx.ftz.f32 $0, $1;": np.exp2,
    "lg2.approx.ftz.f32 $0, $1;": np.log2,
    "rcp.approx.ftz.f32 $0, $1;": np.reciprocal,
    "rsqrt.approx.f32 $0, $1;": lambda x: x**-0.5,
    "sqrt.approx.f32 $0, $1;": np.sqrt,
    "sin.approx.f32 $0, $1;": np.sin,
    "div.full.f32 $0, 0f40400000, $1;": lambda x: 3 / x,
}


def check_table(run, rng):
    """`run(texts, words)` gives a row of words for each text."""
    for table, inputs in ((ON_WORDS, words(rng)), (ON_NUMBERS, numbers(rng))):
        for (text, reference), got in zip(table.items(), run(tuple(table), inputs.view(U32)), strict=True):
            expected = reference(*inputs)
            np.testing.assert_array_equal(
                got, expected.view(U32) if expected.dtype == F32 else expected.astype(U32), text
            )
    inputs = rng.uniform(0.1, 3, (3, SIZE)).astype(F32)
    for (text, reference), got in zip(APPROXIMATE.items(), run(tuple(APPROXIMATE), inputs.view(U32)), strict=True):
        np.testing.assert_allclose(got.view(F32), reference(inputs[0].astype(float)), 1e-6, 1e-7, err_msg=text)


# With pack=4, a register of four bytes and four of a float each give two of two halves, and four of an integer each.
PACKED = (
    """{ .reg .b8 b<4>; mov.b32 {b0, b1, b2, b3}, $6;
         cvt.u32.u8 $2, b3; cvt.u32.u8 $3, b2; cvt.u32.u8 $4, b1; cvt.u32.u8 $5, b0; }
       cvt.rn.f16x2.f32 $0, $8, $7; cvt.rn.f16x2.f32 $1, $10, $9;""",
    "=r,=r,=r,=r,=r,=r,r,f,f,f,f",
)


def check_packed(run, rng):
    """`run(bytes, floats)` gives what PACKED makes of them."""
    small, floats = rng.integers(256, size=(8, 16), dtype=np.uint8), rng.standard_normal((8, 16), F32)
    halves, integers = run(small, floats)
    np.testing.assert_array_equal(halves, floats.astype(F16))
    np.testing.assert_array_equal(integers, small.reshape(-1, 4)[:, ::-1].reshape(small.shape))
