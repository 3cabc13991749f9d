"""`jax.nn.dot_product_attention(implementation="cudnn")`."""

import inspect

import jax
import numpy as np
import pytest

from tests.jax import reference

BATCH, QUERIES, KEYS, HEADS, DEPTH = 2, 32, 48, 4, 16
TOLERANCE = {"float16": 5e-3, "bfloat16": 3e-2}
HAS_RESIDUAL = "return_residual" in inspect.signature(jax.nn.dot_product_attention).parameters


@pytest.mark.parametrize(
    ("dtype", "key_heads", "features"),
    [
        ("float16", 4, ""),
        ("bfloat16", 2, "causal bias"),
        ("float16", 1, "padding mask"),
        ("float16", 4, "causal window"),
    ],
)
def test_output_and_gradients(dtype, key_heads, features, rng):
    def normal(*shape):
        return rng.standard_normal(shape).astype(jax.numpy.dtype(dtype))

    q, output_gradient = normal(2, BATCH, QUERIES, HEADS, DEPTH)
    k, v = normal(2, BATCH, KEYS, key_heads, DEPTH)
    bias = normal(1, HEADS, QUERIES, KEYS) if "bias" in features else None
    query, key = np.arange(QUERIES)[:, None], np.arange(KEYS)
    options, allowed = {"return_residual": True} if HAS_RESIDUAL else {}, np.ones((BATCH, 1, QUERIES, KEYS), bool)
    if "causal" in features:
        options["is_causal"] = True
        allowed &= key <= query
    if "window" in features:
        options["local_window_size"] = (5, 0)
        allowed &= key >= query - 5
    if "mask" in features:
        options["mask"] = (rng.random((1, 1, QUERIES, KEYS)) < 0.7) | (key == 0)
        allowed &= options["mask"]
    if "padding" in features:
        lengths = np.array([[20, 32], [48, 7]], np.int32)
        options["query_seq_lengths"], options["key_value_seq_lengths"] = lengths
        allowed &= (query < lengths[0].reshape(-1, 1, 1, 1)) & (key < lengths[1].reshape(-1, 1, 1, 1))

    def attend(*inputs):
        result = jax.nn.dot_product_attention(*inputs, implementation="cudnn", **options)
        return result if HAS_RESIDUAL else (result, None)

    @jax.jit
    def on_gpu(output_gradient, *inputs):
        output, pull_back, log_sums = jax.vjp(attend, *inputs, has_aux=True)
        return output, log_sums, pull_back(output_gradient)

    output, log_sums, gradients = on_gpu(output_gradient, q, k, v, bias)

    expected, expected_log_sums, wanted = reference.attention(q, k, v, output_gradient, DEPTH**-0.5, allowed, bias)
    pairs = [(output, expected), *zip(gradients[:3], wanted[:3], strict=True)]
    if bias is not None:
        pairs.append((gradients[3], wanted[3].sum(0, keepdims=True)))
    if HAS_RESIDUAL:
        sees_a_key = allowed.any(-1)[:, 0]
        pairs.append((np.asarray(log_sums)[sees_a_key], expected_log_sums[sees_a_key]))
    for actual, answer in pairs:
        reference.assert_close(actual, answer, TOLERANCE[dtype])
