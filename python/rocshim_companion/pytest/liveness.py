"""Whether what a rule needs has taken hold in this process. Asking starts neither ROCm nor JAX: a suite may
still want to fork, or to choose its GPU. So nothing is live until the suite has started ROCm."""

import contextlib
import functools
import importlib
import os
import sys
from collections.abc import Iterable

from .. import PATCHES, patching, shim

# The patches through which a setting reaches JAX and Triton, by a part of their names.
PATCHES_OF = {"ROCSHIM_TF32": "tf32", "ROCSHIM_ATOMICS": "jax.pallas"}


@functools.cache
def has_gpu() -> bool:
    """The software GPU reads its settings when it is first asked, so it is not asked."""
    return shim.is_simulated() or any(os.access(driver, os.F_OK) for driver in ("/dev/kfd", "/dev/dxg"))


def has_started() -> bool:
    return shim.live("")[0] >= 0


def _of_shim(setting: str) -> str:
    answer, why_not = shim.live(setting)
    if answer >= 0:
        return why_not
    return f"{why_not}; start it in conftest.py, or drop 'needs'" if has_gpu() else "there is no AMD GPU"


def _of_patches(part: str) -> str:
    failed = (name for name, holds in patching.took_hold.items() if part in name and not holds)
    return next((f"the patch {name} has stepped aside" for name in failed), "")


def _of_patch(name: str) -> str:
    library = name.partition(".")[0]
    backend = getattr(sys.modules.get("jax._src.xla_bridge"), "_default_backend", None)
    package = "jax" if library == "mosaic" else library
    if package == "jax" and backend and "rocm" not in backend.platform_version.lower():
        return "JAX does not run on ROCm"
    if package not in sys.modules:
        return f"{package} has not been imported"
    if not patching.is_known(library):
        return f"this version of {library} is not known"
    if name not in patching.took_hold:  # its library would import its target only within the test
        with contextlib.suppress(Exception):
            importlib.import_module(next(target for target, patch in PATCHES.items() if patch == name))
    return _of_patches(name) if name in patching.took_hold else "what it patches cannot be imported"


def _of_need(need: str) -> str:
    if "." in need:
        return _of_shim("") or _of_patch(need)
    return _of_shim(need) or (_of_patches(PATCHES_OF[need]) if need in PATCHES_OF else "")


def obstacle(needs: Iterable[str]) -> str:
    """Which of them is not live, and why; "" if all are."""
    return next((f"{need} is not live: {why_not}" for need in needs if (why_not := _of_need(need))), "")
