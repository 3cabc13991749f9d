"""Shows the larger LDS in `torch.cuda.get_device_properties`, so that tests which skip by it run.

PyTorch keeps one struct for each device, for Python and for its own kernels. That holds the real size and stays as it
is. Only what Python reads from it changes.
"""

import contextlib
import sys
from types import ModuleType
from typing import Any

from .. import shim
from ..choosers import is_chooser
from ..patching import Patch

# Which of them a build for ROCm has depends on its version.
FIELDS = ("shared_memory_per_block", "shared_memory_per_block_optin", "shared_memory_per_multiprocessor")


def _shown_lds(cuda: ModuleType, properties: object) -> int:
    """The struct does not name its device, but pybind11 has one object for each struct. 0 if it is not found."""
    with contextlib.suppress(Exception):  # reading a field never fails without us
        for device in range(cuda.device_count()):
            if cuda._get_device_properties(device) is properties:
                return shim.shown_lds(device)
    return 0


def _by_caller(cuda: ModuleType, field: Any) -> property:
    def read(properties: object) -> Any:
        size = field.__get__(properties)
        return size if is_chooser(sys._getframe(1)) else max(size, _shown_lds(cuda, properties))

    return property(read)


def install(cuda: ModuleType, patch: Patch) -> None:
    patch.expect(cuda, "device_count")
    kind = cuda._CudaDeviceProperties
    for name in vars(kind).keys() & FIELDS:
        patch.set(kind, name, _by_caller(cuda, vars(kind)[name]))
