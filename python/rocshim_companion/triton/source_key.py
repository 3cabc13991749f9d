"""Gives kernels with inline assembly their own place in Triton's cache, where a run without the shim may have left
one that writes zeros, and another release of the shim its own translation."""

import functools
import inspect
from pathlib import Path
from types import ModuleType
from typing import Any

from .. import shim
from ..patching import Call, Patch

MARK = "inline_asm"


@functools.cache
def _translator() -> bytes:
    sources = ("amdgpu/*.py", "ptx/*.py", "triton/ptx.py")
    return b"".join(path.read_bytes() for each in sources for path in sorted(Path(__file__).parents[1].glob(each)))


def _is_builtin_with_assembly(value: Any) -> bool:
    """Triton hashes no builtin: neither `inline_asm_elementwise` under another name, nor one that calls it."""
    if not inspect.isfunction(value) or not getattr(value, "__triton_builtin__", False):
        return False
    code = getattr(inspect.unwrap(value), "__code__", value.__code__)
    return any(MARK in name for name in (code.co_name, *code.co_names))


def install(module: ModuleType, patch: Patch) -> None:
    def set_apart(finder: Any) -> None:
        if shim.setting("ROCSHIM_PTX") != "off":
            finder.hasher.update(_translator())

    @patch.wrap(module.DependenciesFinder, "__init__", reads=["self", "src"])
    def start_hash(call: Call) -> None:
        call()
        if MARK in call["src"]:
            set_apart(call["self"])

    @patch.wrap(module.DependenciesFinder, "record_reference", reads=["self", "val"])
    def note_builtin(call: Call) -> None:
        call()
        if _is_builtin_with_assembly(call["val"]):
            set_apart(call["self"])
