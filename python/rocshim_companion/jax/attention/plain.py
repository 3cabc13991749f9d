"""Attention on the whole matrix of scores, with the kernels' results. JAX can differentiate and lower it anywhere."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import lax

from .operands import MASKED, Arrays, is_visible


def _repeated(array: Any, stack: tuple[int, ...]) -> Any:
    for axis, whole in enumerate(stack):
        if array.shape[axis] not in (1, whole):
            array = jnp.repeat(array, whole // array.shape[axis], axis)
    return array.astype(jnp.float32)


def forward(arrays: Arrays, scale: float) -> list[Any]:
    """The output, `peak` and `total`."""
    stack = arrays["query"].shape[:-2]
    limits = jnp.split(arrays["limits"], 4, -1)

    def tokens(name: str) -> Any:
        return lax.broadcasted_iota(jnp.int32, (1,) * len(stack) + (arrays[name].shape[-2], 1), len(stack))

    def unpadded(name: str, length: Any) -> Any:
        return jnp.where(tokens(name) < length, _repeated(arrays[name], stack), 0)

    scores = jnp.matmul(unpadded("query", limits[0]), unpadded("key", limits[1]).mT) * scale
    if "bias" in arrays:
        scores += arrays["bias"].astype(jnp.float32)
    if "mask" in arrays:
        scores = jnp.where(arrays["mask"], scores, MASKED)
    scores = jnp.where(is_visible(tokens("query"), tokens("key").mT, limits), scores, -jnp.inf)
    peak = lax.stop_gradient(scores).max(-1, keepdims=True, initial=-jnp.inf)
    peak = jnp.where(peak == -jnp.inf, 0, peak)
    weights = jnp.exp(scores - peak)
    total = weights.sum(-1, keepdims=True)
    output = jnp.matmul(weights / jnp.where(total == 0, 1, total), unpadded("value", limits[1]))
    return [output.astype(arrays["query"].dtype), peak, total]


def tangent(arrays: Arrays, scale: float) -> list[Any]:
    """The output's, where `t_NAME` is the tangent of NAME."""
    tangents = {name.removeprefix("t_"): array for name, array in arrays.items() if name.startswith("t_")}
    varied = {name: arrays[name] for name in tangents}
    return [jax.jvp(lambda some: forward(arrays | some, scale)[0], (varied,), (tangents,))[1]]


def gradients(arrays: Arrays, scale: float, names: tuple[str, ...]) -> list[Any]:
    _, pull_back = jax.vjp(lambda some: forward(arrays | some, scale)[0], {name: arrays[name] for name in names})
    (by_name,) = pull_back(arrays["d_output"])
    return [by_name[name] for name in names]
