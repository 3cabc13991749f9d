"""The TF32 dot algorithms, against an NVIDIA H100's results."""

import jax
import numpy as np
import pytest

from tests.support import h100

PRESETS = jax.lax.DotAlgorithmPreset


def dot(a, b, algorithm):
    return np.asarray(jax.jit(lambda a, b: jax.numpy.matmul(a, b, precision=algorithm))(a, b))


def test_tf32():
    product = dot(h100.A, h100.B, PRESETS.TF32_TF32_F32)
    if jax.devices()[0].compute_capability.startswith("gfx9"):
        # XLA accepts the request there, and chooses between fp32 and the chip's instruction, which may truncate.
        answers = (h100.JAX_PRODUCT, h100.TRITON_PRODUCT, h100.EXACT_PRODUCT)
        assert min(h100.distance(product, answer) for answer in answers) < 1e-6
    else:
        assert h100.distance(product, h100.JAX_PRODUCT) < 1e-6


def test_three_passes_come_close_to_fp32():
    assert h100.distance(dot(-h100.A, h100.B, PRESETS.TF32_TF32_F32_X3), -h100.EXACT_PRODUCT) < 2e-6


@pytest.mark.parametrize("algorithm", [PRESETS.TF32_TF32_F32, PRESETS.TF32_TF32_F32_X3], ids=str)
def test_infinities_and_nans_survive(algorithm, rng):
    a, b = rng.integers(1, 9, (2, 3, 16, 16)).astype(np.float32)
    a[0, 1, 2], a[1, 3, 4], b[2, 5, 6] = np.inf, -np.inf, np.nan
    np.testing.assert_array_equal(dot(a, b, algorithm), a @ b)
