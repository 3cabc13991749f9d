"""pytest's hooks. What happened in a test travels on its reports, so that it reaches the summary from xdist workers.

Until a rule covers a file or a process uses ROCm, nothing is changed and nothing is called that a test could mock.
"""

import collections
import contextlib
import os
import sys
from collections.abc import Generator
from typing import Any

import pytest

from .. import PATCHES, mosaic, patching, shim
from . import liveness, rules
from .children import Children
from .lifting import Lift, Lifter, Record

USER_TABLE = "rocshim-skips.ini"
LIFTING = "rocshim-lifting"
Wrapper = Generator[None, Any, None]


def _restore_skip(report: pytest.TestReport, lift: Lift) -> None:
    report.outcome, report.longrepr = "skipped", (lift.path, lift.line, f"Skipped: {lift.reason}")
    vars(report).pop("wasxfail", None)


def _mosaics_refusal(error: BaseException | None) -> BaseException | None:
    """The error itself, or the one that a test had expected to be another."""
    return next((each for each in (error, error and error.__context__) if isinstance(each, mosaic.NotServed)), None)


class Lifting:
    """The hooks that are needed once a rule covers a file."""

    def __init__(self, lifter: Lifter, config: pytest.Config) -> None:
        from . import importing, marks

        self.lifter, self.lift_marks = lifter, marks.lifted
        self.finder = importing.Finder(lifter, config)
        self.fixtures: dict[tuple[str, object], Record] = {}  # that outlast a test, by name and node
        self.files: dict[object, Record] = {}  # by node
        sys.meta_path.insert(0, self.finder)
        config.add_cleanup(self._stop_finding)
        config.pluginmanager.register(self, LIFTING)

    @pytest.hookimpl(hookwrapper=True)
    def pytest_make_collect_report(self, collector: pytest.Collector) -> Wrapper:
        outcome = yield
        if isinstance(collector, pytest.Module) and (
            record := self.lifter.imports.get(os.path.realpath(collector.path))
        ):
            self.files[collector] = record
            if not outcome.excinfo and not outcome.get_result().passed:
                outcome.get_result().rocshim = sorted(record.summary(has_run=False))

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> Wrapper:
        with self.lift_marks(self.lifter, item):
            yield

    @pytest.hookimpl(tryfirst=True, specname="pytest_runtest_setup")
    def pytest_inherit_lifts(self, item: pytest.Item) -> None:
        """The lifts of its file, conftest.py and fixtures were made for this test too."""
        for path, record in self.lifter.imports.items():
            if path.endswith(f"/{rules.CONFTEST}") and item.path.resolve().is_relative_to(os.path.dirname(path)):
                self.lifter.record.take_over(record)
        self.lifter.record.take_over(self.files.get(item.getparent(pytest.Module), Record()))
        for (name, node), record in self.fixtures.items():
            if name in getattr(item, "fixturenames", ()) and node in item.listchain():
                self.lifter.record.take_over(record)
        if lift := self.lifter.doubt_liveness():
            pytest.skip(lift.reason)

    @pytest.hookimpl(hookwrapper=True)
    def pytest_fixture_setup(self, request: pytest.FixtureRequest) -> Wrapper:
        outer, self.lifter.record = self.lifter.record, Record()
        yield
        inner, self.lifter.record = self.lifter.record, outer
        outer.take_over(inner)
        if request.scope != "function" and (inner.lifts or inner.notes):
            self.fixtures[str(request.fixturename), request.node] = inner

    def _stop_finding(self) -> None:
        with contextlib.suppress(ValueError):
            sys.meta_path.remove(self.finder)


class Plugin:
    def __init__(self, table: list[rules.Rule], config: pytest.Config) -> None:
        self.lifting: Lifting | None = config.pluginmanager.get_plugin(LIFTING)
        self.config, self.lifter = config, self.lifting.lifter if self.lifting else Lifter(table)
        self.lifter.rules, self.lifter.by_path = table, {}  # a conftest.py may have set ROCSHIM_SKIPS
        self.children = Children() if liveness.has_gpu() else None
        self.counts, self.refusals = shim.counts(), 0
        self.emulations: set[str] = set()  # of the running test and its children
        self.was_child_refused = self.has_run = False
        self.tests: dict[str, dict[str, None]] = collections.defaultdict(dict)  # by note, in order

    @pytest.hookimpl(tryfirst=True)
    def pytest_pycollect_makemodule(self, module_path: Any) -> None:
        covering = self.lifter.rules_for(str(module_path))
        if covering and not self.lifting:
            self.lifting = Lifting(self.lifter, self.config)
        if covering and self.lifting:
            self.lifting.finder.stems.add(module_path.stem)

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> Wrapper:
        self.lifter.item, self.lifter.record = item, Record()
        self.counts, self.refusals = shim.counts(), shim.counter("refused_launches")
        self.emulations, self.was_child_refused, self.has_run = set(), False, False
        yield
        self.lifter.item = None

    def _judge(self, report: pytest.TestReport, error: BaseException | None) -> None:
        """A lifted test's outcome stands only if it is earned. Each subtest comes here too, before the test does."""
        if report.when == "teardown" or (report.when == "setup" and report.passed):
            return
        self.has_run = not report.skipped or hasattr(report, "wasxfail")
        if not self.has_run:
            return
        lift = self.lifter.doubt_liveness()
        if not lift and report.passed:
            lift = self.lifter.doubt_pass(self.was_child_refused or shim.counter("refused_launches") > self.refusals)
        if not lift and report.failed and (refusal := _mosaics_refusal(error)):
            lift = self.lifter.doubt_failure(str(refusal))
        if lift:
            _restore_skip(report, lift)

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_makereport(self, call: pytest.CallInfo[None]) -> Wrapper:
        outcome = yield
        if outcome.excinfo:
            return
        report, record = outcome.get_result(), self.lifter.record
        if self.children:
            emulations, was_refused = self.children.take()
            self.emulations |= emulations
            self.was_child_refused |= was_refused
        if record.lifts:
            self._judge(report, call.excinfo.value if call.excinfo else None)
        if (problem := shim.simulator_problem()) and report.when != "teardown" and not report.failed:
            report.outcome, report.longrepr = "failed", f"rocsim: {problem}; no GPU is simulated"
            vars(report).pop("wasxfail", None)
        self.emulations |= {each for each, count in shim.counts().items() if count > self.counts.get(each, 0)}
        notes = {f"ran through {each}" for each in self.emulations}
        notes |= record.summary(self.has_run) if report.when == "teardown" else record.notes
        if notes:
            report.rocshim = sorted(notes)

    def pytest_runtest_logreport(self, report: pytest.TestReport | pytest.CollectReport) -> None:
        for note in getattr(report, "rocshim", ()):
            self.tests[note][report.nodeid] = None

    pytest_collectreport = pytest_runtest_logreport

    def pytest_sessionfinish(self) -> None:
        if hasattr(self.config, "workeroutput"):
            self.config.workeroutput["rocshim"] = [sorted(self.lifter.with_file), sorted(self.lifter.matched)]

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: Any) -> None:
        with_file, matched = getattr(node, "workeroutput", {}).get("rocshim", [[], []])
        self.lifter.with_file.update(with_file)
        self.lifter.matched.update(matched)

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        idle = [rule for rule in self.lifter.rules if not rule.is_built_in and rule.name not in self.lifter.matched]
        if self.tests or idle:
            terminalreporter.section("rocshim")
        for note, tests in sorted(self.tests.items()):
            terminalreporter.line(f"{note} ({len(tests)})", bold=True)
            for test in tests:
                terminalreporter.line(f"    {test}")
        for rule in idle:
            what = ("assertion" if rule.waives else "skip") if rule.name in self.lifter.with_file else "collected file"
            terminalreporter.line(f"matched no {what}: [{rule.name}] in {rule.table}", yellow=True)

    def pytest_unconfigure(self) -> None:
        if self.children:
            self.children.close()


def _read_rules(config: pytest.Config) -> list[rules.Rule]:
    tables = [rules.BUILT_IN, *filter(os.path.exists, [os.path.join(config.rootpath, USER_TABLE)])]
    if extra := shim.path_setting("ROCSHIM_SKIPS"):
        tables.append(os.path.expanduser(extra))
    return rules.read(tables)


def pytest_load_initial_conftests(early_config: pytest.Config) -> None:
    with contextlib.suppress(rules.TableError):  # a conftest.py may yet write the table, or name another
        if table := [rule for rule in _read_rules(early_config) if rule.conftests]:
            Lifting(Lifter(table), early_config).finder.stems.add("conftest")


def pytest_collection_finish() -> None:
    """pytest's own import hook comes before the companion's, and takes any module that is named like a test."""
    target = "jax._src.test_util"
    if target in sys.modules and PATCHES[target] not in patching.took_hold:
        patching.apply(PATCHES[target], sys.modules[target])


def pytest_configure(config: pytest.Config) -> None:
    try:
        table = [rule for rule in _read_rules(config) if liveness.has_gpu() or not rule.is_built_in]
    except rules.TableError as error:
        raise pytest.UsageError(f"rocshim: {error}") from error
    config.pluginmanager.register(Plugin(table, config), "rocshim")
