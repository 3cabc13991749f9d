"""Pallas Mosaic GPU for AMD: JAX lowers a kernel as for Hopper, and this package compiles and launches the result."""

from types import SimpleNamespace

from .. import shim

# For JAX's kernels and tests that ask CUDA's plugin. They look for releases whose assembler has a fault, and none is 0.
CUDA_VERSIONS = SimpleNamespace(cuda_runtime_get_version=lambda: 0, cuda_supports_multicast=lambda device: True)


class NotServed(NotImplementedError):
    """A kernel needs what the back end lacks."""


def is_served() -> bool:
    """Starts JAX's backend, so it is asked only while something is traced or lowered."""
    from jax._src import xla_bridge

    return "rocm" in xla_bridge.get_backend().platform_version.lower() and shim.setting("ROCSHIM_MOSAIC") != "off"
