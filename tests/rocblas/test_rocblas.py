"""rocBLAS's own test program: as it is, and with all but 1 KB of every kernel's LDS spilled.

Its hand-written kernels keep to none of a compiler's habits. It compares each result with a CPU BLAS.
"""

import json
import re
import subprocess

import pytest

from tests.rocblas import cases
from tests.support import paths, rig

pytestmark = [pytest.mark.external, pytest.mark.installed_rocm("it runs inside the Debian root")]
TARGETS = (rig.like("gfx1100"), rig.like("gfx1201"), "gfx942")


def run_program(target, family, **settings):
    """Returns the numbers of cases that ran and passed, and the output."""
    environment = rig.Gpu(target, rocm=7, shim=bool(settings), SID_BIND=paths.BUILD, ROCSIM_THREADS="").environment()
    settings = {"LD_PRELOAD": environment.pop("LD_PRELOAD"), "OMP_NUM_THREADS": 1, **settings}
    command = [paths.ROOT / "scripts/in-sid", *(f"{name}={value}" for name, value in settings.items())]
    command += [cases.PROGRAM, "--data", cases.data_file(family)]
    output = subprocess.run(
        command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, env=environment, text=True, timeout=1800
    ).stdout
    counts = re.search(r"(\d+) tests from \d+ test suites? ran.*\n\[  PASSED  \] (\d+)", output)
    assert counts and int(counts[1]) > cases.FAMILIES[family][0] / 2, output[-4000:]
    return int(counts[1]), int(counts[2]), output


@pytest.mark.parametrize("family", cases.FAMILIES)
@pytest.mark.parametrize("target", TARGETS)
def test_plain(target, family):
    ran, passed, output = run_program(target, family)
    print(f"{target} {family}: {passed} of {ran} cases")
    assert passed == ran, output[-4000:]


@pytest.mark.parametrize("family", cases.FAMILIES)
@pytest.mark.parametrize("target", TARGETS)
def test_spilled(target, family, tmp_path):
    report = tmp_path / "report.json"
    settings = {"ROCSHIM_LDS_RESIDENT": 1024, "ROCSHIM_GPUS": "off", "ROCSHIM_REPORT": report}
    ran, passed, output = run_program(target, family, **settings)
    kernels = json.loads(report.read_text())["kernels"]
    refused = {kernel["name"] for kernel in kernels if kernel.get("refusal")}
    spilled = {kernel["name"] for kernel in kernels if kernel.get("spilled_bytes")} - refused
    print(f"{target} {family}: {passed} of {ran} cases, {len(spilled)} kernels spilled, {len(refused)} refused")
    assert not refused
    assert passed == ran, output[-4000:]
    assert spilled or family in ("dot", "nrm2")  # their reductions need under 1 KB
