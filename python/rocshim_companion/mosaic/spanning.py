"""Tells the launches of a small mesh that its devices are in several processes.

Processes that each run a program on their own devices have equal run ids, so the shim lets a mesh that would fit in one
process meet there. Over an abstract mesh, JAX lowers once for all choices of devices, and only compiling knows them.

before:  custom_call @rocshim_mosaic_gpu {spans_processes = 0}
after:   custom_call @rocshim_mosaic_gpu {spans_processes = 1}
"""

import io
from collections import Counter
from types import ModuleType
from typing import Any

from .. import patching
from ..patching import Call, Patch
from . import launch


def _marked(module: Any) -> Any:
    """A copy, since JAX keeps the module for other devices."""
    from jax._src.lib.mlir import ir

    def mark(operation: Any) -> Any:
        attributes = operation.attributes
        if operation.name == "stablehlo.custom_call" and attributes["call_target_name"].value == launch.TARGET:
            fields = {each.name: each.attr for each in attributes["mhlo.backend_config"]}
            fields[launch.SPANS] = ir.IntegerAttr.get(fields[launch.SPANS].type, 1)
            attributes["mhlo.backend_config"] = ir.DictAttr.get(fields, module.context)
        return ir.WalkResult.ADVANCE

    module.operation.write_bytecode(bytecode := io.BytesIO())
    if launch.TARGET.encode() not in bytecode.getvalue():
        return module
    copy = ir.Module.parse(bytecode.getvalue(), module.context)
    copy.operation.walk(mark)
    return copy


def _would_meet_apart(backend: Any, devices: Any) -> bool:
    if len({device.process_index for device in devices.flat}) == 1:
        return False
    return bool(devices.size <= max(Counter(device.process_index for device in backend.devices()).values()))


def install(pxla: ModuleType, patch: Patch) -> None:
    @patch.wrap(pxla.compiler, "compile_or_get_cached", reads=["backend", "computation", "devices"])
    def compile(call: Call) -> Any:
        if not patching.took_hold.get("mosaic.core") or not _would_meet_apart(call["backend"], call["devices"]):
            return call()
        return call(computation=_marked(call["computation"]))
