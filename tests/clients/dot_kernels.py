"""A matrix product of each kind in Triton and Gluon. They run with the demo's stand-in for PyTorch."""

import ctypes

import numpy as np
import triton
import triton.language as tl
from triton.experimental import gluon
from triton.experimental.gluon import language as gl

SIZE = tl.constexpr(64)


@triton.jit
def stepped(A, B, C, TYPE: tl.constexpr, SUMS: tl.constexpr, PRECISION: tl.constexpr, STEP: tl.constexpr):
    all, some = tl.arange(0, SIZE), tl.arange(0, STEP)
    sums = tl.zeros((SIZE, SIZE), SUMS)
    for k in range(0, SIZE, STEP):
        a = tl.load(A + all[:, None] * SIZE + (k + some)[None, :]).to(TYPE)
        b = tl.load(B + (k + some)[:, None] * SIZE + all[None, :]).to(TYPE)
        sums = tl.dot(a, b, sums, input_precision=PRECISION, out_dtype=SUMS)
    tl.store(C + all[:, None] * SIZE + all[None, :], sums)


@triton.jit
def transposed(A, B, C):
    at = tl.arange(0, SIZE)[:, None] * SIZE + tl.arange(0, SIZE)[None, :]
    tl.store(C + at, tl.dot(tl.load(B + at).to(tl.float16).T, other=tl.load(A + at).to(tl.float16).T).T)


@triton.jit
def batched(A, B, C):
    at = tl.arange(0, SIZE)[:, None] * SIZE + tl.arange(0, SIZE)[None, :]
    a = tl.load(A + at).to(tl.float16).reshape(2, SIZE // 2, SIZE)
    b = tl.load(B + at).to(tl.float16)[None].broadcast_to(2, SIZE, SIZE)
    tl.store(C + at, tl.dot(a, b).reshape(SIZE, SIZE))


@triton.jit
def scaled(A, B, C):
    """Scales of 2 and 1/2."""
    at = tl.arange(0, SIZE)[:, None] * SIZE + tl.arange(0, SIZE)[None, :]
    a, b = tl.load(A + at).to(tl.float8e5), tl.load(B + at).to(tl.float8e5)
    one = tl.full((SIZE, SIZE // 32), 127, tl.uint8)
    tl.store(C + at, tl.dot_scaled(a, one + 1, "e5m2", b, one - 1, "e5m2"))


@gluon.jit
def explicit(A, B, C, DOT: gl.constexpr, LAYOUT: gl.constexpr, WIDTH: gl.constexpr, LOADS: gl.constexpr):
    rows, columns = gl.arange(0, SIZE, gl.SliceLayout(1, LOADS)), gl.arange(0, SIZE, gl.SliceLayout(0, LOADS))
    at = rows[:, None] * SIZE + columns[None, :]
    a = gl.convert_layout(gl.load(A + at).to(gl.float16), gl.DotOperandLayout(0, LAYOUT, WIDTH))
    b = gl.convert_layout(gl.load(B + at).to(gl.float16), gl.DotOperandLayout(1, LAYOUT, WIDTH))
    gl.store(C + at, gl.convert_layout(DOT(a, b, gl.zeros([SIZE, SIZE], gl.float32, LAYOUT)), LOADS))


def plain(kind, sums="float32", precision=None, step=32, **options):
    constants = getattr(tl, kind), getattr(tl, sums), precision, step
    return lambda chip, *buffers: stepped[(1,)](*buffers, *constants, **options)


def matrix_cores(chip, *buffers):
    if chip.startswith("gfx9"):
        version, shape, width = {"gfx90a": (2, 8, 4), "gfx942": (3, 8, 4), "gfx950": (4, 16, 8)}[chip]
        choice = gl.amd.cdna3.mfma, gl.amd.AMDMFMALayout(version, [32, 32, shape], True, [2, 2]), width
    else:
        warps = [2, 2] if triton.__version__.startswith("3.6") else [[0, 1], [1, 0]]
        dot, version, width = (gl.amd.rdna4.wmma, 2, 8) if chip.startswith("gfx12") else (gl.amd.rdna3.wmma, 1, 16)
        choice = dot, gl.amd.AMDWMMALayout(version, True, warps), width
    explicit[(1,)](*buffers, *choice, blocked(chip))


def blocked(chip):
    return gl.BlockedLayout([1, 4], [4 if chip.startswith("gfx9") else 2, 16], [4, 1], [1, 0])


# The launch, and the significant bits that its inputs may have; 0 for whole numbers.
KINDS = {
    "fp16": (plain("float16"), 11),
    "fp16 sums": (plain("float16", "float16"), 0),
    "fp16 in stages": (plain("float16", step=16, num_stages=3), 11),
    "bf16": (plain("bfloat16"), 8),
    "fp32": (plain("float32", precision="ieee"), 24),
    "fp64": (plain("float64", "float64"), 24),
    "bf16x3": (plain("float32", precision="bf16x3"), 8),
    "bf16x6": (plain("float32", precision="bf16x6"), 16),
    "tf32": (plain("float32", precision="tf32"), 11),
    "int8": (plain("int8", "int32"), 0),
    "e4m3": (plain("float8e4nv"), 0),
    "e5m2": (plain("float8e5"), 0),
    "transposed": (lambda chip, *buffers: transposed[(1,)](*buffers), 11),
    "batched": (lambda chip, *buffers: batched[(1,)](*buffers), 11),
    "scaled": (lambda chip, *buffers: scaled[(1,)](*buffers), 0),
    "Gluon's matrix cores": (matrix_cores, 11),
    "Gluon's dot_fma": (
        lambda chip, *buffers: explicit[(1,)](*buffers, gl.dot_fma, blocked(chip), 0, blocked(chip)),
        11,
    ),
}


def matrices(bits, seed):
    numbers = np.random.default_rng(seed)
    if not bits:
        return numbers.integers(-4, 5, (2, 64, 64)).astype(np.float32)
    return (numbers.integers(-(2**bits) + 1, 2**bits, (2, 64, 64)) / 2**bits).astype(np.float32)


def multiply_all(chip, seed):
    """Triton's version; for each kind, the product and NumPy's, or Triton's refusal; and the launches that spilled."""
    import torch

    results = {}
    for name, (launch, bits) in KINDS.items():
        a, b = matrices(bits, seed)
        product = torch.Tensor(np.zeros_like(a))
        try:
            launch(chip, torch.Tensor(a), torch.Tensor(b), product)
            results[name] = product.read(), a.astype(float) @ b
        except (triton.CompilationError, RuntimeError) as error:
            results[name] = str(error).splitlines()[-1]
    counter = getattr(ctypes.CDLL(None), "rocshim_counter", None)
    return triton.__version__, results, counter and counter(b"spilled_launches")
