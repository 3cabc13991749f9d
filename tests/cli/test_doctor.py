"""`rocshim doctor`, under real HIP on the software GPU."""

import pytest

from tests.cli.command import rocshim, rocshim_json
from tests.support.rig import Gpu

HIP = ("--hip", Gpu().runtime.hip)


def slow(*values):
    return pytest.param(*values, marks=pytest.mark.slow)


@pytest.mark.parametrize(
    ("target", "options"),
    [
        ("gfx1100", ["--quick"]),
        *(slow(target, ["--quick"]) for target in ("gfx90a", "gfx942", "gfx1030", "gfx1151", "gfx1201")),
        slow("gfx1103", []),
    ],
)
def test_a_healthy_gpu(target, options):
    report = rocshim_json("doctor", *HIP, "--sim", target, *options, ROCSHIM_LDS="off")
    assert report["healthy"] and report["simulated"] and (report["passed"], report["failed"]) == (22, 0)
    details = {(finding["stage"], finding["name"]): finding["detail"] for finding in report["findings"]}
    assert "times the native" in details["all_spilled", "time of the LDS words kernel"]


def test_a_gpu_that_runs_nothing_fails_every_test_of_a_kernel():
    report = rocshim_json("doctor", *HIP, "--sim", "gfx1100", "--quick", status=1, ROCSIM_EXECUTE="0")
    passed = {finding["name"] for finding in report["findings"] if finding["status"] == "ok"}
    assert not report["healthy"] and passed == {"ROCm", "virtual GPUs", "hooks are live"}


def test_a_library_that_is_no_hip_is_named():
    done = rocshim("doctor", "--hip", "libm.so.6")
    assert done.returncode == 1 and "the library lacks hip" in done.stdout and "No GPU could be tested" in done.stdout


@pytest.mark.installed_rocm("ROCm 6 does not know gfx950")
def test_a_library_in_the_current_folder_and_a_chip_that_is_too_new_for_it(tmp_path):
    (tmp_path / "mine.so").symlink_to(HIP[1])
    done = rocshim("doctor", "--hip", "mine.so", "--sim", "gfx950", cwd=tmp_path)
    assert done.returncode == 1 and "ROCm: HIP 6." in done.stdout and "gfx950 needs ROCm 7" in done.stdout
