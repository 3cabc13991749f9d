"""Fits the suite to the runtime that it is given, and says which that is. docs/testing.md has the variables."""

import pytest

from tests.support import runtimes

SUMMARY = pytest.StashKey()


def pytest_configure(config):
    if not hasattr(config, "workerinput"):
        try:
            config.stash[SUMMARY] = runtimes.summary()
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
