"""The ways in which people write a skip."""

import pytest

from tests.python.pytest_plugin import suite

PRELUDE = """
import subprocess, unittest, pytest
from helpers import from_elsewhere
SMALL = True
named = pytest.mark.skipif(SMALL, reason="too little LDS")
named_for_unittest = unittest.skipIf(SMALL, "too little LDS")
def made(): return pytest.mark.skipif(SMALL, reason="too little LDS")
def forgetful(function): return lambda: function()
def skipIf(condition, reason):
    return lambda function: (lambda: pytest.skip("by its own means")) if condition else function
def require():
    name = str("Radeon")
    if name == "Radeon":
        pytest.skip("too little LDS")
def lds_limit():
    done = subprocess.run(["echo", "64"], capture_output=True)
    return int(done.stdout) if done.returncode == 0 else 32
@pytest.fixture(scope="module")
def device():
    if SMALL:
        pytest.skip("too little LDS")
"""
HELPERS = 'import pytest\nfrom_elsewhere = pytest.mark.skipif(True, reason="there is too little LDS")'
DECORATORS = [
    'pytest.mark.skipif(SMALL, reason="too little LDS")',
    'pytest.mark.skipif(condition=SMALL, reason="too little LDS")',
    'pytest.mark.skipif("SMALL", reason="too little LDS")',
    'pytest.mark.skipif(False, SMALL, reason="too little LDS")',
    'pytest.mark.skip(reason="too little LDS")',
    'unittest.skipIf(SMALL, "too little LDS")',
    'unittest.skipIf(condition=SMALL, reason="too little LDS")',
    'unittest.skipUnless(not SMALL, "too little LDS")',
    'unittest.skip("too little LDS")',
    "named",
    "named_for_unittest",
    "made()",
    "from_elsewhere",
]
BODIES = [
    'pytest.skip("too little LDS")\n    BODY',
    'if SMALL:\n        raise unittest.SkipTest("too little LDS")\n    BODY',
    'if SMALL:\n        return pytest.skip("too little LDS")\n    BODY',
    'if SMALL:\n        pytest.skip("too little LDS")\n        return\n    BODY',
    'if SMALL:\n        pytest.skip("too little LDS")\n    else:\n        BODY',
    'if not SMALL:\n        BODY\n    else:\n        pytest.skip("too little LDS")',
    'name = str("Radeon")\n    if name:\n        pytest.skip("too little LDS")\n    BODY',
    "return_residual = bool(1)\n    if return_residual and 5 % 4 != 0:\n"
    '        pytest.skip("too little LDS")\n    BODY',
    'if False:\n        n = int(0)\n    elif True:\n        if SMALL:\n            pytest.skip("too little LDS")\n'
    "        n = int(1)\n    BODY",
    "require()\n    BODY",
    'if 96 > lds_limit():\n        pytest.skip("too little LDS")\n    BODY',
    'try:\n        if SMALL:\n            pytest.skip("too little LDS")\n'
    "        BODY\n    except OSError:\n        pass",
]
FORMS = [
    *(f"@{each}\ndef test_NAME():\n    BODY" for each in DECORATORS),
    *(f"@{each}\nasync def test_NAME():\n    BODY" for each in DECORATORS),
    *(f"@{each}\nclass TestNAME:\n    def test(self):\n        BODY" for each in DECORATORS if "unittest" not in each),
    *(
        f"@{each}\nclass CaseNAME(unittest.TestCase):\n    def setUp(self):\n        self.x = 1\n"
        "    def test(self):\n        self.x\n        BODY"
        for each in DECORATORS
    ),
    *(f"{kind}def test_NAME():\n    {body}" for body in BODIES for kind in ("", "async ")),
    '@pytest.mark.parametrize("n", [pytest.param(1, marks=named)])\ndef test_NAME(n):\n    BODY',
    '@pytest.mark.parametrize("n", [pytest.param(1, marks=[pytest.mark.skip("too little LDS")])])\n'
    "def test_NAME(n):\n    BODY",
    "@forgetful\n@named_for_unittest\ndef test_NAME():\n    BODY",
    '@skipIf(SMALL, "too little LDS")\ndef test_NAME():\n    BODY',
    "def test_NAME(device):\n    BODY",
    "class CaseNAME(unittest.TestCase):\n    def setUp(self):\n        super().setUp()\n"
    '        if SMALL:\n            self.skipTest("too little LDS")\n'
    "    def test(self):\n        BODY",
    "class CaseNAME(unittest.IsolatedAsyncioTestCase):\n"
    "    @named_for_unittest\n    async def test(self):\n        BODY",
]
WHOLE_FILES = [
    'pytestmark = pytest.mark.skipif(SMALL, reason="too little LDS")',
    "pytestmark = [named, from_elsewhere]",
    'if SMALL:\n    pytest.skip("too little LDS", allow_module_level=True)',
]


def twice(form, number):
    """Lifted, one passes and one fails."""
    bodies = {"right": "assert 1 + 1 == 2", "wrong": "assert 1 + 1 == 3"}
    return "".join(f"\n{form}\n".replace("NAME", f"{key}{number}").replace("BODY", bodies[key]) for key in bodies)


FILES = {
    "helpers.py": HELPERS,
    "test_forms.py": PRELUDE + "".join(twice(form, number) for number, form in enumerate(FORMS)),
    **{
        f"test_whole{number}.py": PRELUDE + top + twice("def test_NAME():\n    BODY", f"_whole{number}")
        for number, top in enumerate(WHOLE_FILES)
    },
}
COUNT = len(FORMS) + len(WHOLE_FILES)


def test_each_form_is_lifted(tmp_path):
    run = suite.run(tmp_path, FILES, suite.rule(needs="ROCSHIM_LDS"), "--tb=no", conftest=suite.STARTS_HIP)
    assert {test: its for test, its in run.outcomes.items() if its != ("passed" if "right" in test else "failed")} == {}
    assert len(run.outcomes) == 2 * COUNT
    assert f"lifted the skip: tiles ({2 * COUNT})" in run.output


@pytest.mark.parametrize("settings", [{"ROCSHIM_LDS": "off"}, {}], ids=["switched off", "ROCm is never started"])
def test_each_form_stays_where_its_emulation_is_not_live(settings, tmp_path):
    run = suite.run(tmp_path, FILES, suite.rule(needs="ROCSHIM_LDS"), "--tb=no", **settings)
    assert set(run.outcomes.values()) == {"skipped"}
    assert len(run.outcomes) >= 2 * COUNT - 1
    assert "kept the skip: tiles: ROCSHIM_LDS is not live" in run.output
    assert "lifted" not in run.output


EARLY_RETURNS = """
SMALL = True

def test_asked_for():
    if SMALL:
        return
    assert False

def test_named_by_a_rule_for_skips():
    if not not SMALL:
        return
    assert False

def test_in_a_helper():
    def check():
        if SMALL:
            return
        assert False
    check()
"""


def test_an_early_return_is_lifted_only_by_a_rule_that_spells_it(tmp_path):
    table = suite.rule("returns", skip=r"^SMALL\nreturn$") + suite.rule("skips", skip="SMALL")
    run = suite.run(tmp_path, {"test_returns.py": EARLY_RETURNS}, table, "--tb=no")
    assert run.named("failed") == {"test_asked_for"}
    assert run.named("passed") == {"test_named_by_a_rule_for_skips", "test_in_a_helper"}


LEFT_ALONE = """
import io, pytest, subprocess, sys, unittest
from tests.support import compiler, hip, rig
import numpy as np

class Reader:
    position = 0
    def skip(self, why):
        self.position += 1

def test_a_method_that_is_no_skip():
    reader = Reader()
    if True:
        reader.skip("too little LDS")
    else:
        assert False
    assert reader.position == 1

@pytest.mark.skipif("False", reason="too little LDS")
def test_a_false_string():
    pass

@pytest.mark.skipif("undefined", reason="too little LDS")
def test_a_broken_condition():
    pass

@pytest.mark.skipif(True, reason="too little LDS")
@pytest.mark.skipif(True, reason="flaky")
def test_a_second_reason():
    assert False

def test_checks_only_elsewhere():
    fits = False
    if not fits:
        pytest.skip("too little LDS")
    if fits and io:
        assert False
    io.StringIO()

def test_after_a_way_out():
    if True:
        if False:
            assert False
            return
        pytest.skip("too little LDS")
    assert True

def over_limit(*size):
    return subprocess.run(["false"]).returncode

def test_a_status_with_the_name_of_a_limit():
    if over_limit():
        pytest.skip("too little LDS")
    assert False

def test_a_status_that_is_compared_like_a_limit():
    if over_limit(96) > 0:
        pytest.skip("too little LDS")
    assert False

def test_a_status_that_is_compared_with_zero():
    if over_limit() > 0:
        pytest.skip("too little LDS")
    assert False

def try_size():
    return 64

def test_a_size_that_an_attempt_reached():
    if try_size() < 96:
        pytest.skip("too little LDS")
    assert False

def is_too_much():
    source = "KERNEL large(int *x) { __shared__ volatile int a[30000]; a[*x] = a[x[1]]; }"
    try:
        hip.run(compiler.kernel(source, rig.CHIP, *compiler.LARGE_STATIC_LDS), "large", 1, 1, [np.zeros(2, np.int32)])
    except hip.HipError:
        return True

def test_a_refused_launch():
    if is_too_much():
        pytest.skip("too little LDS")
    io.StringIO()

def test_a_refused_launch_in_a_child():
    subprocess.check_call([sys.executable, "-c", "import test_others; test_others.is_too_much()"])
    if True:
        pytest.skip("too little LDS")
    io.StringIO()
"""


def test_what_only_looks_like_a_needless_skip_is_left_alone(tmp_path):
    run = suite.run(tmp_path, {"test_others.py": LEFT_ALONE}, suite.rule(), ROCSHIM_LDS="96K")
    assert run.named("passed") == {"test_a_method_that_is_no_skip", "test_a_false_string"}
    assert run.named("failed") == {"test_a_broken_condition"}
    assert len(run.named("skipped")) == 9
    assert "the test then reached none of its assertions (1)\n    test_others.py::test_checks_only" in run.output
    assert "a launch was refused, and the test did not fail (2)\n    test_others.py::test_a_refused" in run.output
    assert "lifted" not in run.output


STAND_INS = """
import functools, pytest, unittest
SMALL = True

def replaced(function):
    @functools.wraps(function)
    def skipping():
        pytest.skip("too little LDS")
    return skipping if SMALL else function

@replaced
def test_replaced(): assert False

if SMALL:
    def test_chosen(): pytest.skip("too little LDS")
else:
    def test_chosen(): assert False

class Shared:
    def test_statement(self): assert False
    def test_decorator(self): assert False
    def test_mark(self): assert False
    def test_delegating(self): assert False

class Case(Shared, unittest.TestCase):
    def test_statement(self): self.skipTest("too little LDS")
    @unittest.skip("too little LDS")
    def test_decorator(self): pass
    @pytest.mark.skipif(SMALL, reason="too little LDS")
    def test_mark(self): ...
    @unittest.skip("too little LDS")
    def test_delegating(self): super().test_delegating()

@pytest.mark.parametrize("LDS", [])
def test_no_case(LDS): assert False
"""


def test_a_stand_in_does_not_pass_for_the_test_that_it_replaces(tmp_path):
    run = suite.run(tmp_path, {"test_stand_ins.py": STAND_INS}, suite.rule(skip="LDS"))
    assert (run.named("failed"), len(run.named("skipped"))) == ({"Case::test_delegating"}, 6), run.output
    assert "the test is an empty stand-in for another (4)" in run.output


CONFTEST = """
def give_up():
    pytest.skip("too little LDS")

@pytest.fixture(scope="session")
def device():
    if "Radeon":
        pytest.skip("too little LDS")
    return 96

@pytest.fixture
def helper():
    return give_up

def pytest_runtest_setup(item):
    if "hooked" in item.name:
        pytest.skip("too little LDS")
"""
USES_CONFTEST = """
def test_right(device): assert device == 96
def test_wrong(device): assert device == 64
def test_hooked(): pass
def test_gives_up(helper):
    if True:
        helper()
    else:
        assert False
"""


@pytest.mark.parametrize("flags", [(), ("--import-mode=importlib", "-n", "1")], ids=" ".join)
def test_a_rule_that_names_conftest_lifts_its_skips(flags, tmp_path):
    table = suite.rule(files="./conftest.py")
    run = suite.run(tmp_path, {"test_user.py": USES_CONFTEST}, table, *flags, conftest=CONFTEST)
    assert run.named("passed") == {"test_right", "test_hooked"}, run.output + run.log
    assert (run.named("failed"), run.named("skipped")) == ({"test_wrong"}, {"test_gives_up"})
    assert "lifted the skip: tiles (3)" in run.output
    assert "matched no" not in run.output


def test_a_pattern_for_test_files_leaves_conftest_alone(tmp_path):
    table = suite.rule(files="*.py") + suite.rule("other", files="conftest.py", skip="flaky")
    run = suite.run(tmp_path, {"test_user.py": USES_CONFTEST}, table, conftest=CONFTEST)
    assert len(run.named("skipped")) == 4
    assert "matched no skip: [other]" in run.output


MOSAIC_TESTS = """
import pytest
from rocshim_companion.mosaic import NotServed

def skip_unless_hopper():
    pytest.skip("no Hopper")

@pytest.mark.parametrize("error", [None, NotServed("no clusters, at file.py:3"), NotImplementedError("another's")])
def test_kernel(error):
    skip_unless_hopper()
    if error:
        raise error
    assert True
"""


def test_a_check_that_may_skip_is_lifted_and_a_kernel_that_is_not_served_skips(tmp_path):
    run = suite.run(tmp_path, {"test_it.py": MOSAIC_TESTS}, suite.rule(skip="skip_unless_hopper"), "-rs")
    assert list(run.outcomes.values()) == ["passed", "skipped", "failed"]
    assert "no clusters, at file.py:3" in run.output
