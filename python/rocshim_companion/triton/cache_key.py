"""Keeps a kernel that was compiled under one ROCSHIM_TF32 from being found in Triton's cache under another.

The default shares the cache of runs without the shim, so turning the shim on recompiles nothing. `always` compiles
as the default does.
"""

from types import ModuleType
from typing import Any

from .. import shim
from ..patching import Call, Patch


def install(module: ModuleType, patch: Patch) -> None:
    @patch.wrap(module.HIPBackend, "hash")
    def backend_hash(call: Call) -> Any:
        mode = shim.setting("ROCSHIM_TF32")
        return call() + ("" if mode in ("on", "always") else f"-rocshim-tf32-{mode}")
