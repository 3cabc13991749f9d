"""The TF32 dot algorithms on GPUs where XLA refuses them, and with ROCSHIM_TF32=always where it computes in fp32.

before:  dot(a, b, precision=TF32_TF32_F32)
after:   dot(round(a), round(b), precision=HIGHEST)

TF32_TF32_F32_X3 is a way to come close to fp32, so it becomes one fp32 product.
"""

from collections.abc import Callable
from types import ModuleType
from typing import Any

from .. import shim
from ..patching import Call, Patch
from . import add_rocm_rule, all_chips_are, has_rocm_rule

DROPPED_BITS, HALF = 0x1FFF, 0x1000
MAGNITUDE, INFINITY, QUIET_BIT = 0x7FFFFFFF, 0x7F800000, 0x400000
CHIPS_WITH_TF32 = ("gfx942", "gfx950")
CHIPS_WHERE_XLA_ACCEPTS = ("gfx908", "gfx90a", "gfx94", "gfx95")


def _shortened(x: Any, truncates: bool) -> Any:
    """To 10 mantissa bits. NVIDIA's hardware rounds for XLA to nearest, with ties away from zero, and truncates for
    Triton. A finite number stays finite, and a NaN a NaN."""
    import numpy as np
    from jax import lax

    word = np.uint32
    bits = lax.bitcast_convert_type(x, word)
    magnitude = bits & word(MAGNITUDE)
    if not truncates:
        bits = lax.select(magnitude < word(INFINITY - HALF), bits + word(HALF), bits)
    bits = lax.select(magnitude > word(INFINITY), bits | word(QUIET_BIT), bits)
    return lax.bitcast_convert_type(bits & ~word(DROPPED_BITS), np.float32)


def _is_preset(precision: Any) -> bool:
    from jax.lax import DotAlgorithmPreset

    return precision in (DotAlgorithmPreset.TF32_TF32_F32, DotAlgorithmPreset.TF32_TF32_F32_X3)


def is_rounded_on_demand(context: Any, precision: Any) -> bool:
    """Whether ROCSHIM_TF32=always takes this product, which would otherwise be accepted and computed in fp32."""
    from jax.lax import Precision

    if shim.setting("ROCSHIM_TF32") != "always":
        return False
    is_high = precision == (Precision.HIGH,) * 2 and all(each.dtype == "float32" for each in context.avals_in[:2])
    return (is_high or _is_preset(precision)) and not all_chips_are(*CHIPS_WITH_TF32)


def emulation(primitive: Any, context: Any, parameters: dict[str, Any], truncates: bool = False) -> Callable[..., Any]:
    """A function of the primitive's operands, of which the first two are multiplied."""
    import numpy as np
    from jax import lax

    is_full = (
        shim.setting("ROCSHIM_TF32") == "fp32" or parameters["precision"] == lax.DotAlgorithmPreset.TF32_TF32_F32_X3
    )
    in_fp32 = {**parameters, "precision": (lax.Precision.HIGHEST,) * 2, "preferred_element_type": np.dtype("float32")}

    def emulate(a: Any, b: Any, *others: Any) -> Any:
        a, b = a.astype("float32"), b.astype("float32")
        if not is_full:
            a, b = _shortened(a, truncates), _shortened(b, truncates)
        return primitive.bind(a, b, *others, **in_fp32).astype(context.avals_out[0].dtype)

    return emulate


def _replace_rule(
    lax: ModuleType, patch: Patch, primitive: Any, rule: Any, takes: Callable[[Any, Any], bool], *reads: str
) -> None:
    def lower(call: Call) -> Any:
        context, *operands = call.args
        if not takes(context, call.keywords.get("precision")):
            return call()
        call.emulates("TF32")
        emulate = emulation(primitive, context, call.keywords)
        return lax.mlir.lower_fun(emulate, multiple_results=False)(context, *operands)

    add_rocm_rule(patch, lax.mlir, primitive, patch.wrapper(rule, lower, reads))


def _takes_dot(context: Any, precision: Any) -> bool:
    if _is_preset(precision) and shim.setting("ROCSHIM_TF32") != "off" and not all_chips_are(*CHIPS_WHERE_XLA_ACCEPTS):
        return True
    return is_rounded_on_demand(context, precision)


def _takes_ragged_dot(context: Any, precision: Any) -> bool:
    """Where a chip has TF32, XLA would make one pass of the three."""
    from jax.lax import DotAlgorithmPreset

    if precision == DotAlgorithmPreset.TF32_TF32_F32_X3 and all_chips_are(*CHIPS_WITH_TF32):
        return shim.setting("ROCSHIM_TF32") != "off"
    return is_rounded_on_demand(context, precision)


def install(lax: ModuleType, patch: Patch) -> None:
    if has_rocm_rule(lax.mlir, lax.dot_general_p):
        raise TypeError("dot_general has a rule for ROCm already")
    patch.expect(lax, "mlir.lower_fun", "Precision.HIGHEST", "DotAlgorithmPreset.TF32_TF32_F32_X3")
    _replace_rule(lax, patch, lax.dot_general_p, lax._dot_general_lower, _takes_dot, "precision")

    # Its rule for GPUs drops the algorithm. Without one it becomes a dot_general.
    if entry := lax.mlir._platform_specific_lowerings["rocm"].get(lax.ragged_dot_general_p):
        _replace_rule(lax, patch, lax.ragged_dot_general_p, getattr(entry, "rule", entry), _takes_ragged_dot)
