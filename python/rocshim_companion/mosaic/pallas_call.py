"""Sends a `pallas_call` on to Mosaic's lowering, where JAX refuses that for ROCm."""

from types import ModuleType
from typing import Any

from .. import patching
from ..jax import add_rocm_rule
from ..patching import Call, Patch
from . import is_served


def install(module: ModuleType, patch: Patch) -> None:
    @patch.wrap(module, "_pallas_call_lowering", reads=["ctx", "interpret"])
    def lower(call: Call) -> Any:
        ctx, parameters = call["ctx"], call.keywords["compiler_params"]
        if call["interpret"] or tuple(ctx.platforms or ctx.module_context.platforms) != ("rocm",) or not is_served():
            return call()
        from jax import config
        from jax._src.pallas.mosaic_gpu import core, pallas_call_registration

        is_mosaic = isinstance(parameters, core.CompilerParams) if parameters else config.jax_pallas_use_mosaic_gpu
        if is_mosaic and patching.took_hold.get("mosaic.core") and not call.keywords["jaxpr"].constvars:
            call.original = pallas_call_registration.pallas_call_lowering
            call.unpatched = None
        return call()

    add_rocm_rule(patch, module.mlir, module.pallas_call_p, module._pallas_call_lowering)
