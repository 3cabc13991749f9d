"""Each built-in rule has a use: in a release of JAX, as scripts/check_skips.py finds, or in AMD's branches."""

import os
import re
import subprocess
import sys

import pytest

from tests.python.pytest_plugin import suite
from tests.support import paths

BUILT_IN = (paths.ROOT / "python/rocshim_companion/pytest/skips.ini").read_text()


def check(*arguments):
    command = [sys.executable, paths.ROOT / "scripts/check_skips.py", *arguments]
    environment = {**os.environ, "PYTHONPATH": str(paths.ROOT / "python")}
    return subprocess.run(command, env=environment, capture_output=True, text=True)


def test_each_has_been_seen_to_match():
    done = check()
    assert done.returncode == 0, done.stderr


RELEASE = """
class Tiles:
    def setUp(self):
        self.skipTest("not set up")

    def test_large(self):
        if on_rocm():
            self.skipTest("REASON")
        self.assertTrue(vendor())

    def test_small(self):
        try:
            launch()
        except Error:
            self.skipTest("it failed")
        check()
"""


@pytest.fixture(scope="module")
def clone(tmp_path_factory):
    folder = tmp_path_factory.mktemp("jax")
    git = ["git", "-C", folder, "-c", "user.name=Test", "-c", "user.email=test@example.org"]
    environment = {"PATH": os.environ["PATH"]}  # no user's hooks or signing
    subprocess.run([*git, "init", "-q"], env=environment, check=True)
    (folder / "tests").mkdir()
    for version, reason in {"0.6.2": "too old", "0.9.1": "early", "0.12.0": "late", "0.99.0": "too new"}.items():
        (folder / "tests/tiles_test.py").write_text(RELEASE.replace("REASON", reason))
        for step in (["add", "."], ["commit", "-qm", version], ["tag", f"jax-v{version}"]):
            subprocess.run([*git, *step], env=environment, check=True)
    return folder


def table(rules):
    return "".join(suite.rule(name, **{"files": "tiles_test.py", "skip": "on_rocm", **rules[name]}) for name in rules)


USED = {
    "in one version": {"skip": "late"},
    "by its condition": {"tests": "test_l*"},
    "by a test's id": {"skip": "not set up", "tests": "Tiles::test_large3"},
    "waiver": {"waive": "vendor"},
}
IDLE = {
    "file": {"files": "other_test.py"},
    "second file": {"files": "tiles_test.py other_test.py"},
    "text": {"skip": "absent"},
    "function": {"tests": "test_small"},
    "second function": {"tests": "test_large test_huge"},
    "id": {"skip": "not set up", "tests": "Tiles::test_huge3"},
    "unsupported versions": {"skip": "too (old|new)"},
    "always kept": {"skip": "it failed"},
    "an assertion is no skip": {"skip": "vendor"},
}


def test_a_rule_that_matches_nothing_fails_the_check(clone, tmp_path):
    (tmp_path / "table").write_text(table(USED | IDLE))
    options = ["--table", tmp_path / "table", "--record", tmp_path / "record"]
    for done in (check(clone, *options), check(*options)):
        assert (done.returncode, re.findall(r"\[(.*)\]", done.stderr)) == (1, list(IDLE))
    assert "[in one version] 0.12.0\n" in (tmp_path / "record").read_text()


@pytest.mark.parametrize("change", [{"skip": "later"}, {"files": "other_test.py"}, {"tests": "test_huge"}], ids=str)
def test_a_changed_rule_has_to_be_seen_again(change, clone, tmp_path):
    (tmp_path / "table").write_text(table({"tiles": {}}))
    options = ["--table", tmp_path / "table", "--record", tmp_path / "record"]
    assert check(clone, *options).returncode == check(*options).returncode == 0
    (tmp_path / "table").write_text(table({"tiles": change}))
    assert "[tiles] has not been seen to match" in check(*options).stderr


def test_a_folder_without_tags_leaves_the_record_alone(tmp_path):
    subprocess.run(["git", "init", "-q", tmp_path], check=True)
    done = check(tmp_path, "--record", tmp_path / "record")
    assert done.returncode == 1 and "git fetch --tags" in done.stderr
    assert not (tmp_path / "record").exists()


AMDS_TEST = """
import unittest
device_kind = "AMD Radeon AI PRO R9700"

class Test(unittest.TestCase):
    def NAME(self, algorithm="TF32_TF32_F32"):
        if "Radeon" in device_kind:
            self.skipTest("Not on Navi")
        self.assertTrue(algorithm)

    def test_other(self):
        if "Radeon" in device_kind:
            self.skipTest("Not on Navi")
        self.fail()
"""
AMDS_SET_UP = """
class Attention(unittest.TestCase):
    def setUp(self):
        if "Radeon" in device_kind:
            self.skipTest("Not on Navi")

    def test_set_up(self):
        self.assertTrue(device_kind)
"""
AMDS_BRANCH = {
    "pallas/gpu_ops_test.py": AMDS_TEST.replace("NAME", "test_fused_attention_bwd") + AMDS_SET_UP,
    "lax_test.py": AMDS_TEST.replace("NAME", "testDotAlgorithm"),
    "multiprocess_gpu_test.py": AMDS_TEST.replace("NAME", "test_distributed_jax_visible_devices"),
    "jax/__init__.py": "from . import version",
    "jax/version.py": "__version__ = '0.8.2'",
}
AS_IF_PATCHED = "import jax, rocshim_companion.patching\nrocshim_companion.patching.took_hold['jax.tf32'] = True\n"


@pytest.mark.simulator("it counts on virtual GPUs")
def test_the_rules_for_amds_branches(tmp_path):
    run = suite.run(tmp_path, AMDS_BRANCH, conftest=suite.STARTS_HIP + AS_IF_PATCHED)
    assert (len(run.named("passed")), run.named("skipped"), run.status) == (4, {"Test::test_other"}, 0), run.output
    on_radeon = re.findall(r"^\[(.*)\]\n(?:\w.*\n)*skip = .*Radeon", BUILT_IN, re.MULTILINE)
    assert sorted(re.findall(r"lifted the skip: (.*) \(", run.output)) == sorted(on_radeon)
