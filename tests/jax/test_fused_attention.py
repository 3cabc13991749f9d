"""Pallas's flash attention with gradients: the eight shapes of JAX's tests that overflow 64 KB of LDS on some JAX and
GPU, and one that overflows every chip."""

import jax
import numpy as np
import pytest
from jax.experimental.pallas.ops.gpu import attention
from rocshim_companion import shim

from tests.jax import reference

SMALL_BACKWARD = (32, 32, 32, 32)
CASES = {  # (batch, tokens, heads, depth), forward blocks, backward blocks, causal, segments
    "fwd0": ((1, 384, 2, 72), (128, 128), SMALL_BACKWARD, False, True),
    "fwd1": ((1, 384, 8, 72), (128, 128), SMALL_BACKWARD, False, False),
    "fwd4": ((2, 384, 2, 128), (64, 128), SMALL_BACKWARD, True, False),
    "fwd7": ((1, 384, 1, 72), (64, 128), SMALL_BACKWARD, False, True),
    "bwd1": ((1, 384, 1, 128), (64, 64), (64, 64, 64, 64), True, False),
    "bwd4": ((1, 128, 1, 128), (64, 64), (64, 64, 64, 64), True, True),
    "bwd7": ((1, 384, 1, 72), (128, 128), (32, 32, 32, 128), False, True),
    "bwd8": ((2, 384, 2, 72), (64, 128), (64, 32, 32, 64), False, False),
    "oversized": ((1, 512, 1, 128), (32, 128), SMALL_BACKWARD, False, False),
}


def cases_that_overflow():
    """Those that XLA is known to refuse without the shim, with RESOURCE_EXHAUSTED."""
    chip = jax.devices()[0].compute_capability
    if jax.__version_info__ < (0, 8) and chip.startswith(("gfx942", "gfx11", "gfx12")):
        return set(CASES)
    if chip.startswith("gfx942"):
        return set(CASES) - {"bwd1", "bwd4"}
    if jax.__version_info__ >= (0, 10) and chip.startswith(("gfx11", "gfx12")):
        return {"fwd4", "fwd7", "bwd8", "oversized"}
    return {"oversized"}


@pytest.mark.parametrize("case", CASES)
def test_output_and_gradients(case, rng):
    shape, forward, backward, causal, has_segments = CASES[case]
    batch, tokens, _, depth = shape
    q, k, v, output_gradient = rng.standard_normal((4, *shape)).astype(np.float16)
    segments = (np.arange(tokens) >= rng.integers(1, tokens, (batch, 1))).astype(np.int32) if has_segments else None
    options = {"sm_scale": depth**-0.5, "causal": causal, "block_sizes": attention.BlockSizes(*forward, *backward)}
    if case == "oversized":  # each stage of the pipeline holds more keys and values
        options["num_stages"] = 3
        if shim.real_lds(0) > 65536:
            options.update(num_stages=7, block_sizes=attention.BlockSizes(32, 64, *backward))

    @jax.jit
    def on_gpu(q, k, v, segments, output_gradient):
        output, pull_back = jax.vjp(lambda *qkv: attention.mha(*qkv, segments, **options), q, k, v)
        return output, pull_back(output_gradient)

    spills = shim.counter("spilled_launches")
    output, gradients = on_gpu(q, k, v, segments, output_gradient)

    allowed = np.tri(tokens, dtype=bool) if causal else True
    if has_segments:
        allowed = allowed & (segments[:, None, :, None] == segments[:, None, None, :])
    expected, _, expected_gradients = reference.attention(q, k, v, output_gradient, depth**-0.5, allowed)
    for actual, wanted in zip((output, *gradients), (expected, *expected_gradients[:3]), strict=True):
        reference.assert_close(actual, wanted, 5e-3)
    if case in cases_that_overflow():
        assert shim.counter("spilled_launches") > spills
