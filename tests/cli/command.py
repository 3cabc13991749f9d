"""Runs the `rocshim` command."""

import json
import os
import subprocess

from tests.support import paths, rig


def environment(**variables):
    inherited = {name: value for name, value in os.environ.items() if not name.startswith(("ROCS", "LD_PRELOAD"))}
    return {**inherited, **variables}


def rocshim(*arguments, program=paths.CLI, cwd=None, **variables):
    command = rig.Gpu().command([program, *arguments])
    return subprocess.run(command, env=environment(**variables), cwd=cwd, capture_output=True, text=True, timeout=600)


def rocshim_json(*arguments, status=0, **keywords):
    done = rocshim(*arguments, "--json", **keywords)
    assert done.returncode == status, done.stdout + done.stderr
    return json.loads(done.stdout)
