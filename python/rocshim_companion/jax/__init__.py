"""Patches for JAX. Each acts only on code that is lowered for ROCm."""

from collections.abc import Callable
from types import ModuleType
from typing import Any

from ..patching import Patch


def has_rocm_rule(mlir: ModuleType, primitive: Any) -> bool:
    return primitive in mlir._platform_specific_lowerings["rocm"]


def add_rocm_rule(patch: Patch, mlir: ModuleType, primitive: Any, rule: Callable[..., Any]) -> None:
    rules = mlir._platform_specific_lowerings["rocm"]
    if primitive in rules:
        patch.undo.callback(rules.__setitem__, primitive, rules[primitive])
    else:
        patch.undo.callback(rules.pop, primitive, None)
    mlir.register_lowering(primitive, rule, platform="rocm")


def all_chips_are(*names: str) -> bool:
    """Also where there is none, as when code is exported for ROCm."""
    import jax

    try:
        devices = jax.local_devices(backend="rocm")
    except RuntimeError:
        return True
    return all(str(device.compute_capability).startswith(names) for device in devices)
