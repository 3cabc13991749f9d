"""Pallas Mosaic GPU for AMD: JAX lowers a kernel as for Hopper, and this package compiles and launches the result."""

from .. import shim


def is_served() -> bool:
    """Starts JAX's backend, so it is asked only while something is traced or lowered."""
    from jax._src import xla_bridge

    return "rocm" in xla_bridge.get_backend().platform_version.lower() and shim.setting("ROCSHIM_MOSAIC") != "off"
