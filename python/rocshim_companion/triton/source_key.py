"""Gives kernels with inline assembly their own place in Triton's cache, where a run without the shim may have left
one that writes zeros."""

from types import ModuleType

from .. import shim
from ..patching import Call, Patch


def install(module: ModuleType, patch: Patch) -> None:
    @patch.wrap(module.DependenciesFinder, "__init__", reads=["self", "src"])
    def start_hash(call: Call) -> None:
        call()
        if "inline_asm" in call["src"] and shim.setting("ROCSHIM_PTX") != "off":
            call["self"].hasher.update(b"rocshim-ptx")
