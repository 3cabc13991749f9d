"""JAX's own Mosaic attention asks for CUDA's version, to avoid a fault of NVIDIA's assembler. No release of it is 0."""

from types import ModuleType, SimpleNamespace

from ..patching import Patch


def install(module: ModuleType, patch: Patch) -> None:
    if module.cuda_versions is None:
        patch.set(module, "cuda_versions", SimpleNamespace(cuda_runtime_get_version=lambda: 0))
