"""Lets a program set a kernel's attributes, as it must on NVIDIA before it launches with much dynamic LDS.

In CuPy for ROCm, the function behind the setters is a stub that always fails. HIP has one that works.
"""

import ctypes
import gc
from types import ModuleType
from typing import Any

from .. import shim
from ..patching import Patch

# CUDA's numbers and HIP's agree.
ATTRIBUTES = {"max_dynamic_shared_size_bytes": 8, "preferred_shared_memory_carveout": 9}


def _settable(driver: ModuleType, original: Any, attribute: int) -> property:
    # HIP does not give back what was set. Holding the function keeps its address from being used again.
    chosen: dict[int, tuple[object, int]] = {}

    def get(self: Any) -> Any:
        return chosen[self.kernel.ptr][1] if self.kernel.ptr in chosen else original.__get__(self)

    def set_(self: Any, value: int) -> None:
        try:
            return original.__set__(self, value)  # type: ignore[no-any-return]
        except driver.CUDADriverError:
            if shim.setting("ROCSHIM_LDS") == "off":
                raise
        driver.check_status(shim.set_function_attribute(self.kernel.ptr, attribute, int(value)))
        chosen[self.kernel.ptr] = self.kernel, int(value)

    return property(get, set_, doc=original.__doc__)


def install(cupy: ModuleType, patch: Patch) -> None:
    patch.expect(cupy, "RawKernel.kernel", "cuda.driver.check_status", "cuda.driver.CUDADriverError")

    def tell_python() -> None:
        ctypes.pythonapi.PyType_Modified(ctypes.py_object(cupy.RawKernel))

    # Compiled code makes the kernels of a RawModule, so a subclass would miss them, and a compiled class refuses
    # `setattr`. That leaves its dictionary.
    (entries,) = gc.get_referents(vars(cupy.RawKernel))
    patch.undo.callback(tell_python)
    for name, attribute in ATTRIBUTES.items():
        patch.set(entries, name, _settable(cupy.cuda.driver, entries[name], attribute))
    tell_python()
