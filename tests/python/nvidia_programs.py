"""Triton programs as they are written for NVIDIA, which test_triton_for_nvidia.py runs."""

import ctypes

import numpy as np
import triton
import triton.language as tl
from triton.experimental import gluon
from triton.experimental.gluon import language as gl
from triton.language import inline_asm_elementwise as assembly

from tests.python import ptx_cases


@triton.constexpr_function
def nth(texts, index):
    return texts.split("|")[index]


@triton.jit
def each_statement(X, Y, TEXTS: tl.constexpr, COUNT: tl.constexpr, N: tl.constexpr):
    at = tl.arange(0, N)
    words = tl.load(X + at), tl.load(X + N + at), tl.load(X + 2 * N + at)
    for index in tl.static_range(COUNT):
        tl.store(
            Y + index * N + at, tl.inline_asm_elementwise(nth(TEXTS, index), "=r,r,r,r", words, tl.uint32, True, 1)
        )


@triton.jit
def one_statement(X, Y, TEXT: tl.constexpr, CONSTRAINTS: tl.constexpr, PACK: tl.constexpr, N: tl.constexpr):
    at = tl.arange(0, N) if N else 0
    x = tl.load(X + at)
    tl.store(Y + at, tl.inline_asm_elementwise(TEXT, CONSTRAINTS, [x], x.dtype, True, PACK))


@triton.jit
def packed(BYTES, FLOATS, HALVES, INTEGERS, TEXT: tl.constexpr, CONSTRAINTS: tl.constexpr):
    at = tl.arange(0, 8)[:, None] * 16 + tl.arange(0, 16)[None, :]
    inputs = tl.load(BYTES + at), tl.load(FLOATS + at)
    halves, integers = tl.inline_asm_elementwise(TEXT, CONSTRAINTS, inputs, (tl.float16, tl.int32), True, 4)
    tl.store(HALVES + at, halves)
    tl.store(INTEGERS + at, integers)


@gluon.jit
def gluon_product(X, Y):
    at = gl.arange(0, 64, gl.BlockedLayout([1], [64], [4], [0]))
    inputs = gl.load(X + 63), gl.load(X + at)
    gl.store(Y + at, gl.inline_asm_elementwise("fma.rn.f32 $0, $1, $2, 1.0;", "=f,f,f", inputs, gl.float32, True, 1))


@triton.jit
def running_sums(X, Y):
    at = tl.arange(0, 4096)
    tl.store(Y + at, tl.cumsum(tl.load(X + at)))


@triton.jit
def near_fp32(A, C):
    at = tl.arange(0, 16)[:, None] * 16 + tl.arange(0, 16)[None, :]
    tl.store(C + at, tl.dot(tl.load(A + at), tl.load(A + at), input_precision="tf32x3"))


@gluon.jit
def gluon_doubles(X, Y, WARPS: gl.constexpr):
    at = gl.arange(0, 4096, gl.BlockedLayout([1], [64], [WARPS], [0]))
    gl.store(Y + at, 2 * gl.load(X + at))


@triton.jit
def under_another_name(X):
    tl.store(X, assembly("abs.f32 $0, $1;", "=f,f", [tl.load(X)], tl.float32, True, 1))


@tl.core.builtin
def one(_semantic=None):
    return tl.inline_asm_elementwise("mov.b32 $0, 1;", "=r", [], tl.int32, True, 1, _semantic=_semantic)


@triton.jit
def through_a_builtin(X):
    tl.store(X, one())


def launch(kernel, inputs, outputs, *arguments, **options):
    import torch

    results = [torch.Tensor(each) for each in outputs]
    kernel[(1,)](*map(torch.Tensor, inputs), *results, *arguments, **options)
    return [each.read() for each in results]


def counter(name):
    return ctypes.CDLL(None).rocshim_counter(name.encode())


def run_each(texts, words):
    results = np.zeros((len(texts), ptx_cases.SIZE), np.uint32)
    return launch(each_statement, [words], [results], "|".join(texts), *results.shape)[0]


def run_one(text, constraints, x, pack=1):
    before = counter("ptx_statements")
    [y] = launch(
        one_statement, [x.reshape(-1)], [np.zeros(x.size, x.dtype)], text, constraints, pack, x.ndim and x.size
    )
    return y, counter("ptx_statements") - before


def refusal(text, constraints, dtype=np.float32):
    try:
        return run_one(text, constraints, np.ones(64, dtype))
    except triton.CompilationError as error:
        return str(error)


def run_packed(small, floats):
    return launch(packed, [small, floats], [np.zeros(small.shape, each) for each in ("f2", "i4")], *ptx_cases.PACKED)


def run_in_gluon(x):
    return launch(gluon_product, [x], [np.zeros_like(x)])[0]


def square(a):
    before = counter("tf32_products")
    return launch(near_fp32, [a], [np.zeros_like(a)])[0], counter("tf32_products") - before


def compile_file(path):
    triton.compile(str(path))


def run_file(path, size):
    import torch

    try:
        triton.compile(str(path))[1, 1, 1](result := torch.Tensor(np.zeros(size, np.int32)))
    except triton.OutOfResources as error:
        return str(error)
    return result.read()


def keys():
    """The first kernel has no assembly."""
    return [each.cache_key for each in (running_sums, one_statement, under_another_name, through_a_builtin)]


def tune(kernel, x, configurations):
    """The autotuner finds the last that it tries the fastest."""
    times = iter(range(len(configurations), 0, -1))
    tuned = triton.autotune(configurations, [], do_bench=lambda run, quantiles: [(run(), next(times))[1]] * 3)(kernel)
    before = counter("halved_warps")
    [y] = launch(tuned, [x], [np.zeros_like(x)])
    return y, tuned.best_config.num_warps, counter("halved_warps") - before


def sum_with_warps(x, *choices):
    return tune(running_sums, x, [triton.Config({}, num_warps=each) for each in choices])


def double_in_gluon(x, *choices):
    return tune(gluon_doubles, x, [triton.Config({"WARPS": each}, num_warps=each) for each in choices])
