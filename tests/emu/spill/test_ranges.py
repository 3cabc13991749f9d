"""A spilled range that is not the top, so that the addresses above it have moved."""

from dataclasses import replace

import pytest

from tests.emu.spill import forms, probe, test_forms, test_litmus
from tests.emu.spill.configurations import EVERY, native
from tests.support import rig

# With the chip's own cut the kernel's LDS ends where real LDS does. With a lower one it does not.
QUICK = [
    replace(native(rig.like("gfx1100")), start=20000),
    replace(native(rig.like("gfx1201"), 4096), start=2048),
    replace(native("gfx942"), start=0),
]
SLOW = [replace(each, start=start) for each in EVERY for start in (0, each.cut // 32 * 16) if each.cut]


def on(quick):
    everything = dict.fromkeys(QUICK + SLOW)
    cases = [pytest.param(each, marks=() if each in quick else pytest.mark.slow) for each in everything]
    return pytest.mark.parametrize("moved", cases, ids=str, scope="module")


@pytest.mark.parametrize("group", forms.GROUPS, ids=lambda group: group.__name__)
@on(QUICK)
def test_every_form(moved, group):
    test_forms.test_every_form(moved, group)


@pytest.mark.parametrize("pressure", probe.PRESSURES, ids=str)
@on(QUICK[:1])
def test_live_registers_and_flags_survive(moved, pressure):
    test_forms.test_live_registers_and_flags_survive(moved, pressure)


@on(QUICK[:1])
def test_no_forbidden_outcome(moved):
    """The variables that the litmus tests call low now spill, and the high ones have moved."""
    assert test_litmus.forbidden(replace(moved, start=0), test_litmus.instances(False), 2) == []
