"""The TF32 dot algorithms on GPUs where XLA refuses them.

before:  dot(a, b, precision=TF32_TF32_F32)
after:   dot(round(a), round(b), precision=HIGHEST)

TF32_TF32_F32_X3 splits each input into a rounded part and a rounded rest, and adds the three larger products.
"""

from collections.abc import Callable
from types import ModuleType
from typing import Any

from .. import shim
from ..patching import Call, Patch
from . import add_rocm_rule, has_rocm_rule

DROPPED_BITS = 13


def _xla_has_tf32() -> bool:
    import jax

    return str(jax.local_devices(backend="rocm")[0].compute_capability).startswith("gfx9")


def _rounded(x: Any) -> Any:
    """To 10 mantissa bits, to nearest with ties away from zero, as NVIDIA's hardware rounds for JAX."""
    import jax
    import numpy as np

    bits = jax.lax.bitcast_convert_type(x, np.uint32)
    bits = (bits + np.uint32(1 << DROPPED_BITS - 1)) & ~np.uint32((1 << DROPPED_BITS) - 1)
    return jax.lax.select(x != x, x, jax.lax.bitcast_convert_type(bits, np.float32))


def _three_passes(dot: Callable[[Any, Any], Any], a: Any, b: Any) -> Any:
    import jax.numpy as jnp

    a_high, b_high = _rounded(a), _rounded(b)
    rests = dot(_rounded(a - a_high), b_high) + dot(a_high, _rounded(b - b_high))
    # An infinite input has a NaN for its rest, and only the main product knows what the answer is.
    return dot(a_high, b_high) + jnp.where(jnp.isfinite(rests), rests, jnp.zeros_like(rests))


def install(lax: ModuleType, patch: Patch) -> None:
    mlir, presets = lax.mlir, lax.DotAlgorithmPreset
    if has_rocm_rule(mlir, lax.dot_general_p):
        raise TypeError("dot_general has a rule for ROCm already")
    patch.expect(lax, "mlir.lower_fun", "Precision.HIGHEST", "DotAlgorithmPreset.TF32_TF32_F32_X3")

    def lower(call: Call) -> Any:
        (context, *operands), parameters, algorithm = call.args, call.keywords, call["precision"]
        wanted = algorithm in (presets.TF32_TF32_F32, presets.TF32_TF32_F32_X3)
        if not wanted or shim.setting("ROCSHIM_TF32") == "off" or _xla_has_tf32():
            return call()
        shim.companion_counts["TF32"] += 1

        def dot(a: Any, b: Any) -> Any:
            full = {"precision": (lax.Precision.HIGHEST,) * 2, "preferred_element_type": a.dtype}
            return lax.dot_general_p.bind(a, b, **{**parameters, **full})

        def emulate(a: Any, b: Any) -> Any:
            a, b = a.astype("float32"), b.astype("float32")
            if shim.setting("ROCSHIM_TF32") == "fp32":
                product = dot(a, b)
            elif algorithm == presets.TF32_TF32_F32:
                product = dot(_rounded(a), _rounded(b))
            else:
                product = _three_passes(dot, a, b)
            return product.astype(context.avals_out[0].dtype)

        return mlir.lower_fun(emulate, multiple_results=False)(context, *operands)

    add_rocm_rule(patch, mlir, lax.dot_general_p, patch.wrapper(lax._dot_general_lower, lower, reads=["precision"]))
