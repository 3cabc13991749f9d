"""Folders laid out as AMD's wheels are, around the real ROCm 6 runtime."""

import re
import subprocess

from tests.support import paths

HIP = "libamdhip64.so.6"
RELEASE = "6.3.3"
# The wheels have their own copies of these under other names, so the system's serve here.
FROM_THE_SYSTEM = ("libelf.so.1", "libz.so.1", "libzstd.so.1")


def install(prefix, packages="lib/python3.12/site-packages"):
    """Returns the new `_rocm_sdk_core`. Like the real one it has sonames alone, and no `llvm` at its top."""
    core = prefix / packages / "_rocm_sdk_core"
    for folder in (prefix / "bin", core / "lib", core / ".info"):
        folder.mkdir(parents=True, exist_ok=True)
    needed = subprocess.run(["ldd", paths.ROCM6_LIB / HIP], capture_output=True, text=True, check=True).stdout
    for name in {HIP, *re.findall(rf"(\S+) => {re.escape(str(paths.ROCM6_LIB))}", needed)} - {*FROM_THE_SYSTEM}:
        (core / "lib" / name).symlink_to(paths.ROCM6_LIB / name)
    (core / ".info/version").write_text(f"{RELEASE}\n")
    (core / "__init__.py").touch()
    return core
