"""Keeps large sorts away from rocPRIM where AMD's plugin has only a generic target's code for the GPU.

rocPRIM leaves the kernels that the host then launches empty, so the result is whatever the buffer held.

before:  sort(x), by rocPRIM
after:   sort(x), by XLA's own kernel
"""

import ctypes
import functools
import mmap
import sys
from types import ModuleType
from typing import Any

from ..patching import Call, Patch

OPTION = "xla_gpu_enable_cub_radix_sort"


@functools.cache
def _runs_generic_code(library: str, chip: str) -> bool:
    with open(library, "rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY) as contents:
        data = (ctypes.c_char * len(contents)).from_buffer(contents)
        answer = ctypes.CDLL(None).rocshim_runs_generic_code(data, ctypes.c_size_t(len(contents)), chip.encode())
        del data  # the mapping cannot close while it is lent
    return bool(answer)


def _has_empty_kernels(backend: Any) -> bool:
    """Not cached: that would keep a backend, and the GPU memory that it took, after `clear_backends`."""
    if "rocm" not in getattr(backend, "platform_version", "").lower():
        return False
    plugins = [module for name, module in list(sys.modules.items()) if name.startswith("jax_plugins.xla_rocm")]
    try:
        libraries = {plugin._get_library_path() for plugin in plugins if hasattr(plugin, "__path__")} - {None}
        chips = {device.compute_capability for device in backend.local_devices()}
    except AttributeError:
        return True  # XLA's own kernel is right on every GPU
    return any(_runs_generic_code(library, chip) for library in libraries for chip in chips)


def install(compiler: ModuleType, patch: Patch) -> None:
    @patch.wrap(compiler, "get_compile_options", reads=["backend", "env_options_overrides"])
    def options(call: Call) -> Any:
        if not _has_empty_kernels(call["backend"]):
            return call()
        return call(env_options_overrides={**(call["env_options_overrides"] or {}), OPTION: False})
