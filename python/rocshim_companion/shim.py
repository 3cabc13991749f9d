"""librocshim.so, as the companion sees it through `rocshim.h`."""

import contextlib
import functools
import os
import sys
from collections import Counter
from ctypes import CDLL, byref, c_char_p, c_int, c_uint64, c_void_p
from typing import Any

# What tests are told about, by the name of the shim's counter.
EMULATIONS = {
    "spilled_launches": "LDS spill",
    "atomics_launches": "atomics",
    "tf32_launches": "TF32",
    "sibling_launches": "sibling chip",
    "virtual_gpu_launches": "virtual GPUs",
    "collectives": "collectives",
    "hostcall_launches": "hostcalls",
    "mosaic_launches": "Mosaic GPU",
}

# The counters in the report that the companion raises itself, by what it calls the emulation.
OWN_COUNTERS = {"inline PTX": "ptx_statements", "32 warps": "halved_warps", "TF32": "tf32_products"}

# The spellings of ROCSHIM_LOG=off. A test holds them against the shim's.
LOG_OFF = "off|no|n|false|disable|disabled|none|0|quiet".split("|")  # noqa: SIM905
OFF = LOG_OFF[:-1]

# How often the companion itself has emulated each thing.
companion_counts: Counter[str] = Counter()


@functools.cache
def _process() -> CDLL:
    return CDLL(None)


@functools.cache
def _function(name: str, result: type) -> Any:
    function = _process()[name]
    function.restype = result
    return function


def is_loaded() -> bool:
    """A child can inherit PYTHONPATH without LD_PRELOAD."""
    return hasattr(_process(), "rocshim_version")


def setting(name: str) -> str:
    """A setting in its canonical spelling, such as `off`."""
    return bytes(_function("rocshim_setting", c_char_p)(name.encode()) or b"").decode()


def real_lds(device: int) -> int:
    """The bytes of LDS that the chip has; 0 if unknown."""
    return int(_process().rocshim_real_lds(device))


def device_property(device: int, name: str) -> int:
    """0 if unknown."""
    value = c_uint64()
    _process().rocshim_device_property(device, name.encode(), byref(value))
    return value.value


def shown_lds(device: int) -> int:
    """The bytes of LDS that programs see; 0 if unknown."""
    return device_property(device, "lds")


def gpus_on_visible_cards() -> int:
    return int(_process().rocshim_gpus_on_visible_cards())


def set_function_attribute(function: int, attribute: int, value: int) -> int:
    """The result of `hipFuncSetAttribute`, which is not left behind as the last error."""
    result = int(_process().hipFuncSetAttribute(c_void_p(function), attribute, value))
    if result:
        _process().hipGetLastError()
    return result


def counter(name: str) -> int:
    return int(_function("rocshim_counter", c_uint64)(name.encode()))


def count(emulation: str) -> None:
    companion_counts[emulation] += 1
    if emulation in OWN_COUNTERS:
        _process().rocshim_count(OWN_COUNTERS[emulation].encode())


def counts() -> dict[str, int]:
    """How often each emulation has run in this process."""
    return {**companion_counts, **{text: counter(name) + companion_counts[text] for name, text in EMULATIONS.items()}}


def live(name: str) -> tuple[int, str]:
    """The answer of `rocshim_live` for a setting, and why it is not 1."""
    why_not = c_char_p()
    return _function("rocshim_live", c_int)(name.encode(), byref(why_not)), (why_not.value or b"").decode()


@functools.cache
def is_simulated() -> bool:
    return hasattr(_process(), "rocsim_problem")


def simulator_problem() -> str:
    """The bad setting for which the software GPU has shown this process no GPU."""
    return bytes(is_simulated() and _function("rocsim_problem", c_char_p)() or b"").decode(errors="replace")


def path_setting(name: str) -> str:
    """As it stands now, since `setting` would fix them all before the program has had its chance to choose them."""
    typed = os.environ.get(name, "").strip(" \t\r\n'\"")
    return "" if typed.lower() in OFF else typed


def warn(message: str) -> None:
    # Not through `setting`, which would fix the settings before the program has had its chance to choose them.
    if os.environ.get("ROCSHIM_LOG", "").strip(" \t\r\n'\"").lower() not in LOG_OFF:
        with contextlib.suppress(AttributeError, OSError, ValueError):  # there may be no stderr, or a closed one
            sys.stderr.write(f"rocshim: {message}\n")
