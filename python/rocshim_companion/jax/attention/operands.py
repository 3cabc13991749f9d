"""The operands of attention, by name. Each is a stack of matrices: [vmapped axes..., batch, head, row, column].

    query, output, d_output   queries x depth
    key, value                keys x depth
    bias, mask                queries or 1 x keys or 1; either may be absent
    peak, total, delta        queries x 1: the largest score, the sum of exp(score - peak), and output . d_output
    limits                    1 x 4: the unpadded numbers of queries and keys, and how far behind and ahead a query sees

`query` has the whole stack. An axis of another operand's stack may be shorter by any factor, and each of its matrices
then serves that many neighbours. Grouped heads, a broadcast bias and an argument that is not vmapped are all this.

Padding follows the reference in cuDNN's tests: it is never read, and a query that sees no key gives zeros.
"""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

Arrays = dict[str, Any]

# The score where `mask` is false. It is finite in JAX, for cuDNN too, so a row that is all false gives no zeros.
MASKED = np.float32(-0.7 * np.finfo(np.float32).max)
KERNEL_TYPES = (jnp.float16, jnp.bfloat16, jnp.float32)


def _in_kernel_type(array: Any) -> Any:
    """JAX's own attention has its softmax in fp32 too, whatever the type."""
    return array if array.dtype in KERNEL_TYPES else array.astype(jnp.float32)


def _check_broadcast(name: str, array: Any, shape: tuple[int, ...]) -> None:
    if any(size not in (1, whole) for size, whole in zip(array.shape, shape, strict=True)):
        raise ValueError(f"attention's {name} of shape {array.shape} does not broadcast to {shape}")


def _limits(queries: Any, keys: Any, q_lengths: Any, kv_lengths: Any, window: Any, is_causal: bool) -> Any:
    """No limit is beyond the arrays, so a kernel can trust them, and their sums do not overflow."""
    limits = (
        queries if q_lengths is None else jnp.clip(q_lengths, 0, queries),
        keys if kv_lengths is None else jnp.clip(kv_lengths, 0, keys),
        queries if window is None else jnp.clip(window - 1, -1, queries),
        0 if is_causal or window is not None else keys,
    )
    columns = jnp.broadcast_arrays(*(jnp.asarray(limit, jnp.int32).reshape(-1) for limit in limits))
    return jnp.stack(columns, -1)[:, None, None]


def gather(
    query: Any,
    key: Any,
    value: Any,
    bias: Any,
    mask: Any,
    q_lengths: Any,
    kv_lengths: Any,
    scale: Any,
    window: Any,
    is_causal: bool,
) -> tuple[Arrays, float]:
    """From cuDNN's arguments, in which tokens come before heads. Also returns the scale that is left to apply."""
    (batch, queries, heads, _), keys = query.shape, key.shape[1]
    if window is not None and not isinstance(window, jax.core.Tracer) and window < 1:
        raise ValueError(f"attention's left window must be 0 or more, but is {window - 1}")
    arrays = {
        name: _in_kernel_type(array).swapaxes(1, 2)
        for name, array in (("query", query), ("key", key), ("value", value))
    }
    limits = _limits(queries, keys, q_lengths, kv_lengths, window, is_causal)
    if isinstance(scale, jax.core.Tracer) or np.ndim(scale):
        arrays = {name: array.astype(jnp.float32) for name, array in arrays.items()}
        factors = jnp.array(scale, jnp.float32, ndmin=4)
        _check_broadcast("scale", factors, (batch, heads, queries, 1))
        is_unpadded = lax.broadcasted_iota(jnp.int32, (1, 1, queries, 1), 2) < limits[..., :1]
        arrays["query"], scale = jnp.where(is_unpadded, arrays["query"], 0) * factors, 1
    for name, array in (("bias", bias), ("mask", mask)):
        if array is not None:
            _check_broadcast(name, array, (batch, heads, queries, keys))
            arrays[name] = array if name == "mask" else _in_kernel_type(array)
    return arrays | {"limits": limits}, float(scale)


def is_visible(query: Any, key: Any, limits: Any) -> Any:
    """Of token numbers."""
    queries, keys, behind, ahead = limits
    return (query < queries) & (key < keys) & (key >= query - behind) & (key <= query + ahead)
