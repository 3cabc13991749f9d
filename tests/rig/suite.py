"""Runs pytest afresh, as a user who sets the TEST_ variables would."""

import os
import re
import subprocess
import sys

from tests.support import hardware, paths


def run(*arguments, **variables):
    """Its exit status, its output, and each test's `PASSED`, `FAILED` or reason to skip."""
    outer = ("TEST_HARDWARE", "PYTEST_", "ROCSIM_", "LD_PRELOAD", *hardware.SELECTIONS)
    environment = {name: value for name, value in os.environ.items() if not name.startswith(outer)}
    done = subprocess.run(
        [sys.executable, "-m", "pytest", "-q", "-rpf", "-p", "no:cacheprovider", *arguments],
        env=environment | {"COLUMNS": "500"} | {name: str(value) for name, value in variables.items()},
        cwd=paths.ROOT,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=900,
    )
    lines = re.findall(r"^(PASSED|FAILED|SKIPPED) \S+::(\S+)(?: - Skipped: (.*))?", done.stdout, re.MULTILINE)
    return done.returncode, done.stdout, {name: reason or verdict for verdict, name, reason in lines}
