"""Runs a second pytest, which has nothing but LD_PRELOAD."""

import json
import sys
from dataclasses import dataclass

from tests.support.rig import Gpu

STARTS_HIP = "import ctypes\nfrom tests.support import hip\nhip.get('hipGetDeviceCount', kind=ctypes.c_int)\n"

# Writes down each test's outcome. It awaits `async` tests, as pytest's plugins for them do.
RECORDER = """
import asyncio, inspect, json, pytest

outcomes = {}

def pytest_runtest_logreport(report):
    if report.when == "call" or not report.passed:
        outcomes[report.nodeid.partition("::")[2]] = report.outcome

def pytest_collectreport(report):
    if not report.passed:
        outcomes[report.nodeid] = report.outcome

def pytest_pyfunc_call(pyfuncitem):
    if inspect.iscoroutinefunction(pyfuncitem.obj):
        asyncio.run(pyfuncitem.obj())
        return True

def pytest_unconfigure(config):
    if not hasattr(config, "workerinput"):
        (config.rootpath / "outcomes.json").write_text(json.dumps(outcomes))
"""


@dataclass
class Run:
    outcomes: dict  # by the test's id without its file; for a file that was not collected, by its name
    output: str
    log: str
    status: int

    def named(self, outcome):
        return {test for test, its in self.outcomes.items() if its == outcome}


def rule(name="tiles", files="test_*.py", skip="too little LDS", **keys):
    keys = {"files": files, "skip": None if "waive" in keys else skip, **keys}
    return f"[{name}]\n" + "".join(f"{key} = {value}\n" for key, value in keys.items() if value is not None)


def run(folder, files, table="", *flags, conftest="", gpu=None, **settings):
    recorded = folder / "outcomes.json"
    files = {"pytest.ini": "[pytest]\n", "conftest.py": RECORDER + conftest, **files}
    for name, text in (files | ({"rocshim-skips.ini": table} if table else {})).items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text, newline="")
    recorded.unlink(missing_ok=True)
    done = (gpu or Gpu(**settings)).run(sys.executable, "-m", "pytest", "-q", *flags, cwd=folder, check=False)
    return Run(json.loads(recorded.read_text()) if recorded.exists() else {}, done.value, done.log, done.status)
