"""A kernel that is lowered for NVIDIA's GPUs, on a machine that has AMD's, is lowered as it would be without us."""

from types import ModuleType
from typing import Any

from ..patching import Call, Patch
from . import is_for_another_platform, is_for_rocm


def install(module: ModuleType, patch: Patch) -> None:
    @patch.wrap(module, "pallas_call_lowering", reads=["ctx"])
    def lower(call: Call) -> Any:
        before = is_for_another_platform.set(not is_for_rocm(call["ctx"]))
        try:
            return call()
        finally:
            is_for_another_platform.reset(before)

    if hasattr(module.pallas_core, "get_lowering_rule"):  # later releases also keep it in a table
        parameters, register = module.gpu_core.CompilerParams, module.pallas_core.register_lowering_rule
        patch.undo.callback(register, parameters, module.pallas_core.get_lowering_rule(parameters, "gpu"), "gpu")
        register(parameters, module.pallas_call_lowering, "gpu")
