"""The pytest plugin, through a second pytest that has nothing but LD_PRELOAD."""

import pytest

from tests.python.pytest_plugin import suite

SUITE = """
import unittest
import pytest

DEVICE = "AMD Radeon RX 7900"

class Attention(unittest.TestCase):
    def test_method_call(self):
        if "Radeon" in DEVICE:
            self.skipTest("too little LDS")

    @unittest.skipIf("Radeon" in DEVICE, "too little LDS")
    def test_decorated(self):
        pass

    def test_other_reason(self):
        self.skipTest("flaky")

    def test_waived(self):
        self.assertIn("__vendor", "text")

@pytest.mark.skipif("Radeon" in DEVICE, reason="too little LDS")
def test_marked():
    pass

@pytest.mark.parametrize("kind", ["tf32", "fp8"])
def test_raised(kind):
    raise unittest.SkipTest("needs a newer GPU")

def test_lifted_and_wrong():
    if "Radeon" in DEVICE:
        pytest.skip("too little LDS")
    answer = 3
    assert answer == 4
"""

TABLE = """
[big tiles]
files = suite_test.py
skip = Radeon
needs = ROCSHIM_LDS

[tf32 only]
files = suite_test.py
tests = test_raised
skip = newer GPU
values = kind=tf32

[vendor name]
files = suite_test.py
waive = __vendor
"""

SPILLING = """
import subprocess, sys
import numpy as np
from tests.support import compiler, hip, rig

def spill():
    source = "KERNEL far(int *x) { extern __shared__ volatile int s[]; s[20000] = 7; *x = s[20000]; }"
    assert hip.run(compiler.kernel(source, rig.CHIP), "far", 1, 1, [np.zeros(1, np.int32)], 98304)[0] == 7

def test_here():
    spill()

def test_in_a_child():
    subprocess.run([sys.executable, "-c", "import suite_test; suite_test.spill()"], check=True)

def test_plain():
    assert 1 + 1 == 2
"""


def run_pytest(folder, *flags, source=SUITE, table=TABLE, **settings):
    return suite.run(folder, {"suite_test.py": source}, table, *flags, conftest=suite.STARTS_HIP, **settings)


@pytest.mark.parametrize("flags", [(), ("--import-mode=importlib",), ("-n", "1")], ids=" ".join)
def test_the_table_lifts_what_it_names_and_nothing_else(flags, tmp_path):
    output = run_pytest(tmp_path, *flags).output
    assert "1 failed, 5 passed, 2 skipped" in output
    assert "assert 3 == 4" in output
    assert "lifted the skip: big tiles (4)" in output
    assert "lifted the skip: tf32 only (1)\n    suite_test.py::test_raised[tf32]" in output
    assert "waived the assertion: vendor name (1)\n    suite_test.py::Attention::test_waived" in output


def test_a_later_run_without_the_shim_skips_again(tmp_path):
    run_pytest(tmp_path)
    assert "1 failed, 7 skipped" in run_pytest(tmp_path, shim=False).output


def test_a_skip_stays_when_its_emulation_is_off(tmp_path):
    assert "2 passed, 6 skipped" in run_pytest(tmp_path, ROCSHIM_LDS="off").output


def test_a_table_saved_on_windows_is_read_from_the_setting(tmp_path):
    (extra := tmp_path / "mine.ini").write_text("\ufeff" + TABLE, newline="\r\n")
    assert "1 failed, 5 passed, 2 skipped" in run_pytest(tmp_path, table="", ROCSHIM_SKIPS=extra).output


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ("[mine]\nfiles = a.py\nskp = x", "[mine]: unknown key 'skp'"),
        ("[mine]\nfiles = a.py\nskip = (", "[mine]: missing )"),
        ("[mine]\nskip = x", "[mine]: it needs 'files'"),
        ("files = a.py", "no section headers"),
    ],
)
def test_a_broken_table_is_named(table, message, tmp_path):
    outcome = run_pytest(tmp_path, table=table)
    assert outcome.status == pytest.ExitCode.USAGE_ERROR
    assert "rocshim-skips.ini" in outcome.log
    assert message in outcome.log


def test_the_summary_lists_the_tests_that_spilled(tmp_path):
    output = run_pytest(tmp_path, source=SPILLING).output
    assert "3 passed" in output
    assert "ran through LDS spill (2)\n    suite_test.py::test_here\n    suite_test.py::test_in_a_child\n" in output
