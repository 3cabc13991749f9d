"""Decides whether a patch may be applied: the shim is loaded, and the library is a version that the patch knows."""

import functools
import importlib
import re
import sys
from types import ModuleType

from . import shim

# Library: the module that holds its version, and the first and last known (major, minor).
KNOWN_VERSIONS = {
    "jax": ("jax.version", (0, 7), (0, 12)),
    "triton": ("triton", (3, 6), (3, 9)),
    "pytest": ("_pytest", (7, 0), (9, 99)),
}


def version(library: str) -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d+", _version_text(library))[:2]))


def _version_text(library: str) -> str:
    return str(getattr(sys.modules.get(KNOWN_VERSIONS[library][0]), "__version__", "of no version"))


@functools.cache
def _is_known(library: str) -> bool:
    _, first, last = KNOWN_VERSIONS[library]
    if first <= version(library) <= last:
        return True
    known = " to ".join(".".join(map(str, bound)) for bound in (first, last))
    shim.warn(f"{library} {_version_text(library)} is not a version that the companion knows ({known}): left unchanged")
    return False


def apply(patch: str, module: ModuleType) -> None:
    if not shim.is_loaded() or not _is_known(patch.partition(".")[0]):
        return
    try:
        importlib.import_module(f".{patch}", __package__).install(module)
    except Exception as error:
        shim.warn(f"the companion left {module.__name__} unchanged: {error!r}")
