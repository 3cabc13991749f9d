"""`num_warps=32` in Pallas becomes 16 where a wave has 64 lanes: the same 1024 threads as on NVIDIA."""

import dataclasses
from types import ModuleType
from typing import Any

from .. import shim
from ..patching import Call, Patch
from . import all_chips_are


def install(module: ModuleType, patch: Patch) -> None:
    @patch.wrap(module, "pallas_call_lowering", reads=["ctx", "compiler_params"])
    def lower(call: Call) -> Any:
        context, given = call["ctx"], call["compiler_params"]
        is_by_backend = hasattr(given, "get")  # before JAX 0.9
        own = given.get("triton") if is_by_backend else given
        is_for_rocm = tuple(context.platforms or context.module_context.platforms) == ("rocm",)
        if getattr(own, "num_warps", None) != 32 or not is_for_rocm:
            return call()
        if shim.setting("ROCSHIM_WARPS") == "off" or not all_chips_are("gfx9"):
            return call()
        call.emulates("32 warps")
        halved = dataclasses.replace(own, num_warps=16)
        return call(compiler_params={"triton": halved} if is_by_backend else halved)

    if register := getattr(module.pallas_core, "register_lowering_rule", None):  # later versions have kept the original
        register(module.triton_core.CompilerParams, module.pallas_call_lowering, "gpu")
