"""Sends a `pallas_call` on to Mosaic's lowering, where JAX refuses that for ROCm."""

from types import ModuleType
from typing import Any

from .. import patching
from ..jax import add_rocm_rule
from ..patching import Call, Patch
from . import is_for_rocm, is_served


def _asks_for_mosaic(parameters: Any) -> bool:
    """Imports no part of Mosaic, which needs packages that a program for Triton may lack."""
    from jax import config

    if parameters is None:
        return bool(config.jax_pallas_use_mosaic_gpu)
    return any(each.__module__ == "jax._src.pallas.mosaic_gpu.core" for each in type(parameters).__mro__)


def install(module: ModuleType, patch: Patch) -> None:
    @patch.wrap(module, "_pallas_call_lowering", reads=["ctx", "interpret"])
    def lower(call: Call) -> Any:
        if call["interpret"] or not is_for_rocm(call["ctx"]) or not _asks_for_mosaic(call.keywords["compiler_params"]):
            return call()
        from jax._src.pallas.mosaic_gpu import pallas_call_registration

        if is_served() and patching.took_hold.get("mosaic.core") and not call.keywords["jaxpr"].constvars:
            call.original = pallas_call_registration.pallas_call_lowering
            call.unpatched = None
        return call()

    add_rocm_rule(patch, module.mlir, module.pallas_call_p, module._pallas_call_lowering)
