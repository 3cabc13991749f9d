"""Block-scaled matrix products."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from tests.jax.reference import assert_close

BLOCK = 32


@pytest.mark.parametrize(("dtype", "tolerance"), [("float32", 1e-5), ("bfloat16", 5e-3)])
def test_scaled_matmul(dtype, tolerance, rng):
    values = [(8 * rng.standard_normal((2, rows, 3 * BLOCK))).astype(jnp.float8_e4m3fn) for rows in (48, 32)]
    scales = [np.exp2(rng.integers(-3, 4, (2, rows, 3))).astype(jnp.float8_e8m0fnu) for rows in (48, 32)]

    product = jax.nn.scaled_matmul(*values, *scales, preferred_element_type=dtype)

    a, b = (x.astype(float) * scale.astype(float).repeat(BLOCK, 2) for x, scale in zip(values, scales, strict=True))
    assert product.dtype == dtype
    assert_close(product, a @ b.transpose(0, 2, 1), tolerance)


def test_a_narrow_result_is_rounded_even_if_it_is_widened_again(rng):
    a, b = rng.integers(-15, 16, (2, 1, 32, 2 * BLOCK)).astype(jnp.float8_e4m3fn)
    ones = np.ones((1, 32, 2), jnp.float8_e8m0fnu)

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
