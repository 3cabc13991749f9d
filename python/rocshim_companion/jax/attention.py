"""`jax.nn.dot_product_attention(implementation="cudnn")` on ROCm, which has no cuDNN.

The call that would reach cuDNN goes to JAX's own attention in XLA, which has the same masks, heads and gradients.
It holds the whole matrix of scores, where cuDNN holds a tile.
"""

import inspect
from types import ModuleType
from typing import Any

from ..patching import Call, Patch

TENSORS = ("query", "key", "value", "bias", "mask")
OPTIONS = ("q_seqlen", "kv_seqlen", "scale", "mask_type", "sliding_window_length")
XLA_OPTIONS = ("is_causal", "scale", "q_seqlen", "kv_seqlen", "local_window_size")


def _runs_on_rocm() -> bool:
    from jax._src import xla_bridge

    return "rocm" in xla_bridge.get_backend().platform_version.lower()


def install(functions: ModuleType, patch: Patch) -> None:
    in_xla = functions._dot_product_attention_xla
    causal_types = (functions.MaskType.CAUSAL, functions.MaskType.PADDING_CAUSAL)
    inspect.signature(in_xla).bind(*TENSORS, **dict.fromkeys(XLA_OPTIONS))

    @patch.wrap(functions, "cudnn_dot_product_attention", reads=[*TENSORS, *OPTIONS])
    def attention(call: Call) -> Any:
        unserved = call.bound.arguments.keys() - {*TENSORS, *OPTIONS, "return_residual"}
        if unserved or not _runs_on_rocm():
            return call()
        call.emulates("cuDNN attention")
        window = call["sliding_window_length"]
        residual = {"return_residual": True} if call.keywords.get("return_residual") else {}
        result = in_xla(
            *(call[name] for name in TENSORS),
            is_causal=call["mask_type"] in causal_types,
            scale=call["scale"],
            q_seqlen=call["q_seqlen"],
            kv_seqlen=call["kv_seqlen"],
            local_window_size=None if window is None else (window - 1, 0),
            **residual,
        )
        # cuDNN's residual has heads before tokens.
        return (result[0], result[1].transpose(0, 2, 1)) if residual else result
