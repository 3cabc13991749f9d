"""Learns from their reports what the processes that a test starts have done.

The folder is made by the first process that uses ROCm, so a suite that uses none has no file and no descriptor of ours.
Tests mock `os` and `pathlib`, so what runs between their phases is bound at import.
"""

import builtins
import contextlib
import os
import shutil
from json import loads
from os import F_OK, access, getpid, listdir, unlink
from typing import Any

from .. import shim

SETTING = "ROCSHIM_PYTEST_REPORT"


class Children:
    def __init__(self) -> None:
        temporary = os.path.abspath(os.environ.get("TMPDIR") or "/tmp")
        self.folder = os.path.join(temporary if os.path.isdir(temporary) else "/tmp", f"rocshim-{os.urandom(12).hex()}")
        self.counters: dict[str, dict[str, int]] = {}  # of those that still run, by file
        self.before = os.environ.get(SETTING)
        # By this path, a child that outlives pytest cannot make the folder again.
        os.environ[SETTING] = f"{os.path.realpath('/proc/self')}/root{self.folder.replace('%', '%%')}/%p.json"

    def take(self) -> tuple[set[str], bool]:
        """The emulations that have run since the last call, and whether the shim has refused a child's launch."""
        emulations, was_refused = set(), False
        with contextlib.suppress(Exception):
            for name in listdir(self.folder) if access(self.folder, F_OK) else ():
                if report := self._read(name):
                    earlier, self.counters[name] = self.counters.get(name, {}), report["counters"]
                    risen = [each for each, count in self.counters[name].items() if count > earlier.get(each, 0)]
                    emulations |= {shim.EMULATIONS[each] for each in risen if each in shim.EMULATIONS}
                    was_refused |= "refused_launches" in risen
                    if report["complete"]:
                        del self.counters[name]
                        unlink(f"{self.folder}/{name}")
        return emulations, was_refused

    def _read(self, name: str) -> Any:
        """None for this process's own, and for one that is just being written."""
        if name != f"{getpid()}.json":
            with contextlib.suppress(ValueError), builtins.open(f"{self.folder}/{name}", "rb") as file:
                return loads(file.read())
        return None

    def close(self) -> None:
        os.environ.pop(SETTING, None)
        os.environ.update({} if self.before is None else {SETTING: self.before})
        if access(self.folder, F_OK):
            shutil.rmtree(self.folder, ignore_errors=True)
