"""Builds the helpers that only some tests need."""

import fcntl
import functools
import os
import subprocess

from tests.support import paths


@functools.cache
def built(name):
    """The up-to-date file `name` in the build folder. Parallel tests take turns, so none runs a half-written one."""
    build = os.path.relpath(paths.BUILD, paths.ROOT)
    environment = {name: value for name, value in os.environ.items() if name != "MAKEFLAGS"}
    paths.BUILD.mkdir(parents=True, exist_ok=True)
    with (paths.BUILD / "make.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        command = ["make", "-s", f"BUILD={build}", f"{build}/{name}"]
        subprocess.run(command, cwd=paths.ROOT, env=environment, check=True, stdout=subprocess.DEVNULL)
    return paths.BUILD / name
