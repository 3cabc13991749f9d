"""AMD's rccl-UnitTests on four virtual GPUs. It prints PASS for a test with no case too, so the cases are counted."""

import re

import pytest

from tests.shim.collectives import nccl
from tests.support import paths
from tests.support.rig import Gpu

PROGRAM = paths.SID / "usr/libexec/rocm/librccl1-tests/rccl-UnitTests"
ONE_PROCESS, FOUR_PROCESSES = 1, 2
COLLECTIVES = ("AllReduce", "AllGather", "ReduceScatter", "Broadcast")
BASIC = [f"{name}.{place}" for name in COLLECTIVES for place in ("InPlace", "OutOfPlace")] + ["SendRecv.SinglePairs"]

pytestmark = pytest.mark.external


def check_output(output):
    """Returns the program's own count of executed cases."""
    sections = re.findall(r"\[ RUN      \] (\S+)\n(.*?)\[ +(OK|FAILED|SKIPPED) +\]", output, re.DOTALL)
    assert {name for name, text, verdict in sections if verdict == "OK" and re.search(r"\b[SM]P\b", text)} == set(BASIC)
    return int(re.search(r"Total executed cases: (\d+)", output)[1])


@pytest.mark.parametrize("processes", [ONE_PROCESS, FOUR_PROCESSES], ids=["one process", "four processes"])
@pytest.mark.parametrize("targets", [nccl.TARGET, nccl.TWO])
def test_basic_collectives(targets, processes):
    limits = {"UT_MIN_GPUS": 4, "UT_MAX_GPUS": 4, "UT_PROCESS_MASK": processes, "UT_TIMEOUT_US": 600_000_000}
    gpu = Gpu(targets, rocm=7, NCCL_SOCKET_IFNAME="lo", ROCSIM_STATS="", **limits)
    cases = check_output(gpu.run(PROGRAM, f"--gtest_filter={':'.join(BASIC)}", timeout=7200).value)
    print(f"{cases} executed cases in {len(BASIC)} tests")
    assert cases >= len(BASIC)
