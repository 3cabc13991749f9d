"""Pallas's flash attention in the eight shapes that overflow 64 KB of LDS on some JAX and GPU, with gradients."""

import jax
import numpy as np
import pytest
from jax.experimental.pallas.ops.gpu import attention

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
}


@pytest.mark.parametrize("case", CASES)
def test_output_and_gradients(case, rng):
    shape, forward, backward, causal, has_segments = CASES[case]
    batch, tokens, _, depth = shape
    q, k, v, output_gradient = rng.standard_normal((4, *shape)).astype(np.float16)
    segments = (np.arange(tokens) >= rng.integers(1, tokens, (batch, 1))).astype(np.int32) if has_segments else None
    options = {"sm_scale": depth**-0.5, "causal": causal, "block_sizes": attention.BlockSizes(*forward, *backward)}

    @jax.jit
    def on_gpu(q, k, v, segments, output_gradient):
        output, pull_back = jax.vjp(lambda *qkv: attention.mha(*qkv, segments, **options), q, k, v)
        return output, pull_back(output_gradient)

    output, gradients = on_gpu(q, k, v, segments, output_gradient)

    allowed = np.tri(tokens, dtype=bool) if causal else True
    if has_segments:
        allowed = allowed & (segments[:, None, :, None] == segments[:, None, None, :])
    expected, _, expected_gradients = reference.attention(q, k, v, output_gradient, depth**-0.5, allowed)
    for actual, wanted in zip((output, *gradients), (expected, *expected_gradients[:3]), strict=True):
        reference.assert_close(actual, wanted, 5e-3)
