"""pytest's hooks. What happened in a test travels on its reports, so that it reaches the summary from xdist workers."""

import collections
import contextlib
import json
import os
import shutil
import sys
import tempfile
from collections.abc import Generator
from pathlib import Path
from typing import Any

import pytest

from .. import shim
from . import lifting, rules

USER_TABLE = "rocshim-skips.ini"


def _describe(rule: rules.Rule) -> str:
    return f"{'waived the assertion' if rule.waives else 'lifted the skip'}: {rule.name}"


class ChildReports:
    """Has the processes that tests start write a copy of their report here."""

    def __init__(self) -> None:
        self.folder = Path(tempfile.mkdtemp(prefix="rocshim-"))
        os.environ["ROCSHIM_PYTEST_REPORT"] = str(self.folder / "%p.json")

    def take(self) -> set[str]:
        found = set()
        for report in self.folder.glob("*.json"):
            with contextlib.suppress(OSError, ValueError, KeyError):
                counters = json.loads(report.read_text())["counters"]
                found |= {text for name, text in shim.EMULATIONS.items() if counters.get(name)}
                report.unlink()
        return found


class Plugin:
    def __init__(self, table: list[rules.Rule]) -> None:
        self.finder = lifting.Finder(table, self.on_lift)
        self.children = ChildReports()
        self.counts = shim.counts()
        self.notes: set[str] = set()  # of the running test
        self.decorator_notes: dict[str, set[str]] = collections.defaultdict(set)
        self.tests: dict[str, dict[str, None]] = collections.defaultdict(dict)  # by note, in order

    def on_lift(self, rule: rules.Rule, decorated: str | None) -> None:
        (self.decorator_notes[decorated] if decorated else self.notes).add(_describe(rule))

    @pytest.hookimpl(tryfirst=True)
    def pytest_pycollect_makemodule(self, module_path: Path) -> None:
        self.finder.watch(str(module_path))

    def pytest_runtest_logstart(self) -> None:
        self.counts = shim.counts()
        self.notes.clear()

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_makereport(self, item: pytest.Item) -> Generator[None, Any, None]:
        report = (yield).get_result()
        emulations = {*(shim.counts() - self.counts), *self.children.take()}
        for node in item.listchain():
            self.notes |= self.decorator_notes.get(node.name.partition("[")[0], set())
        report.rocshim = sorted({*self.notes, *(f"ran through {emulation}" for emulation in emulations)})

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        for note in getattr(report, "rocshim", ()):
            self.tests[note][report.nodeid] = None

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        if self.tests:
            terminalreporter.section("rocshim")
        for note, tests in sorted(self.tests.items()):
            terminalreporter.line(f"{note} ({len(tests)})", bold=True)
            for test in tests:
                terminalreporter.line(f"    {test}")

    def pytest_unconfigure(self) -> None:
        with contextlib.suppress(ValueError):
            sys.meta_path.remove(self.finder)
        shutil.rmtree(self.children.folder, ignore_errors=True)


def pytest_configure(config: pytest.Config) -> None:
    tables = [rules.BUILT_IN, *filter(Path.exists, [config.rootpath / USER_TABLE])]
    if extra := os.environ.get("ROCSHIM_SKIPS", "").strip():
        tables.append(Path(extra).expanduser())
    try:
        plugin = Plugin(rules.read(tables))
    except rules.TableError as error:
        raise pytest.UsageError(f"rocshim: {error}") from error
    sys.meta_path.insert(0, plugin.finder)
    config.pluginmanager.register(plugin, "rocshim")
