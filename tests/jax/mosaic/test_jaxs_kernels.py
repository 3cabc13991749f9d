"""The Mosaic kernels that come with JAX."""

import inspect

import jax
import numpy as np
import pytest
from jax.experimental.pallas.ops.gpu import attention_mgpu, hopper_matmul_mgpu, ragged_dot_mgpu

from tests.jax.mosaic.single import needs_matrix_cores

pytestmark = needs_matrix_cores


def test_hopper_matmul(rng):
    a, b = rng.integers(-3, 4, (256, 256)), rng.integers(-2, 3, (256, 256))
    config = hopper_matmul_mgpu.TuningConfig(tile_m=128, tile_n=64, tile_k=64, max_concurrent_steps=3)
    addend = {"c": None} if "c" in inspect.signature(hopper_matmul_mgpu.matmul).parameters else {}
    result = hopper_matmul_mgpu.matmul(a.astype(np.float16), b.astype(np.float16), config=config, **addend)
    np.testing.assert_array_equal(result, a @ b)


@pytest.mark.parametrize("transposed", [False, True])
def test_ragged_dot(transposed, rng):
    sizes = np.array([37, 0, 100, 55], np.int32)
    a, b = rng.integers(-3, 4, (192, 128)), rng.integers(-2, 3, (4, 128, 128))
    stored = b.transpose(0, 2, 1) if transposed else b
    blocks = {"block_m": 64, "block_n": 64, "block_k": 64, "max_concurrent_steps": 2, "grid_block_n": 1}
    result = ragged_dot_mgpu.ragged_dot(
        a.astype(np.float16), stored.astype(np.float16), group_sizes=sizes, transpose_rhs=transposed, **blocks
    )
    np.testing.assert_array_equal(result, np.einsum("mk,mkn->mn", a, b[np.repeat(range(4), sizes)]))


def weights_of(q, k, causal):
    scores = np.einsum("bqhd,bkhd->bhqk", q, k)
    if causal:
        scores = np.where(np.tri(*scores.shape[-2:], dtype=bool), scores, -np.inf)
    weights = np.exp(scores - scores.max(-1, keepdims=True))
    return weights / weights.sum(-1, keepdims=True)


def tensors(rng, count):
    return list((rng.standard_normal((count, 1, 256, 2, 64)) / 2).astype(np.float16).astype(np.float64))


@pytest.mark.parametrize("causal", [False, True])
def test_attention(causal, rng):
    q, k, v = tensors(rng, 3)
    config = attention_mgpu.TuningConfig(block_q=64, block_kv=64, max_concurrent_steps=2, causal=causal)
    result = attention_mgpu.attention(*(each.astype(np.float16) for each in (q, k, v)), config)
    np.testing.assert_allclose(result, np.einsum("bhqk,bkhd->bqhd", weights_of(q, k, causal), v), atol=2e-3)


def test_attentions_gradients(rng):
    q, k, v, upstream = tensors(rng, 4)
    blocks = dict.fromkeys(["block_q", "block_kv", "block_q_dkv", "block_kv_dkv", "block_q_dq", "block_kv_dq"], 64)
    config = attention_mgpu.TuningConfig(max_concurrent_steps=2, **blocks)
    _, backward = jax.vjp(
        lambda *each: attention_mgpu.attention(*each, config), *(each.astype(np.float16) for each in (q, k, v))
    )
    weights, of_weights = weights_of(q, k, False), np.einsum("bqhd,bkhd->bhqk", upstream, v)
    of_scores = weights * (of_weights - (weights * of_weights).sum(-1, keepdims=True))
    expected = (
        np.einsum("bhqk,bkhd->bqhd", of_scores, k),
        np.einsum("bhqk,bqhd->bkhd", of_scores, q),
        np.einsum("bhqk,bqhd->bkhd", weights, upstream),
    )
    for gradient, reference in zip(backward(upstream.astype(np.float16)), expected, strict=True):
        np.testing.assert_allclose(gradient, reference, atol=5e-3)
