"""librocshim.so, as the companion sees it through `rocshim.h`."""

import collections
import ctypes
import functools
import os
import sys

# What tests are told about, by the name of the shim's counter.
EMULATIONS = {
    "spilled_launches": "LDS spill",
    "atomics_launches": "atomics",
    "tf32_launches": "TF32",
    "virtual_gpu_launches": "virtual GPUs",
    "collectives": "collectives",
}

# The spellings of ROCSHIM_LOG=off. A test holds them against the shim's.
LOG_OFF = "off|no|n|false|disable|disabled|none|0|quiet".split("|")  # noqa: SIM905

# How often the companion itself has emulated each thing.
companion_counts: collections.Counter[str] = collections.Counter()


@functools.cache
def _process() -> ctypes.CDLL:
    return ctypes.CDLL(None)


def is_loaded() -> bool:
    """A child can inherit PYTHONPATH without LD_PRELOAD."""
    return hasattr(_process(), "rocshim_version")


def setting(name: str) -> str:
    """A setting in its canonical spelling, such as `off`."""
    function = _process().rocshim_setting
    function.restype = ctypes.c_char_p
    return bytes(function(name.encode()) or b"").decode()


def real_lds(device: int) -> int:
    """The bytes of LDS that the chip has; 0 if unknown."""
    return int(_process().rocshim_real_lds(device))


def counts() -> collections.Counter[str]:
    """How often each emulation has run in this process."""
    counter = _process().rocshim_counter
    counter.restype = ctypes.c_uint64
    return companion_counts + collections.Counter({text: counter(name.encode()) for name, text in EMULATIONS.items()})


def warn(message: str) -> None:
    # Not through `setting`, which would fix the settings before the program has had its chance to choose them.
    if os.environ.get("ROCSHIM_LOG", "").strip(" \t\r\n'\"").lower() not in LOG_OFF:
        print(f"rocshim: {message}", file=sys.stderr)
