"""Attention and its gradients in NumPy, in double precision. Arrays are [batch, token, head, depth]."""

import numpy as np


def attention(q, k, v, output_gradient, scale, allowed, bias=None):
    """Returns the output, the log of each softmax's sum, and the gradients of q, k, v and the scores.

    `allowed` and `bias` broadcast to [batch, head, query, key]. A query that may see no key gives zeros.
    """
    group = q.shape[2] // k.shape[2]
    q, k, v, output_gradient = (np.asarray(x, float) for x in (q, k, v, output_gradient))
    k, v = k.repeat(group, 2), v.repeat(group, 2)
    scores = np.einsum("btnh,bsnh->bnts", q, k, optimize=True) * scale + (0 if bias is None else bias.astype(float))
    weights = np.exp(scores) * allowed
    sums = np.maximum(weights.sum(-1, keepdims=True), 1e-300)
    weights /= sums
    weight_gradient = np.einsum("btnh,bsnh->bnts", output_gradient, v, optimize=True)
    score_gradient = weights * (weight_gradient - (weights * weight_gradient).sum(-1, keepdims=True))

    def per_key(left, right):
        each_head = np.einsum("bnts,btnh->bsnh", left, right, optimize=True)
        return each_head.reshape(*k.shape[:2], -1, group, k.shape[3]).sum(3)

    gradients = (
        np.einsum("bnts,bsnh->btnh", score_gradient, k, optimize=True) * scale,
        per_key(score_gradient, q) * scale,
        per_key(weights, output_gradient),
        score_gradient,
    )
    return np.einsum("bnts,bsnh->btnh", weights, v, optimize=True), np.log(sums[..., 0]).transpose(0, 2, 1), gradients


def assert_close(actual, expected, tolerance):
    """Within `tolerance` of the largest expected magnitude."""
    np.testing.assert_allclose(np.asarray(actual).astype(float), expected, 0, tolerance * np.abs(expected).max())
