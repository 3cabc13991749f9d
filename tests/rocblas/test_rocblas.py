"""rocBLAS's own test program on the software GPU: as it is, and with all but 1 KB of every kernel's LDS spilled.

Its hand-written kernels keep to none of a compiler's habits. It compares each result with a CPU BLAS.
"""

import json
import os
import re
import subprocess

import pytest

from tests.rocblas import cases
from tests.support import paths

pytestmark = pytest.mark.external
TARGETS = ("gfx1100", "gfx1201", "gfx942")


def run_program(target, family, **settings):
    """Returns the numbers of cases that ran and passed, and the output."""
    preload = f"{paths.SHIM} {paths.SIM}" if settings else paths.SIM
    settings = {"LD_PRELOAD": preload, "ROCSIM_GPUS": target, "OMP_NUM_THREADS": 1, **settings}
    environment = {**os.environ, "SID_BIND": str(paths.BUILD)}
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
