"""Shows the real local memory to PyOpenCL's own scans and sorts, which take the largest tiles that fit in it."""

import sys
from types import ModuleType
from typing import Any

from ..choosers import is_chooser
from ..patching import Patch

AMD = 0x1002


def install(module: ModuleType, patch: Patch) -> None:
    patch.expect(module, "Device.vendor_id", "Device.local_mem_size_per_compute_unit_amd")
    original = module.Device.local_mem_size

    def local_mem_size(device: Any) -> Any:
        size = original.fget(device)
        if (
            is_chooser(sys._getframe(1))
            and device.vendor_id == AMD
            and "cl_amd_device_attribute_query" in device.extensions
        ):
            return min(size, device.local_mem_size_per_compute_unit_amd)  # the shim leaves that real
        return size

    patch.set(module.Device, "local_mem_size", property(local_mem_size))
