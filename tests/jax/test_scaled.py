"""Block-scaled matrix products."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from tests.jax.reference import assert_close

BLOCK = 32
E4M3, E5M2, E2M1, E8M0 = jnp.float8_e4m3fn, jnp.float8_e5m2, jnp.float4_e2m1fn, jnp.float8_e8m0fnu
# The types of both operands and of their scales, the size of a block, and the number of blocks.
FORMATS = {
    "mxfp8": (E4M3, E5M2, E8M0, BLOCK, 3),
    "one block": (E4M3, E4M3, E8M0, BLOCK, 1),
    "short blocks": (E4M3, E4M3, E8M0, 16, 4),
    "long blocks": (E4M3, E4M3, E8M0, 64, 2),
    "fp8 scales": (E4M3, E4M3, E4M3, BLOCK, 2),
    "mxfp4": (E2M1, E2M1, E8M0, BLOCK, 2),
    "mxfp8 by mxfp4": (E4M3, E2M1, E8M0, BLOCK, 2),
    "nvfp4": (E2M1, E2M1, E4M3, 16, 4),
}


def operands(rng, name):
    """Both operands, both arrays of scales, and their product."""
    *types, scale_type, block, blocks = FORMATS[name]
    values = [
        (3 * rng.standard_normal((2, rows, blocks * block))).astype(dtype)
        for rows, dtype in zip((48, 32), types, strict=True)
    ]
    scales = [np.exp2(rng.uniform(-3, 3, (2, rows, blocks))).astype(scale_type) for rows in (48, 32)]
    a, b = (x.astype(float) * scale.astype(float).repeat(block, 2) for x, scale in zip(values, scales, strict=True))
    return *values, *scales, a @ b.transpose(0, 2, 1)


@pytest.mark.parametrize(("dtype", "tolerance"), [("float32", 1e-5), ("bfloat16", 5e-3)])
def test_scaled_matmul(dtype, tolerance, rng):
    *arguments, expected = operands(rng, "mxfp8")
    product = jax.nn.scaled_matmul(*arguments, preferred_element_type=dtype)
    assert product.dtype == dtype
    assert_close(product, expected, tolerance)


@pytest.mark.parametrize("name", FORMATS)
def test_each_format_in_both_layouts(name, rng):
    a, b, *scales, expected = operands(rng, name)

    @jax.jit
    def on_gpu(a, b, a_transposed, b_transposed, *scales):
        return jax.nn.scaled_matmul(a, b, *scales), jax.nn.scaled_matmul(a_transposed.mT, b_transposed.mT, *scales)

    for product in on_gpu(a, b, a.mT.copy(), b.mT.copy(), *scales):
        assert_close(product, expected, 1e-5)


@pytest.mark.parametrize(("mode", "dtype"), [("mxfp8", E4M3), ("nvfp4", E2M1)])
def test_operands_are_rounded_even_if_they_are_widened_again(mode, dtype, rng):
    """Each block holds the type's largest number, so its scale is 1."""
    largest = float(jnp.finfo(dtype).max)
    a, b = rng.uniform(-largest, largest, (2, 1, 32, 2 * BLOCK)).astype(np.float32)
    a[..., ::16] = b[..., ::16] = largest
    configs = [jax.nn.get_scaled_dot_general_config(mode, np.ones(1, np.float32))] * 3

    product = jax.jit(lambda *ab: jax.nn.scaled_dot_general(*ab, (([2], [2]), ([0], [0])), configs=configs))(a, b)

    assert_close(product, a.astype(dtype).astype(float) @ b.astype(dtype).astype(float).mT, 1e-5)


def test_a_narrow_result_is_rounded_even_if_it_is_widened_again(rng):
    a, b = rng.integers(-15, 16, (2, 1, 32, 2 * BLOCK)).astype(E4M3)
    ones = np.ones((1, 32, 2), E8M0)

    @jax.jit
    def on_gpu(*operands):
        return jax.nn.scaled_matmul(*operands, preferred_element_type="bfloat16").astype("float32")

    exact = a.astype(np.float32) @ b.astype(np.float32).transpose(0, 2, 1)
    np.testing.assert_array_equal(on_gpu(a, b, ones, ones), exact.astype(jnp.bfloat16).astype(np.float32))


def test_scaled_dot_general_and_its_gradients(rng):
    """Small integers survive quantisation, so the answers are exact."""
    a, b, output_gradient = (
        rng.integers(-7, 8, shape).astype(np.float32) for shape in ((2, 32, 64), (2, 64, 96), (2, 32, 96))
    )
    configs = [jax.nn.get_scaled_dot_general_config("mxfp8")] * 3

    @jax.jit
    def on_gpu(a, b, output_gradient):
        dimensions = (([2], [1]), ([0], [0]))
        product, pull_back = jax.vjp(lambda *ab: jax.nn.scaled_dot_general(*ab, dimensions, configs=configs), a, b)
        return product, *pull_back(output_gradient)

    expected = a @ b, output_gradient @ b.transpose(0, 2, 1), a.transpose(0, 2, 1) @ output_gradient
    for actual, wanted in zip(on_gpu(a, b, output_gradient), expected, strict=True):
        np.testing.assert_array_equal(actual, wanted)
