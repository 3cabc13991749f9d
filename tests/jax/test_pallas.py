"""Pallas: float atomic min and max, `approx_tanh`, FP8, and what 64-bit mode used to rule out."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.experimental import pallas
from jax.experimental.pallas import triton
from jax.experimental.pallas.ops.gpu.paged_attention import paged_attention

from tests.jax import reference

EXTREMES = {"min": (triton.atomic_min, np.min), "max": (triton.atomic_max, np.max)}


def call(kernel, inputs, outputs, grid=()):
    """The kernel sees `inputs`, then `outputs` twice; they start with the values given."""
    shapes = [jax.ShapeDtypeStruct(output.shape, output.dtype) for output in outputs]
    aliases = {len(inputs) + index: index for index in range(len(outputs))}
    options = {"input_output_aliases": aliases, "compiler_params": triton.CompilerParams()}
    return [np.asarray(x) for x in pallas.pallas_call(kernel, shapes, grid=grid, **options)(*inputs, *outputs)]


def ordered(x):
    """An involution between float bits and integers that have the floats' order, with -0 below +0."""
    bits = x.view(np.int32)
    return bits ^ (bits >> 31 & 0x7FFFFFFF)


def awkward_floats(rng, *shape):
    special = np.array([0.0, -0.0, -0.0, 0.0, np.inf, -np.inf, 1e-40, -1e-40], np.float32)
    return np.where(rng.random(shape) < 0.5, rng.choice(special, shape), rng.standard_normal(shape, np.float32))


@pytest.mark.parametrize("name", EXTREMES)
def test_masked_extreme_of_many_programs(name, rng):
    atomic, reduce = EXTREMES[name]
    start, values = awkward_floats(rng, 256), awkward_floats(rng, 5, 256)
    mask = rng.random(values.shape) < 0.5

    def kernel(values, mask, _, result):
        row = pallas.program_id(0)
        atomic(result, (slice(None),), values[row], mask=mask[row])

    (result,) = call(kernel, [values, mask], [start], len(values))

    candidates = np.vstack([start, np.where(mask, values, start)])
    np.testing.assert_array_equal(ordered(result), reduce(ordered(candidates), 0))


@pytest.mark.parametrize("name", EXTREMES)
def test_extreme_returns_the_old_value(name, rng):
    atomic, reduce = EXTREMES[name]
    start, values = awkward_floats(rng, 2, 128)

    def kernel(values, _, __, result, old):
        old[...] = atomic(result, (slice(None),), values[...])

    result, old = call(kernel, [values], [start, np.zeros_like(start)])

    np.testing.assert_array_equal(ordered(old), ordered(start))
    np.testing.assert_array_equal(ordered(result), reduce(ordered(np.stack([start, values])), 0))


@pytest.mark.parametrize("name", EXTREMES)
def test_scalar_extreme_of_negative_numbers(name, rng):
    atomic, reduce = EXTREMES[name]
    values = -1 - rng.random(40, np.float32)

    def kernel(values, _, result):
        atomic(result, (), values[pallas.program_id(0)])

    assert call(kernel, [values], [np.array(-1.5, np.float32)], len(values)) == [reduce(values)]


@pytest.mark.parametrize("dtype", ["float16", "float32"])
def test_approximate_tanh(dtype, rng):
    values = rng.standard_normal(64).astype(dtype)

    def kernel(values, _, result):
        result[...] = triton.approx_tanh(values[...])

    np.testing.assert_allclose(call(kernel, [values], [np.zeros_like(values)])[0], np.tanh(values), atol=1e-3)


@pytest.mark.parametrize("matches", [False, True])
def test_64_bit_compare_and_swap(matches, x64):
    start, new = np.array(5 << 40 | 7), np.array(-3 << 35)
    expected = start if matches else start + (1 << 33)  # the low halves are equal

    def kernel(expected, new, _, __, word, old):
        old[()] = triton.atomic_cas(word, expected[()], new[()])

    assert call(kernel, [np.array(expected), new], [start, np.array(0)]) == [new if matches else start, start]


def test_64_bit_counter_behind_a_lock(x64):
    def kernel(_, __, lock, counter):
        jax.lax.while_loop(lambda _: triton.atomic_cas(lock, 0, 1) == 1, lambda state: state, 0)
        counter[...] += 1
        triton.atomic_xchg(lock, (), 0)

    assert call(kernel, [], [np.array(0), np.array(2**32 - 3)], 8) == [0, 2**32 + 5]


@pytest.mark.parametrize(("name", "dtype", "axis"), [("argmax", "float64", 0), ("argmin", "int64", 1)])
def test_64_bit_index_of_an_extreme(name, dtype, axis, rng, x64):
    values = (rng.integers(-9, 9, (32, 16)) << 36).astype(dtype)  # with ties, where the first index wins

    def kernel(values, _, indices):
        indices[...] = getattr(jnp, name)(values[...], axis)

    expected = getattr(np, name)(values, axis)
    np.testing.assert_array_equal(call(kernel, [values], [np.full_like(expected, -1)])[0], expected)


def test_paged_attention_in_fp8(rng):
    """JAX's own test, whose skip is lifted, would accept zeros."""
    pages, page, depth, length = 4, 16, 32, 50
    q = (rng.standard_normal((1, 16, depth)) / 4).astype(np.float16)
    k, v = rng.standard_normal((2, 1, pages, page, depth)).astype(jnp.float8_e4m3fn)
    scales = rng.uniform(0.5, 2, (2, 1, pages, page)).astype(np.float16)
    table = rng.permutation(pages).astype(np.int32)

    output = paged_attention(q, k, v, table[None], np.int32([length]), *scales, pages_per_compute_block=2, k_splits=1)

    k, v = (
        (x.astype(float) * s[..., None])[:, table].reshape(1, -1, 1, depth) for x, s in zip((k, v), scales, strict=True)
    )
    expected, *_ = reference.attention(q[None], k, v, q[None], 1, np.arange(pages * page) < length)
    reference.assert_close(output, expected[0], 5e-3)
