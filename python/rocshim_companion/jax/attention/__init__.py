"""`jax.nn.dot_product_attention(implementation="cudnn")` on ROCm, which has no cuDNN.

The call that would reach cuDNN goes to fused kernels, which hold one tile of the scores at a time.

    operands   the call's arguments in the form that the others take
    primitive  what JAX's transformations and the partitioner do with it
    kernels    the kernels, in Pallas
    plain      the same functions on the whole matrix of scores, for what the kernels do not serve
    harness    a patch of its own, for JAX's tests
"""

from types import ModuleType
from typing import Any

from ... import patching
from ...patching import Call, Patch

ARGUMENTS = ("query", "key", "value", "bias", "mask", "q_seqlen", "kv_seqlen", "scale", "sliding_window_length")


def _runs_on_rocm() -> bool:
    from jax._src import xla_bridge

    return "rocm" in xla_bridge.get_backend().platform_version.lower()


def install(functions: ModuleType, patch: Patch) -> None:
    causal_types = (functions.MaskType.CAUSAL, functions.MaskType.PADDING_CAUSAL)

    @patch.wrap(functions, "cudnn_dot_product_attention", reads=[*ARGUMENTS, "mask_type"])
    def attention(call: Call) -> Any:
        unserved = call.bound.arguments.keys() - {*ARGUMENTS, "mask_type", "return_residual"}
        if unserved or not _runs_on_rocm():
            return call()
        from .primitive import attend  # not before: `install` runs while JAX is half imported

        call.emulates("cuDNN attention")
        output, residual = attend(*(call[name] for name in ARGUMENTS), call["mask_type"] in causal_types)
        return (output, residual) if call.keywords.get("return_residual") else output

    # JAX 0.7 guards a limit of cuDNN's on the bias's gradient. Under shard_map the guard makes that gradient wrong.
    if patching.version("jax") < (0, 8):

        @patch.wrap(functions, "check_valid_bias_batch", reads=["x"])
        def guard(call: Call) -> Any:
            return call["x"] if _runs_on_rocm() else call()
