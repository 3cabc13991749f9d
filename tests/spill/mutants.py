"""Settings that make a `Gpu` run the shim of mutate.c."""

import fcntl
import functools
import os
import subprocess

from tests.support import paths


@functools.cache
def _library():
    library = paths.BUILD / "tests/librocshim-mutant.so"
    build = os.path.relpath(paths.BUILD, paths.ROOT)
    environment = {name: value for name, value in os.environ.items() if name != "MAKEFLAGS"}
    with paths.SHIM.open("rb") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        command = ["make", "-s", f"BUILD={build}", f"{build}/tests/{library.name}"]
        subprocess.run(command, cwd=paths.ROOT, env=environment, check=True, stdout=subprocess.DEVNULL)
    return library


def settings(tag, edit):
    return {"LD_PRELOAD": f"{_library()} {paths.SIM}", "MUTANT_TAG": tag, "MUTANT_EDIT": edit}
