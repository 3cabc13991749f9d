"""TEST_ROCM, and the versions that the suite prints."""

import ctypes
import re

import pytest

from tests.rig import suite
from tests.support import hip, paths, runtimes
from tests.support.rig import ROCM_VERSIONS, Gpu

BOTH = "tests/shim/test_static_lds.py::test_kernels_of_one_name"


def version():
    return hip.get("hipRuntimeGetVersion", kind=ctypes.c_int).value


@pytest.mark.parametrize("rocm", ROCM_VERSIONS)
def test_the_printed_version_is_the_one_that_tests_get(rocm):
    line = runtimes.summary()[ROCM_VERSIONS.index(rocm)]
    major, minor, patch = map(int, re.match(r"ROCm: HIP (\d+)\.(\d+)\.(\d+), ROCr \d+\.\d+", line).groups())
    assert Gpu(rocm=rocm, shim=False).call(version).value == major * 10**7 + minor * 10**5 + patch


@pytest.mark.simulator("it starts a suite of its own")
def test_a_folder_of_sonames_replaces_both_runtimes(tmp_path):
    (folder := tmp_path / "my rocm/lib").mkdir(parents=True)
    for soname in ("libamdhip64.so.7", "libhsa-runtime64.so.1"):
        (folder / soname).write_bytes((paths.SID_LIB / soname).read_bytes())
    status, output, results = suite.run(BOTH, TEST_ROCM=folder.parent)
    assert (status, results) == (0, {"test_kernels_of_one_name[7]": "PASSED"}), output
    assert re.findall(r"^ROCm: HIP (\d).*, from (.*?lib)", output, re.MULTILINE) == [("7", str(folder))]


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ([], "has no libamdhip64.so.N"),
        (["libamdhip64.so.5"], "is older than ROCm 6"),
        (["libamdhip64.so.7"], "has HIP, but no libhsa-runtime64.so.1"),
        (["libamdhip64.so.7", "libhsa-runtime64.so.1"], "file too short"),
    ],
)
def test_a_bad_folder_is_an_error_before_any_test(tmp_path, files, message):
    for name in files:
        (tmp_path / name).touch()
    status, output, _ = suite.run("tests/sim", TEST_ROCM=tmp_path)
    assert status == pytest.ExitCode.USAGE_ERROR and f"TEST_ROCM={tmp_path}: " in output and message in output, output
