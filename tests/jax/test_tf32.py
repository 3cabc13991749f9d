"""The TF32 dot algorithms, against an NVIDIA H100's results."""

import jax
import numpy as np
import pytest
from jax.experimental import pallas as pl
from jax.experimental.pallas import triton
from rocshim_companion import shim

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


@pytest.mark.parametrize(
    ("algorithm", "tolerance"), [(PRESETS.TF32_TF32_F32, 1e-3), (PRESETS.TF32_TF32_F32_X3, 1e-6)], ids=str
)
def test_the_largest_floats_stay_finite(algorithm, tolerance, rng):
    a = np.finfo(np.float32).max * rng.choice(np.float32([-1, 1, 0.99999]), (16, 16))
    np.testing.assert_allclose(dot(a, np.eye(16, dtype=np.float32) / 2, algorithm), a / 2, rtol=tolerance)


def in_pallas(a, b, precision):
    def kernel(left, right, out):
        out[...] = jax.lax.dot(left[...], right[...], precision=precision)

    return pl.pallas_call(kernel, jax.ShapeDtypeStruct(a.shape, a.dtype), compiler_params=triton.CompilerParams())(a, b)


def ragged(a, b, precision):
    return jax.jit(lambda a, b: jax.lax.ragged_dot(a, b[None], np.int32([64]), precision=precision))(a, b)


@pytest.mark.parametrize(
    ("multiply", "precision", "rounded"),
    [
        (in_pallas, PRESETS.TF32_TF32_F32, h100.TRITON_PRODUCT),
        (ragged, PRESETS.TF32_TF32_F32, h100.JAX_PRODUCT),
        (dot, jax.lax.Precision.HIGH, h100.JAX_PRODUCT),
    ],
    ids=["Pallas", "ragged_dot", "HIGH"],
)
@pytest.mark.parametrize("mode", ["on", "always"])
def test_an_accepted_request_is_rounded_only_on_demand(mode, multiply, precision, rounded, monkeypatch):
    if jax.devices()[0].compute_capability.startswith(("gfx942", "gfx950")):
        pytest.skip("the chip has TF32")
    setting = shim.setting
    monkeypatch.setattr(shim, "setting", lambda name: mode if name == "ROCSHIM_TF32" else setting(name))
    jax.clear_caches()
    product = multiply(h100.A, h100.B, precision)
    assert h100.distance(product, rounded if mode == "always" else h100.EXACT_PRODUCT) < 1e-6


@pytest.mark.parametrize("multiply", [in_pallas, ragged])
def test_three_passes_are_served_everywhere(multiply):
    assert h100.distance(multiply(h100.A, h100.B, PRESETS.TF32_TF32_F32_X3), h100.EXACT_PRODUCT) < 2e-6
