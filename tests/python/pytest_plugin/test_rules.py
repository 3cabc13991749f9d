"""The table: version 1 of its format, rules as people type them, and rules that match nothing."""

from pathlib import Path

import pytest

from tests.python.pytest_plugin import suite

VERSION_1 = Path(__file__).with_name("rocshim-skips-v1.ini")
VERSION_1_TESTS = """
import pytest, unittest
NAME, REASON = "AMD Radeon", "Radeon"

def test_lifted_by_condition():
    if "Radeon" in NAME:
        pytest.skip("small")
def test_stays_in_an_else():
    if "Radeon" not in NAME:
        pass
    else:
        pytest.skip("small")
def test_stays_for_its_name():
    if "Radeon" in NAME:
        pytest.skip("small")
@pytest.mark.skipif("Radeon" in NAME, reason="small")
def test_lifted_mark(): pass
@pytest.mark.skipif(True, reason=REASON)
def test_stays_in_an_unseen_reason(): pass
def test_lifted_bug(): pytest.skip("bug # 12; later")
def test_stays_other_bug(): pytest.skip("bug # 13; later")
def test_lifted_quoted(): pytest.skip("tf32")
def test_stays_unquoted(): pytest.skip("no tf32 here")
def test_lifted_percent(): pytest.skip("100% full")
def test_lifted_replacing(): pytest.skip("second")
def test_lifted_across_lines():
    if NAME:
        pytest.skip("split")
@pytest.mark.parametrize(("kind", "size"), [("tf32", 96), ("tf32", 64), ("fp8", 96)], ids=["lifted", "stays", "stays2"])
def test_values(kind, size):
    raise unittest.SkipTest("newer GPU")
def test_lifted_waiver():
    assert "__vendor" in NAME
"""


def test_version_1_means_what_it_meant(tmp_path):
    run = suite.run(tmp_path, {"gpu/test_old.py": VERSION_1_TESTS}, VERSION_1.read_text(), conftest=suite.STARTS_HIP)
    assert len(run.outcomes) == 16
    assert run.outcomes == {test: "passed" if "lifted" in test else "skipped" for test in run.outcomes}
    assert "matched no" not in run.output


TEMPLATE = """
import pytest
DEVICE = "Radeon"

class TestNUMBER:
    @pytest.mark.parametrize("size", ["64 KB, small", "96"])
    def test_large(self, size):
        if "Radeon" in DEVICE:
            pytest.skip("there is not enough LDS (96 KB) here")

    def test_other(self):
        pytest.skip("flaky")
"""
BOTH, SECOND = {"[64 KB, small]", "[96]"}, {"[96]"}
SPELLINGS = [
    ({"skip": "not enough LDS  # until the next release (or so"}, BOTH),
    ({"skip": "not enough LDS ; see the tracker"}, BOTH),
    ({"skip": "Instinct|not enough LDS #later"}, BOTH),
    ({"skip": '"not enough LDS"'}, BOTH),
    ({"skip": "'not enough LDS'  # why"}, BOTH),
    ({"skip": "“not enough LDS”"}, BOTH),
    ({"skip": '"Radeon" in DEVICE'}, BOTH),
    ({"skip": "not enough LDS (96 KB)"}, BOTH),
    ({"files": "./gpu/FILE"}, BOTH),
    ({"files": '"FILE"  # the large ones'}, BOTH),
    ({"files": '["other.py", "FILE"]'}, BOTH),
    ({"files": "other.py; FILE"}, BOTH),
    ({"files": "ROOT/gpu/FILE"}, BOTH),
    ({"files": r".\gpu\FILE"}, BOTH),
    ({"files": "gpu/", "tests": "CLASS::test_large"}, BOTH),
    ({"files": "gpu/FILE::CLASS::test_large[96]"}, SECOND),
    ({"files": None, "tests": "gpu/FILE::CLASS::test_large"}, BOTH),
    ({"tests": "FILE::CLASS::test_large[64 KB, small]  # one case"}, BOTH - SECOND),
    ({"tests": "./gpu/FILE::CLASS"}, BOTH),
    ({"tests": "CLASS.test_large"}, BOTH),
    ({"tests": "test_large[96]"}, SECOND),
    ({"tests": "'test_large()'"}, BOTH),
    ({"values": 'size = "96"  # bytes'}, SECOND),
    ({"values": 'size="64 KB"'}, BOTH - SECOND),
    ({"needs": '"rocshim_lds"  # spill'}, BOTH),
]


def test_rules_are_taken_as_typed(tmp_path):
    files, table, expected = {}, "", set()
    for number, (keys, cases) in enumerate(SPELLINGS):
        files[f"gpu/test_{number}.py"] = TEMPLATE.replace("NUMBER", str(number))
        text = suite.rule(str(number), **{"files": "FILE", "skip": "not enough LDS", **keys})
        table += text.replace("FILE", f"test_{number}.py").replace("CLASS", f"Test{number}")
        expected |= {f"Test{number}::test_large{case}" for case in cases}
    run = suite.run(tmp_path, files, table.replace("ROOT", str(tmp_path)), conftest=suite.STARTS_HIP)
    assert run.named("passed") == expected, run.log
    assert "matched no" not in run.output


@pytest.mark.parametrize("flags", [(), ("-n", "1")], ids=" ".join)
def test_a_rule_that_matched_nothing_is_named(flags, tmp_path):
    table = (
        suite.rule("used", skip="not enough", tests="test_large[96]")
        + suite.rule("file", files="test_typo.py")
        + suite.rule("text", skip="not enuff")
        + suite.rule("test", skip="not enough", tests="test_large[97]")
        + suite.rule("value", skip="not enough", values="size=97")
        + suite.rule("waiver", waive="absent")
    )
    output = suite.run(tmp_path, {"test_one.py": TEMPLATE}, table, *flags).output
    assert [line.partition(" in ")[0] for line in output.splitlines() if line.startswith("matched no")] == [
        "matched no collected file: [file]",
        "matched no skip: [text]",
        "matched no skip: [test]",
        "matched no skip: [value]",
        "matched no assertion: [waiver]",
    ]
