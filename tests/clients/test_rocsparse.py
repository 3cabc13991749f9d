"""rocSPARSE's own test program, on small cases from the 360,000 that it ships."""

import numpy as np
import pytest

from tests.clients import sample, suites
from tests.support import paths
from tests.support.records import record_type

PROGRAM = f"{suites.AMDS}/librocsparse1-tests/rocsparse-test"
ALL_CASES = paths.SID / "usr/share/librocsparse1-tests/data/rocsparse_test.data"
CASES = 45

# The file holds a word, one record that proves the layout, another word, and then the cases.
RECORD_BYTES = 800
HEADER_BYTES = 10 + RECORD_BYTES + 10
FIELDS = {
    **{"m": ("i4", 0), "sizes": ("3i4", 0), "blocks": ("5i4", 16), "grid": ("3i4", 36), "file": ("S128", 437)},
    **{"function": ("S64", 565), "name": ("S64", 629), "category": ("S32", 693)},
    **{"hardware": ("S32", 725), "skipped_on": ("S32", 757)},
}
RECORD = record_type(FIELDS, RECORD_BYTES)


def small_cases(records):
    wanted = (records["m"] >= 16) & (records["sizes"] <= 600).all(1) & (records["sizes"] != 0).all(1)
    wanted &= (records["blocks"] <= 8).all(1) & (records["grid"] <= 16).all(1)
    wanted &= np.isin(records["category"], [b"quick", b"pre_checkin"]) & (records["file"] == b"*")
    wanted &= (records["hardware"] == b"all") & (records["skipped_on"] == b"none")
    wanted &= ~np.char.endswith(records["function"], b"_bad_arg")
    return np.flatnonzero(wanted & (np.char.find(records["name"], b"extra") < 0))  # those have sizes of their own


@pytest.mark.parametrize("target", suites.TARGETS)
def test_rocsparse(target, tmp_path):
    everything = np.memmap(ALL_CASES, np.uint8, "r")
    header, cases = everything[:HEADER_BYTES].tobytes(), everything[HEADER_BYTES:]
    assert header.startswith(b"rocSPARSE\0") and header.endswith(b"ROCsparse\0"), "its records have a new layout"
    functions = np.array(cases.view(RECORD)["function"])
    chosen = sample.pick(f"rocsparse {target}", small_cases(cases.view(RECORD)), CASES, functions.__getitem__)
    (tmp_path / ALL_CASES.name).write_bytes(header + cases.reshape(-1, RECORD_BYTES)[chosen].tobytes())
    suite = suites.Suite(target, host_cases=suites.UNMARKED)
    at_least = len(chosen) * 0.8  # it drops the mixed types that it lacks
    suite.compare(at_least, PROGRAM, ROCSPARSE_CLIENTS_TEST_DATA_DIR=f"{tmp_path}/")
    suite.conclude()
