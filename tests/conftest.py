"""Fits the suite to the runtime and the GPU that it is given, and names them. docs/testing.md has the variables."""

import pytest

from tests.support import hardware, runtimes

SUMMARY = pytest.StashKey()
ON_THE_CARD = "on the card"


def pytest_addoption():
    """The first hook that pytest calls, before any other conftest.py imports the rig."""
    try:
        runtimes.chosen()
        hardware.card()
    except runtimes.BadSetting as error:
        raise pytest.UsageError(error) from None


@pytest.hookimpl(wrapper=True)
def pytest_cmdline_main(config):
    if hardware.card():
        config.option.numprocesses = 0  # tests measure the card's free memory, and fill it with cooperative grids
        config.option.reportchars = "s" + config.option.reportchars
        config.option.fold_skipped = False
    return (yield)


def pytest_configure(config):
    if not hasattr(config, "workerinput"):
        try:
            config.stash[SUMMARY] = [*runtimes.summary(), hardware.summary()]
        except runtimes.BadSetting as error:
            raise pytest.UsageError(error) from None


@pytest.hookimpl(trylast=True)
def pytest_sessionstart(session):
    """`pytest_report_header` would be silent under -q."""
    if terminal := session.config.pluginmanager.get_plugin("terminalreporter"):
        for line in session.config.stash.get(SUMMARY, []):
            terminal.write_line(line)


def repeats(items, major):
    """The cases that differ from another only in `rocm`. The one that asks for the nearest version is no repeat."""
    groups = {}
    for item in items:
        if "rocm" in (parameters := item.callspec.params if hasattr(item, "callspec") else {}):
            others = repr([value for name, value in parameters.items() if name != "rocm"])
            groups.setdefault((item.parent, item.originalname, others), []).append(item)
    ranked = (sorted(group, key=lambda item: abs(item.callspec.params["rocm"] - major)) for group in groups.values())
    return [item for group in ranked for item in group[1:]]


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(config, items):
    if runtime := runtimes.chosen():
        dropped = repeats(items, runtime.major)
        config.hook.pytest_deselected(items=dropped)
        items[:] = [item for item in items if item not in dropped]


def pytest_runtest_setup(item):
    for marker in item.iter_markers("installed_rocm"):
        if runtimes.chosen():
            pytest.skip(f"it is about the ROCm of `make setup`: {marker.args[0]}")
    if hardware.card():
        for marker in item.iter_markers("simulator"):
            pytest.skip(f"it needs the software GPU: {marker.args[0]}")
        if "WorkerDied" in item.function.__code__.co_names:
            pytest.skip("it needs the software GPU: its process is to die, perhaps of a GPU fault")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item):
    if not hardware.card():
        return (yield)
    from tests.support import rig  # whose import needs good settings

    rig.skips.clear()
    before = rig.Gpu.uses
    try:
        return (yield)
    finally:
        item.user_properties.append((ON_THE_CARD, rig.Gpu.uses > before))
        if rig.skips:
            pytest.skip(rig.skips[0])


def pytest_terminal_summary(terminalreporter):
    """Many tests need no GPU, so pytest's own count says little about the card."""
    if card := hardware.card():
        passed, failed = (
            sum((ON_THE_CARD, True) in getattr(report, "user_properties", ()) for report in reports)
            for reports in (terminalreporter.getreports("passed"), terminalreporter.getreports("failed"))
        )
        if passed or failed:
            terminalreporter.write_line(f"On the card: {passed} passed, {failed} failed. It is {card}")
