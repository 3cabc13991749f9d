"""Keeps a kernel that was compiled under one ROCSHIM_TF32 from being found in Triton's cache under another.

The default shares the cache of runs without the shim, so turning the shim on recompiles nothing.
"""

from types import ModuleType
from typing import Any

from .. import shim


def install(module: ModuleType) -> None:
    original = module.HIPBackend.hash

    def backend_hash(backend: Any) -> str:
        mode = shim.setting("ROCSHIM_TF32")
        return original(backend) + ("" if mode == "on" else f"-rocshim-tf32-{mode}")  # type: ignore[no-any-return]

    module.HIPBackend.hash = backend_hash
