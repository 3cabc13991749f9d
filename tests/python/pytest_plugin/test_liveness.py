"""A skip is lifted only where its emulation is live in the process."""

import ctypes

import pytest

from tests.python.pytest_plugin import suite
from tests.support import hip, paths
from tests.support.rig import Gpu

SETTINGS = ("LDS", "GPUS", "ATOMICS", "TF32")
TABLE = "".join(suite.rule(name, skip=f"no {name}", needs=f"ROCSHIM_{name}") for name in SETTINGS)
TESTS = "import pytest\n" + "".join(
    f'\ndef test_{name}():\n    pytest.skip("no {name}")\n    open("{name}", "w").close()\n' for name in SETTINGS
)
UNKNOWN_TRITON = {"triton/__init__.py": "__version__ = '99.0'", "triton/language/semantic.py": ""}


@pytest.mark.parametrize(
    ("settings", "live", "why_not"),
    [
        ({}, "LDS GPUS ATOMICS TF32", ""),
        ({"ROCSHIM_ATOMICS": "NO", "ROCSHIM_LDS": "32k"}, "GPUS TF32", "no more LDS than the GPU has"),
        ({"HIP_VISIBLE_DEVICES": 0, "ROCSHIM_TF32": "off"}, "LDS ATOMICS", "sees no further GPUs"),
        ({"DEBUG_CLR_DIRECT_DOORBELL": 1}, "GPUS", "HIP rings its doorbells past the shim"),
        ({"ROCSIM_GPUS": "gfx90a", "HSA_OVERRIDE_GFX_VERSION": "9.0.8"}, "GPUS", "the GPU is not supported"),
        ({"HIP_VISIBLE_DEVICES": -1}, "", "HIP has no GPU"),
    ],
    ids=["all", "settings", "one GPU", "launches unseen", "unknown chip", "no GPU"],
)
@pytest.mark.simulator("it counts on one real GPU")
def test_the_shim_reports_what_took_hold(settings, live, why_not, tmp_path):
    conftest = "import ctypes, os\nctypes.CDLL(os.environ['HIP_LIBRARY']).hipInit(0)\n"
    run = suite.run(tmp_path, {"test_needs.py": TESTS}, TABLE, conftest=conftest, **settings)
    assert run.named("passed") == {f"test_{name}" for name in live.split()}
    assert len(run.named("passed") | run.named("skipped")) == len(SETTINGS)
    assert {name for name in SETTINGS if (tmp_path / name).exists()} == set(live.split())
    assert why_not in run.output


def ask_a_shim_that_came_too_late():
    hip.synchronize()
    shim, why_not = ctypes.CDLL(str(paths.SHIM)), ctypes.c_char_p()
    return shim.rocshim_live(b"ROCSHIM_LDS", ctypes.byref(why_not)), why_not.value


def test_a_rocm_that_runs_without_the_shim_is_not_waited_for():
    outcome = Gpu(shim=False).call_fresh(ask_a_shim_that_came_too_late)
    assert outcome.value == (0, b"this ROCm has not started the shim")


def test_a_library_that_is_left_unpatched_keeps_its_skips(tmp_path):
    conftest = suite.STARTS_HIP + "import triton.language.semantic\n"
    run = suite.run(tmp_path, {"test_needs.py": TESTS, **UNKNOWN_TRITON}, TABLE, conftest=conftest)
    assert run.named("skipped") == {"test_TF32"}
    assert "the patch triton.tf32 has stepped aside" in run.output


LATE = """
import ctypes, os, pytest, unittest
from tests.support import hip

@pytest.mark.skipif(True, reason="no LDS")
def test_too_early():
    open("early", "w")

class Case(unittest.TestCase):
    def test_a_failure_beside_a_skip(self):
        with self.subTest():
            self.skipTest("no LDS")
            open("early", "w")
        assert False

def test_settings_can_still_be_chosen():
    assert not ctypes.CDLL(None).rocshim_active()
    os.environ.update(ROCSHIM_GPUS="3", ROCSIM_GPUS="gfx1100,gfx1100")
    assert hip.get("hipGetDeviceCount", kind=ctypes.c_int).value == 3

@pytest.mark.skipif(True, reason="no TF32")
def test_a_patch_steps_aside_within_the_test():
    import triton.language.semantic
    assert False

@pytest.mark.skipif(True, reason="no LDS")
def test_a_real_failure():
    assert False
"""


@pytest.mark.simulator("it chooses the simulator's GPUs")
def test_before_rocm_has_started_nothing_is_lifted_started_or_fixed(tmp_path):
    run = suite.run(tmp_path, {"test_late.py": LATE, **UNKNOWN_TRITON}, TABLE)
    assert run.outcomes == {
        "test_too_early": "skipped",
        "Case::test_a_failure_beside_a_skip": "failed",
        "test_settings_can_still_be_chosen": "passed",
        "test_a_patch_steps_aside_within_the_test": "skipped",
        "test_a_real_failure": "failed",
    }
    assert not (tmp_path / "early").exists()
    assert "ROCSHIM_LDS is not live: ROCm has not been started; start it in conftest.py" in run.output


AT_THE_TOP = """
import pytest
pytest.skip("no TF32", allow_module_level=True)
import triton.language.semantic, needs_tf32
"""
SUBTESTS = """
import unittest

class Case(unittest.TestCase):
    def test(self):
        self.skipTest("no TF32")
        import triton.language.semantic
        for fails in (True, False):
            with self.subTest():
                assert not fails
        assert False
"""


@pytest.mark.parametrize(
    ("source", "name"), [(AT_THE_TOP, "test_it.py"), (SUBTESTS, "Case::test")], ids=["file", "subtests"]
)
def test_a_skip_comes_back_when_a_patch_steps_aside_after_it(source, name, tmp_path):
    run = suite.run(tmp_path, {"test_it.py": source, **UNKNOWN_TRITON}, TABLE, conftest=suite.STARTS_HIP)
    assert run.outcomes == {name: "skipped"}, run.output
    assert "kept the skip: TF32: ROCSHIM_TF32 is not live: the patch triton.tf32 has stepped aside (1)" in run.output
    assert run.status in (pytest.ExitCode.OK, pytest.ExitCode.NO_TESTS_COLLECTED)


def test_a_patch_is_tried_before_a_skip_that_needs_it_is_lifted(tmp_path):
    files = {**UNKNOWN_TRITON, "triton/__init__.py": "__version__ = '3.9'", "test_it.py": TESTS}
    table = suite.rule(skip="no TF32", needs="triton.tf32")
    run = suite.run(tmp_path, files, table, conftest=suite.STARTS_HIP + "import triton\n")
    assert "the patch triton.tf32 has stepped aside" in run.output
    assert not (tmp_path / "TF32").exists()


LIKE_JAX = {
    "nn_test.py": """
import unittest
def _check_cudnn_backend(): return False

class Test(unittest.TestCase):
    def testDotProductAttention(self):
        self.assertTrue(_check_cudnn_backend())

    def testScaledMatmul(self):
        raise unittest.SkipTest("Needs compute capability 10.0 or higher.")
        open("ran", "w")
""",
    "pallas/gpu_ops_test.py": """
import pytest
def test_fused_attention_fwd():
    if "Radeon":
        pytest.skip("too little LDS")
    open("attention", "w")
""",
}


@pytest.mark.parametrize("starts_hip", [False, True])
def test_built_in_rules_need_rocm_and_their_patches(starts_hip, tmp_path):
    jax = {"jax/__init__.py": "from . import version", "jax/version.py": "__version__ = '99.0'"}
    run = suite.run(tmp_path, LIKE_JAX | jax, conftest="import jax\n" + suite.STARTS_HIP * starts_hip)
    assert run.outcomes == {
        "Test::testDotProductAttention": "failed",
        "Test::testScaledMatmul": "skipped",
        "test_fused_attention_fwd": "passed" if starts_hip else "skipped",
    }
    assert not (tmp_path / "ran").exists()
    assert (tmp_path / "attention").exists() == ("= rocshim =" in run.output) == starts_hip


@pytest.mark.simulator("its settings")
def test_a_mistyped_chip_fails_a_test_that_falls_back_to_the_cpu(tmp_path):
    source = "import os\ndef test_before(): pass\ndef test_falls_back(): os.path.exists('/dev/kfd')\n"
    run = suite.run(tmp_path, {"test_cpu.py": source}, gpu=Gpu(ROCSIM_GPUS="mi300x"))
    assert run.outcomes == {"test_before": "passed", "test_falls_back": "failed"}
    assert 'ROCSIM_GPUS: "mi300x" is not one of' in run.output
