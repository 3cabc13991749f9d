"""Keeps a kernel that was compiled under one ROCSHIM_TF32 from being found in Triton's cache under another."""

from types import ModuleType

from .. import shim


def install(module: ModuleType) -> None:
    backend_hash = module.HIPBackend.hash
    module.HIPBackend.hash = lambda backend: f"{backend_hash(backend)}-rocshim-tf32-{shim.setting('ROCSHIM_TF32')}"
