"""Runs a patch right after the module that it mends has been imported. Every Python loads this, so it stays light."""

from __future__ import annotations

import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from importlib.machinery import ModuleSpec
    from types import ModuleType
    from typing import Any


def _find_behind(finder: object, name: str, path: Sequence[str] | None) -> ModuleSpec | None:
    """What the import system would find if `finder` were not there."""
    for other in sys.meta_path:
        if other is not finder and hasattr(other, "find_spec") and (spec := other.find_spec(name, path)):
            return spec
    return None


class AfterImport:
    def __init__(self, patches: dict[str, str]) -> None:
        self.patches = patches
        self.finding: set[str] = set()  # another hook that also asks its neighbours must not bounce back here

    def find_spec(self, name: str, path: Sequence[str] | None, target: object = None) -> ModuleSpec | None:
        if name not in self.patches or name in self.finding:
            return None
        self.finding.add(name)
        try:
            spec = _find_behind(self, name, path)
        finally:
            self.finding.discard(name)
        if spec and spec.loader:
            spec.loader = _PatchingLoader(spec.loader, self.patches[name])  # type: ignore[assignment]
        return spec


class _PatchingLoader:
    def __init__(self, loader: Any, patch: str) -> None:
        self.loader, self.patch = loader, patch

    def __getattr__(self, name: str) -> Any:
        return getattr(self.loader, name)

    def exec_module(self, module: ModuleType) -> None:
        module.__loader__ = self.loader
        if module.__spec__:
            module.__spec__.loader = self.loader
        self.loader.exec_module(module)
        try:
            from . import patching
        except ImportError:
            return
        patching.apply(self.patch, module)
