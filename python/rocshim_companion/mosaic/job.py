"""Readies the ROCm back end for Mosaic launches, which a stored executable may hold though Mosaic is never imported.

It registers their target, and tells the shim of the job that this process is part of, so that their ranks can meet.
Each process of a distributed job holds two abstract sockets that are named after the job and its own index: one until
it leaves the job, and one until it ends. It binds them before its back end starts, which waits for all the others. So a
process whose socket a launch misses will never come.
"""

import contextlib
import ctypes
import os
import socket
from collections import Counter
from types import ModuleType
from typing import Any

from .. import shim
from ..patching import Call, Patch
from . import launch

KEY = "rocshim/job"
PATIENCE_MS = 60_000

_sockets: dict[str, dict[str, socket.socket]] = {"member": {}, "alive": {}}  # by kind and job


def _close(*kinds: str) -> None:
    for kind in kinds:
        while _sockets[kind]:
            _sockets[kind].popitem()[1].close()


def _enter(state: Any) -> str:
    """The job's name, which its first process to come here chooses."""
    with contextlib.suppress(RuntimeError):
        state.client.key_value_set(KEY, os.urandom(12).hex())
    name = f"rocshim-{os.geteuid()}-{state.client.blocking_key_value_get(KEY, PATIENCE_MS)}"
    for kind, held in _sockets.items():
        if name not in held:
            held[name] = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
            held[name].bind(f"\0{name}-{state.process_id}-{kind}")
    return name


def install(xla_bridge: ModuleType, patch: Patch) -> None:
    distributed = xla_bridge.distributed
    patch.expect(distributed.global_state, "client", "process_id", "num_processes")
    os.register_at_fork(after_in_child=lambda: _close(*_sockets))

    @patch.wrap(distributed.State, "shutdown")
    def shutdown(call: Call) -> Any:
        _close("member")
        return call()

    @patch.wrap(xla_bridge, "_init_backend", reads=["platform"])
    def init_backend(call: Call) -> Any:
        if call["platform"] != "rocm" or shim.setting("ROCSHIM_MOSAIC") == "off":
            return call()
        launch.register()
        state, name = distributed.global_state, ""
        if state.client and state.num_processes > 1:
            try:
                name = _enter(state)
            except (OSError, RuntimeError) as error:
                shim.warn(f"Mosaic kernels cannot reach the other processes: {error}")
        backend = call()
        counts = Counter(device.process_index for device in backend.devices())
        devices = [counts[index] for index in range(max(counts) + 1)] if name else [backend.local_device_count()]
        ctypes.CDLL(None).rocshim_mosaic_job(
            name.encode(), state.process_id if name else 0, len(devices), (ctypes.c_int * len(devices))(*devices)
        )
        return backend
