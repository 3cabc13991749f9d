"""Opens a HIP library as a test would, and prints as JSON what the process then really has.

usage: python probe.py HIP_LIBRARY
"""

import ctypes
import json
import re
import sys
from pathlib import Path


def loaded():
    """The files of HIP and ROCr that this process has mapped."""
    return set(re.findall(r"/.*/lib(?:amdhip64|hsa-runtime64)\.so[^/\n]*$", Path("/proc/self/maps").read_text(), re.M))


def rocr_version(file):
    """ROCr answers only where it finds a GPU, but its file holds the same text. A build may leave only the name."""
    build = re.search(rb'ROCR BUILD ID: "?([\w.+-]+)', file.read_bytes())
    return build[1].decode().removesuffix("-local-build-unknown") if build else file.name.partition(".so.")[2]


def describe(file):
    hip = ctypes.CDLL(file)
    for compiler in set(re.findall(rb"libamd_comgr\.so\.\d+", Path(file).read_bytes())):
        ctypes.CDLL(compiler.decode())  # HIP opens it only once it has found a GPU
    number = ctypes.c_int()
    hip.hipRuntimeGetVersion(ctypes.byref(number))
    return {
        "hip": f"{number.value // 10**7}.{number.value // 10**5 % 100}.{number.value % 10**5}",
        "rocr": " and ".join(rocr_version(Path(name)) for name in loaded() if "libhsa-runtime64" in name),
        "loaded": sorted(loaded()),
    }


if __name__ == "__main__":
    try:
        print(json.dumps(describe(sys.argv[1])))
    except (OSError, AttributeError) as error:
        sys.exit(str(error))
