"""Arithmetic, conversions, reductions, layouts and control flow."""

import jax
import jax.numpy as jnp
import ml_dtypes
import numpy as np
import pytest
import scipy.special
from jax import lax
from jax.experimental import pallas
from jax.experimental.mosaic import gpu as mgpu
from jax.experimental.pallas import mosaic_gpu as plgpu
from jaxlib.mlir import ir
from jaxlib.mlir.dialects import gpu, memref, vector
from rocshim_companion import shim

from tests.jax.mosaic.single import SEMANTICS, below_pallas, fetch, kernel, send, shape_of, tiled


def elementwise(function, like, *inputs, **options):
    def body(*references):
        references[-1][...] = function(*(each[...] for each in references[:-1]))

    return np.asarray(kernel(body, like, **options)(*inputs))


def test_a_plain_pallas_call_is_a_mosaic_kernel_and_is_counted(rng):
    def double(x, result):
        result[...] = x[...] * 2

    x, before = rng.integers(1, 1000, (4, 256), np.int32), shim.counter("mosaic_launches")
    rows = pallas.BlockSpec((1, 256), lambda row: (row, 0))
    result = pallas.pallas_call(double, shape_of(x), grid=(4,), in_specs=[rows], out_specs=rows)(x)
    np.testing.assert_array_equal(result, 2 * x)
    assert shim.counter("mosaic_launches") == before + 1


def test_functions_of_floats(rng):
    functions = [(jnp.exp, np.exp), (jnp.log, np.log), (jnp.tanh, np.tanh), (jnp.sin, np.sin), (jnp.cos, np.cos)]
    functions += [(lax.rsqrt, lambda x: x**-0.5), (lax.erf, scipy.special.erf), (lambda x: 1 / x, np.reciprocal)]
    x = rng.uniform(0.01, 20, 256).astype(np.float32)
    expected = np.stack([reference(x.astype(np.float64)) for _, reference in functions]).astype(np.float32)

    def body(x, result):
        for row, (function, _) in enumerate(functions):
            result[row] = function(x[...])

    np.testing.assert_allclose(kernel(body, expected)(x), expected, rtol=4e-7)


@pytest.mark.parametrize("dtype", [np.float32, np.float16, ml_dtypes.bfloat16])
def test_a_maximum_keeps_a_nan(dtype, rng):
    a, b = np.where(rng.random((2, 256)) < 0.2, np.nan, rng.standard_normal((2, 256))).astype(dtype)
    np.testing.assert_array_equal(elementwise(jnp.maximum, a, a, b).astype(float), np.maximum(a, b).astype(float))


@pytest.mark.parametrize("dtype", [np.int32, np.uint32])
@SEMANTICS
def test_division_is_defined_everywhere_as_in_xla(semantics, dtype, rng):
    a, b = rng.choice([0, 1, -1, 7, -7, 100, -(2**31)], (2, 256)).astype(dtype)
    quotient = np.trunc(a.astype(float) / np.where(b, b, 1)).astype(np.int64).astype(dtype)
    np.testing.assert_array_equal(elementwise(lax.div, a, a, b, semantics=semantics), np.where(b, quotient, ~dtype(0)))
    np.testing.assert_array_equal(elementwise(lax.rem, a, a, b), a - quotient * b)


def test_floats_become_integers_with_saturation(rng):
    x = np.concatenate([[np.nan, np.inf, -np.inf, 3e9, -3e9, -0.9], rng.uniform(-1e6, 1e6, 250)]).astype(np.float32)
    expected = np.clip(np.nan_to_num(x.astype(np.float64)), -(2**31), 2**31 - 1).astype(np.int32)
    np.testing.assert_array_equal(elementwise(lambda x: x.astype(jnp.int32), expected, x), expected)


@pytest.mark.parametrize("dtype", [ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e5m2])
def test_every_8_bit_float_and_every_half_converts_as_ocp_says(dtype):
    every = np.tile(np.arange(256, dtype=np.uint8), 2).view(dtype)
    expected = every.astype(np.float32)
    np.testing.assert_array_equal(elementwise(lambda x: x.astype(jnp.float32), expected, every), expected)

    def narrow(x, result):
        row = lax.axis_index("row")
        result[row] = x[row].astype(dtype)

    halves, largest = np.arange(1 << 16, dtype=np.uint16).view(np.float16).reshape(64, -1), ml_dtypes.finfo(dtype).max
    expected = np.clip(halves, -float(largest), float(largest)).astype(dtype)
    result = np.asarray(kernel(narrow, expected, grid=(64,), grid_names=("row",))(halves))
    np.testing.assert_array_equal(result.astype(np.float32), expected.astype(np.float32))


@pytest.mark.parametrize(
    "source, target",
    [(jnp.int4, jnp.bfloat16), (jnp.int8, jnp.bfloat16), (jnp.int4, jnp.int8), (jnp.int4, jnp.float8_e4m3fn)],
)
def test_narrow_integers_widen(source, target, rng):
    x = rng.integers(jnp.iinfo(source).min, jnp.iinfo(source).max + 1, 1024).astype(source)
    expected = x.astype(np.float32).astype(target)

    def body(x, result):
        result[...] = plgpu.load(x, (), layout=plgpu.Layout.WG_STRIDED((1024,), vec_size=8)).astype(target)

    np.testing.assert_array_equal(np.asarray(kernel(body, expected)(x)).astype(float), expected.astype(float))


def test_scalar_bools_are_bytes():
    x = np.array([True, False, False, True, True])

    def body(x, result):
        for index in range(5):
            result[index] = ~x[4 - index]

    np.testing.assert_array_equal(kernel(body, x)(x), ~x[::-1])


def test_a_memref_whose_elements_are_vectors(rng):
    x = rng.integers(1, 1 << 30, 128, dtype=np.int32)

    def body(context, *references):
        halves = ir.MemRefType.get(x.shape, ir.VectorType.get((2,), ir.IntegerType.get_signless(16)))
        source, target = (mgpu.utils.ptr_as_memref(mgpu.utils.memref_ptr(each), halves) for each in references[:2])
        own = [gpu.thread_id(gpu.Dimension.x)]
        pair = memref.load(source, own)
        memref.store(vector.shuffle(pair, pair, [1, 0]), target, own)

    swapped = x.view(np.int16).reshape(-1, 2)[:, ::-1].ravel().view(np.int32)
    np.testing.assert_array_equal(below_pallas(body, (x,), x), swapped)


def test_reductions_across_lanes_and_warps(rng):
    x = rng.integers(-50, 50, (64, 64)).astype(np.float32)
    expected = x - x.max(1, keepdims=True) + x.sum(0, keepdims=True)

    def body(x, result, tile, barrier):
        fetch(x, tile, barrier)
        x = plgpu.layout_cast(tile[...], plgpu.Layout.WGMMA)
        rows, columns = (lax.broadcast_in_dim(each, x.shape, [axis]) for axis, each in enumerate((x.max(1), x.sum(0))))
        tile[...] = x - rows + columns
        send(tile, result)

    scratch = plgpu.SMEM(x.shape, x.dtype, transforms=tiled(x.dtype)), plgpu.Barrier()
    np.testing.assert_array_equal(kernel(body, x, scratch)(x), expected)


def test_a_transposed_layout(rng):
    x = rng.standard_normal((128, 64)).astype(np.float16)

    def body(x, result, tile, turned, barrier):
        fetch(x, tile, barrier)
        values = plgpu.layout_cast(plgpu.layout_cast(tile[...], plgpu.Layout.WGMMA), plgpu.Layout.WGMMA_TRANSPOSED)
        plgpu.transpose_ref(turned, (1, 0))[...] = values
        send(turned, result)

    scratch = *(plgpu.SMEM(each.shape, x.dtype, transforms=tiled(x.dtype)) for each in (x, x.T)), plgpu.Barrier()
    np.testing.assert_array_equal(kernel(body, x.T, scratch)(x), x.T)


def test_loops_and_branches_on_data(rng):
    starts = rng.integers(2, 200, 6, np.int32)

    def collatz(number):
        return 0 if number == 1 else 1 + collatz(3 * number + 1 if number % 2 else number // 2)

    def body(starts, result):
        def step(state):
            number, steps = state
            return lax.switch(lax.rem(number, 2), [lambda: lax.div(number, 2), lambda: 3 * number + 1]), steps + 1

        def row(index, total):
            total += lax.while_loop(lambda state: state[0] != 1, step, (starts[index], 0))[1]
            result[index] = jnp.broadcast_to(total, (128,))
            return total

        lax.fori_loop(0, 6, row, 0)

    expected = np.repeat(np.cumsum([collatz(each) for each in starts], dtype=np.int32)[:, None], 128, 1)
    np.testing.assert_array_equal(jax.jit(kernel(body, expected))(starts), expected)
