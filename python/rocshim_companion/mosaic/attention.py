"""JAX's own Mosaic attention asks for CUDA's version, to avoid a fault of NVIDIA's assembler."""

from types import ModuleType

from ..patching import Patch
from . import CUDA_VERSIONS


def install(module: ModuleType, patch: Patch) -> None:
    if module.cuda_versions is None:
        patch.set(module, "cuda_versions", CUDA_VERSIONS)
