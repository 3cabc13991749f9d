"""Pallas Mosaic GPU for AMD: JAX lowers a kernel as for Hopper, and this package compiles and launches the result."""

from contextvars import ContextVar
from types import SimpleNamespace
from typing import Any

from .. import shim

# For JAX's kernels and tests that ask CUDA's plugin. They look for releases whose assembler has a fault, and none is 0.
CUDA_VERSIONS = SimpleNamespace(cuda_runtime_get_version=lambda: 0, cuda_supports_multicast=lambda device: True)

is_for_another_platform = ContextVar("is_for_another_platform", default=False)


class NotServed(NotImplementedError):
    """A kernel needs what the back end lacks."""


def is_for_rocm(ctx: Any) -> bool:
    """Of a lowering rule's context."""
    return tuple(ctx.platforms or ctx.module_context.platforms) == ("rocm",)


def is_served() -> bool:
    """Starts JAX's backend, so it is asked only while something is traced or lowered."""
    from jax._src import xla_bridge

    if is_for_another_platform.get():
        return False
    return "rocm" in xla_bridge.get_backend().platform_version.lower() and shim.setting("ROCSHIM_MOSAIC") != "off"
