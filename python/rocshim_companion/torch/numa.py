"""Gives a virtual GPU the NUMA node of its card, for `torchrun --numa-binding`.

PyTorch looks a device's bus id up in sysfs, which knows only the real ones.
"""

from pathlib import Path
from types import ModuleType
from typing import Any

from .. import shim
from ..patching import Call, Patch


def _node_at(bus_id: int) -> int:
    address = f"{bus_id >> 16:04x}:{bus_id >> 8 & 0xFF:02x}:{bus_id >> 3 & 0x1F:02x}.0"
    return max(int(Path("/sys/bus/pci/devices", address, "numa_node").read_text()), 0)  # -1 where there is only one


def install(binding: ModuleType, patch: Patch) -> None:
    index = "gpu_index" if hasattr(binding, "_get_numa_node_index_for_gpu_index") else "device_index"

    @patch.wrap(binding, f"_get_numa_node_index_for_{index}", reads=[index])
    def node_of(call: Call) -> Any:
        device = call[index]
        return (
            _node_at(shim.device_property(device, "real_bus_id"))
            if shim.device_property(device, "is_virtual")
            else call()
        )
