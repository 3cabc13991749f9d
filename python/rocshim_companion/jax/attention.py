"""`jax.nn.dot_product_attention(implementation="cudnn")` on ROCm, which has no cuDNN.

The call that would reach cuDNN goes to JAX's own attention in XLA, which has the same masks, heads and gradients.
It holds the whole matrix of scores, where cuDNN holds a tile.
"""

import functools
from types import ModuleType
from typing import Any

from .. import shim


def _runs_on_rocm() -> bool:
    from jax._src import xla_bridge

    return "rocm" in xla_bridge.get_backend().platform_version.lower()


def install(functions: ModuleType) -> None:
    cudnn, in_xla = functions.cudnn_dot_product_attention, functions._dot_product_attention_xla
    causal_types = (functions.MaskType.CAUSAL, functions.MaskType.PADDING_CAUSAL)

    @functools.wraps(cudnn)
    def attention(*operands: Any, **options: Any) -> Any:
        if not _runs_on_rocm():
            return cudnn(*operands, **options)
        shim.companion_counts["cuDNN attention"] += 1
        *tensors, query_lengths, key_lengths = operands
        window = options["sliding_window_length"]
        residual = {"return_residual": True} if options.get("return_residual") else {}
        result = in_xla(
            *tensors,
            is_causal=options["mask_type"] in causal_types,
            scale=options["scale"],
            q_seqlen=query_lengths,
            kv_seqlen=key_lengths,
            local_window_size=None if window is None else (window - 1, 0),
            **residual,
        )
        # cuDNN's residual has heads before tokens.
        return (result[0], result[1].transpose(0, 2, 1)) if residual else result

    functions.cudnn_dot_product_attention = attention  # type: ignore[attr-defined]
