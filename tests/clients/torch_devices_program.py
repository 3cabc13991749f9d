"""Prints what PyTorch's Python makes of the GPUs before HIP starts, beside what HIP has.

The CPU build has all of that code. It is told that it is for ROCm, and its few calls into HIP go through ctypes.
"""

import ctypes
import importlib.util
import json
import os
import sys
from pathlib import Path
from types import SimpleNamespace

PCI_BUS_ID, PCI_DEVICE_ID, PCI_DOMAIN_ID = 67, 68, 69


def import_torch_for_rocm():
    file = Path(importlib.util.find_spec("torch").origin).with_name("version.py")
    version = importlib.util.module_from_spec(spec := importlib.util.spec_from_file_location("torch.version", file))
    spec.loader.exec_module(version)
    version.hip, sys.modules["torch.version"] = "7.2.4", version
    import torch

    torch.version, torch.cuda._is_compiled = version, lambda: True
    return torch


def ask(function, *arguments):
    assert function(ctypes.byref(answer := ctypes.c_int()), *arguments) == 0
    return answer.value


def look(torch):
    import amdsmi
    from torch.numa import binding

    count = torch.cuda.device_count()
    handles = [torch.cuda._get_amdsmi_handler(device) for device in range(count)]
    found = {"torch": [amdsmi.amdsmi_get_gpu_device_bdf(handle) for handle in handles]}
    found["used"] = [torch.cuda.device_memory_used(device) for device in range(count)]
    found["started"] = ctypes.CDLL(None).rocshim_live(b"", None) >= 0

    hip = ctypes.CDLL("libamdhip64.so.7")

    def properties(device):
        numbers = (ask(hip.hipDeviceGetAttribute, name, device) for name in (PCI_DOMAIN_ID, PCI_BUS_ID, PCI_DEVICE_ID))
        return SimpleNamespace(**dict(zip(("pci_domain_id", "pci_bus_id", "pci_device_id"), numbers, strict=True)))

    devices = range(ask(hip.hipGetDeviceCount))
    found["hip"] = ["{:04x}:{:02x}:{:02x}.0".format(*vars(properties(device)).values()) for device in devices]
    torch.accelerator.is_available, torch.accelerator.current_accelerator = lambda: True, lambda: "cuda"
    torch.cuda.get_device_properties = properties
    found["numa"] = [binding._get_numa_node_index_for_device_index(device_index=device) for device in devices]
    return found


if __name__ == "__main__":
    torch = import_torch_for_rocm()
    torch.cuda.device_count()  # as a launcher does, before it chooses for its children
    for variables in json.loads(sys.argv[1]):
        if not (child := os.fork()):
            os.environ.update(variables)
            print(json.dumps(look(torch)), flush=True)
            os._exit(0)
        assert os.waitpid(child, 0)[1] == 0, variables
