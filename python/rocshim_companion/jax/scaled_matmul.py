"""`jax.nn.scaled_matmul`, and with it `scaled_dot_general`. Where JAX has no ROCm rule for them:

before:  scaled_matmul(a, b, a_scales, b_scales)
after:   dot(a * repeat(a_scales), b * repeat(b_scales)), in fp32

Where it has one, that hands `lax.scaled_dot` to a kernel of XLA's, which for most formats does not compile or gives
wrong numbers. Those get the product by which JAX defines `scaled_dot`: the same as above, from factors in bf16.
"""

import functools
import importlib
import inspect
from collections.abc import Callable, Sequence
from types import ModuleType
from typing import Any

from .. import shim
from ..patching import Call, Patch, version
from . import add_rocm_rule, all_chips_are, has_rocm_rule

MX_BLOCK = 32
FP8_TYPES = {"float8_e4m3fn", "float8_e5m2"}


def _with_narrow_types_kept(product: Callable[..., Any], *operands: Any, **parameters: Any) -> Any:
    """Without the barriers, XLA skips a rounding whose result is widened again."""
    from jax.lax import optimization_barrier

    return optimization_barrier(product(*optimization_barrier(operands), **parameters))


def _scaled(values: Any, scales: Any) -> Any:
    *outer, blocks = scales.shape
    if values.shape[-1] % blocks:
        raise ValueError(f"scaled_matmul: {blocks} scales do not divide a contracting size of {values.shape[-1]}")
    by_block = values.astype("float32").reshape(*outer, blocks, -1)
    return (by_block * scales.astype("float32")[..., None]).reshape(values.shape)


def _product(a: Any, b: Any, a_scales: Any, b_scales: Any, *, preferred_element_type: Any) -> list[Any]:
    import jax

    shim.companion_counts["scaled matmul"] += 1
    product = jax.numpy.einsum("bmk,bnk->bmn", _scaled(a, a_scales), _scaled(b, b_scales), precision="highest")
    return [product.astype(preferred_element_type)]


def _has_mx_blocks(values: Any, scales: Any, contracting: Sequence[int]) -> bool:
    """Several, along one axis."""
    if len(contracting) != 1 or scales.dtype.name != "float8_e8m0fnu":
        return False
    size, blocks = values.shape[contracting[0]], scales.shape[contracting[0]]
    return bool(size == blocks * MX_BLOCK and blocks != 1)


def _suits_xla(values: Sequence[Any], scales: Sequence[Any], contracting: Sequence[Sequence[int]]) -> bool:
    """MXFP8, and MXFP4 where XLA uses the chip's own instruction for it."""
    types = {each.dtype.name for each in values}
    is_native_fp4 = types == {"float4_e2m1fn"} and version("jax") >= (0, 12) and all_chips_are("gfx950")
    return (types <= FP8_TYPES or is_native_fp4) and all(map(_has_mx_blocks, values, scales, contracting))


def _mend_scaled_dot(lax: ModuleType, patch: Patch) -> None:
    by_definition = functools.partial(_with_narrow_types_kept, lax._scaled_dot_impl.__wrapped__)

    def lower(call: Call) -> Any:
        operands, (contracting, _) = call.args[0].avals_in, call.keywords["dimension_numbers"]
        if _suits_xla(operands[:2], operands[2:], contracting):
            return call()
        call.emulates("scaled matmul")
        return lax.mlir.lower_fun(by_definition, multiple_results=False)(*call.args, **call.keywords)

    add_rocm_rule(patch, lax.mlir, lax.scaled_dot_p, patch.wrapper(lax.scaled_dot_lowering, lower))


def install(module: ModuleType, patch: Patch) -> None:
    if has_rocm_rule(module.mlir, module._scaled_matmul_p):
        _mend_scaled_dot(importlib.import_module("jax._src.lax.scaled_dot"), patch)
        return
    parameters = list(inspect.signature(module._scaled_matmul_abstract).parameters)
    if parameters[4:] != ["preferred_element_type"]:
        raise TypeError(f"scaled_matmul has other parameters: {parameters}")
    rule = module.mlir.lower_fun(functools.partial(_with_narrow_types_kept, _product))
    add_rocm_rule(patch, module.mlir, module._scaled_matmul_p, rule)
