"""Under `rocshim run`, takes a library that the loader could not find from the ROCm that pip installed.

It acts only after a load has failed, so whatever finds a ROCm by itself keeps it. Imports wait until then too.
"""

from __future__ import annotations

import _imp
import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable
    from typing import Any

NOT_FOUND = ": cannot open shared object file"


def _files(folders: Iterable[str], pattern: str) -> list[str]:
    import glob

    return [path for folder in folders for path in sorted(glob.glob(os.path.join(glob.escape(folder), pattern)))]


def _has_another_rocm(core: str) -> bool:
    """Two cannot share a process, and the first to load takes the sonames.

    So one that is only installed counts too: a script that misses HIP by one name may try others, or go on to import a
    package that brings its own, as PyTorch's wheels for ROCm 7.2 do.
    """
    import ctypes.util

    with open("/proc/self/maps", errors="surrogateescape") as maps:
        others = [line[line.index("/") : -1] for line in maps if "/libhsa-runtime64.so" in line]
    if not others:
        roots = filter(None, [os.environ.get("ROCM_PATH"), sys.prefix, *_files(["/opt"], "rocm*")])
        folders = [*filter(None, os.environ.get("LD_LIBRARY_PATH", "").split(":")), *_files(roots, "lib")]
        packages = map(os.path.dirname, _files(map(str, sys.path), "[!_]*/__init__.py"))
        folders += _files(packages, "lib") + _files(map(str, sys.path), "*.libs")
        others = _files(folders, "libamdhip64*.so*")
    ours = _files([core], "lib/libhsa-runtime64.so*") + _files([core], "lib/libamdhip64.so*")
    if not others:
        return ctypes.util.find_library("amdhip64") is not None
    return not all(os.path.exists(path) and any(os.path.samefile(path, file) for file in ours) for path in others)


def _find(name: str, offered: str) -> str | None:
    """This Python's own wheel comes before the command's. A wheel has `libamdhip64.so` only under its soname."""
    import glob

    core = [*_files(map(str, sys.path), "_rocm_sdk_core*"), offered][0]
    folders = [f"{core}/lib", *_files([os.path.dirname(core)], "_rocm_sdk_libraries*/lib")]
    paths = _files(folders, glob.escape(name)) or _files(folders, f"{glob.escape(name)}.[0-9]*")
    return paths[0] if paths and not _has_another_rocm(core) else None


def _with_fallback(load: Callable[..., Any], offered: str) -> Callable[..., Any]:
    def load_or_supply(wanted: object, *arguments: object) -> Any:
        supplied = set()
        while True:
            try:
                return load(wanted, *arguments)
            except (ImportError, OSError) as error:
                name, missing, _ = str(error).partition(NOT_FOUND)
                path = _find(name, offered) if missing and "/" not in name else None
                if not path or path in supplied:
                    raise
                supplied.add(path)
                if isinstance(wanted, (str, bytes)) and os.fsdecode(wanted) == name:
                    wanted = path
                    continue
                import ctypes

                # Something needs it. Once it is loaded by its path, the loader knows it by its soname.
                try:
                    ctypes.CDLL(path)
                except OSError as cause:
                    raise error from cause

    return load_or_supply


def install(offered: str) -> None:
    """Serves ctypes and extension modules. `offered` is the `_rocm_sdk_core` that the command found."""
    try:
        import ctypes
    except ImportError:
        return
    ctypes._dlopen = _with_fallback(ctypes._dlopen, offered)  # type: ignore[attr-defined]
    _imp.create_dynamic = _with_fallback(_imp.create_dynamic, offered)
