"""Where the build and the dependencies are."""

import contextlib
import hashlib
import os
import sys
from pathlib import Path


def preloadable(folder):
    """LD_PRELOAD splits at spaces and colons, so a folder that has one is named through a link."""
    if not set(str(folder)) & set(" :"):
        return folder
    (links := Path(f"/tmp/rocshim-test-links-{os.geteuid()}")).mkdir(0o700, exist_ok=True)
    if links.lstat().st_uid != os.geteuid():
        raise PermissionError(f"{links} belongs to another user")
    link = links / hashlib.sha256(bytes(folder.resolve())).hexdigest()[:16]
    with contextlib.suppress(FileExistsError):
        link.symlink_to(folder.resolve())
    return link


ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("TEST_BUILD", ROOT / "build"))
DEPS = Path(os.environ.get("DEPS") or Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "rocshim")

SHIM = preloadable(BUILD) / "librocshim.so"
SIM = preloadable(BUILD) / "librocsim.so"
CLI = BUILD / "rocshim"

CACHE = DEPS / "compiled"
OLD_TRITON = DEPS / "triton/3.6.0"
ROCM_INCLUDE = DEPS / "include"
ROCM6_LIB = DEPS / "rocm6/lib"
DEVICE_LIBS = ROCM6_LIB / "amdgcn/bitcode"
SID = DEPS / "sid"
SID_LIB = SID / "usr/lib/x86_64-linux-gnu"


def python_path(*folders, triton=None):
    """For a test's child. `triton`, or else TEST_TRITON, is a version that set-up has put beside the usual one."""
    triton = triton or os.environ.get("TEST_TRITON")
    return os.pathsep.join(map(str, [*([DEPS / "triton" / triton] if triton else []), ROOT, *folders]))


if __name__ == "__main__":
    print(preloadable(Path(sys.argv[1])))
