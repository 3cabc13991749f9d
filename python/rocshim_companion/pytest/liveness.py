"""Whether what a rule needs has taken hold in this process. Asking starts neither ROCm nor JAX."""

import enum
import functools
import os
import sys
from collections.abc import Iterable

from .. import patching, shim

# The patches through which a setting reaches JAX and Triton, by a part of their names.
PATCHES_OF = {"ROCSHIM_TF32": "tf32", "ROCSHIM_ATOMICS": "jax.pallas"}


class State(enum.IntEnum):
    DEAD = 0
    UNLOADED = 1  # the module that a patch mends has not been imported
    UNSTARTED = 2  # ROCm has not been started
    LIVE = 3


@functools.cache
def has_gpu() -> bool:
    """The software GPU reads its settings when it is first asked, so it is not asked."""
    return shim.is_simulated() or any(os.access(driver, os.F_OK) for driver in ("/dev/kfd", "/dev/dxg"))


def has_started() -> bool:
    return shim.live("")[0] >= 0


def _of_shim(setting: str) -> tuple[State, str]:
    answer, why_not = shim.live(setting)
    if answer < 0 and not has_gpu():
        return State.DEAD, "there is no AMD GPU"
    return {1: State.LIVE, 0: State.DEAD, -1: State.UNSTARTED}[answer], why_not


def _of_patches(part: str) -> tuple[State, str]:
    if failed := [name for name, holds in patching.took_hold.items() if part in name and not holds]:
        return State.DEAD, f"the patch {failed[0]} has stepped aside"
    return State.LIVE, ""


def _of_patch(name: str) -> tuple[State, str]:
    library = name.partition(".")[0]
    backend = getattr(sys.modules.get("jax._src.xla_bridge"), "_default_backend", None)
    if library == "jax" and backend and "rocm" not in backend.platform_version.lower():
        return State.DEAD, "JAX does not run on ROCm"
    if name in patching.took_hold:
        return _of_patches(name)
    if library in sys.modules and not patching.is_known(library):
        return State.DEAD, f"this version of {library} is not known"
    return State.UNLOADED, "nothing has imported what it patches"


def state(needs: Iterable[str]) -> tuple[State, str]:
    """That of the need which is furthest from live, and why."""
    found = [(State.LIVE, "")]
    for need in needs:
        parts = [_of_shim(""), _of_patch(need)] if "." in need else [_of_shim(need)]
        parts += [_of_patches(PATCHES_OF[need])] if need in PATCHES_OF else []
        found += [(each, f"{need} is not live: {why_not}") for each, why_not in parts]
    return min(found, key=lambda each: each[0])
