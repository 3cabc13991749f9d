"""Prints as JSON the GPUs that a HIP library finds, and how many the kernel driver has.

usage: python list_gpus.py HIP_LIBRARY
"""

import contextlib
import ctypes
import json
import re
import sys
from pathlib import Path

NODES = Path("/sys/devices/virtual/kfd/kfd/topology/nodes")
PROPERTIES_BYTES = 4096  # more than any hipDeviceProp_t


def render_nodes():
    """The minor number of each GPU's /dev/dri/renderD file, by its bus id."""
    minors = {}
    for file in (node / "properties" for node in NODES.iterdir()):
        with contextlib.suppress(PermissionError):  # a GPU that the control group denies
            node = {name: int(value) for name, value in map(str.split, file.read_text().splitlines())}
            if node["simd_count"]:
                place = node["location_id"]
                bus_id = f"{node['domain']:04x}:{place >> 8:02x}:{place >> 3 & 31:02x}.{place & 7}"
                minors[bus_id] = node["drm_render_minor"]
    return minors


def describe(file):
    hip = ctypes.CDLL(file)
    hip.hipGetErrorName.restype = ctypes.c_char_p

    def call(name, *arguments):
        if status := getattr(hip, name)(*arguments):
            sys.exit(f"{name} gives {hip.hipGetErrorName(status).decode()}")

    call("hipGetDeviceCount", ctypes.byref(count := ctypes.c_int()))
    minors, gpus = render_nodes(), []
    for device in range(count.value):
        properties, bus_id = ctypes.create_string_buffer(PROPERTIES_BYTES), ctypes.create_string_buffer(32)
        call("hipGetDevicePropertiesR0600", properties, device)
        call("hipDeviceGetPCIBusId", bus_id, len(bus_id), device)
        chip = re.findall(rb"gfx[0-9a-f]+", properties.raw)[-1].decode()
        gpus.append({"name": properties.value.decode(), "chip": chip, "minor": minors[bus_id.value.decode()]})
    return {"gpus": gpus, "in_driver": len(minors)}


if __name__ == "__main__":
    print(json.dumps(describe(sys.argv[1])))
