"""Where the build and the dependencies are."""

import os
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("TEST_BUILD", ROOT / "build"))
DEPS = Path(os.environ.get("DEPS") or Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "rocshim")

SHIM = BUILD / "librocshim.so"
SIM = BUILD / "librocsim.so"
CLI = BUILD / "rocshim"

CACHE = DEPS / "compiled"
OLD_TRITON = DEPS / "old-triton"
ROCM_INCLUDE = DEPS / "include"
ROCM6_LIB = DEPS / "rocm6/lib"
DEVICE_LIBS = ROCM6_LIB / "amdgcn/bitcode"
SID = DEPS / "sid"
SID_LIB = SID / "usr/lib/x86_64-linux-gnu"
