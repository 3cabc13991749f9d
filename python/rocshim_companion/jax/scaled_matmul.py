"""`jax.nn.scaled_matmul`, and with it `scaled_dot_general`, before JAX had a ROCm rule for them.

before:  scaled_matmul(a, b, a_scales, b_scales)
after:   dot(a * repeat(a_scales), b * repeat(b_scales)), in fp32
"""

import inspect
from types import ModuleType
from typing import Any

from .. import shim
from ..patching import Patch
from . import add_rocm_rule, has_rocm_rule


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
    # Without the barrier, XLA skips the rounding when the result is widened again.
    return [jax.lax.optimization_barrier(product.astype(preferred_element_type))]


def install(module: ModuleType, patch: Patch) -> None:
    if has_rocm_rule(module.mlir, module._scaled_matmul_p):
        return
    parameters = list(inspect.signature(module._scaled_matmul_abstract).parameters)
    if parameters[4:] != ["preferred_element_type"]:
        raise TypeError(f"scaled_matmul has other parameters: {parameters}")
    add_rocm_rule(patch, module.mlir, module._scaled_matmul_p, module.mlir.lower_fun(_product))
