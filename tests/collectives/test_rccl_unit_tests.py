"""AMD's rccl-UnitTests on four virtual GPUs. It prints PASS for a test with no case too, so the cases are counted."""

import re

import pytest

from tests.support import paths
from tests.support.rig import Gpu

PROGRAM = paths.SID / "usr/libexec/rocm/librccl1-tests/rccl-UnitTests"
ONE_PROCESS, FOUR_PROCESSES = 1, 2
COLLECTIVES = ("AllReduce", "AllGather", "ReduceScatter", "Broadcast")
BASIC = [f"{name}.{place}" for name in COLLECTIVES for place in ("InPlace", "OutOfPlace")] + ["SendRecv.SinglePairs"]

pytestmark = pytest.mark.external


def run(targets, processes, pattern, **settings):
    """Returns each test's name and the number of cases that it executed."""
    limits = {"UT_MIN_GPUS": 4, "UT_MAX_GPUS": 4, "UT_PROCESS_MASK": processes, "UT_TIMEOUT_US": 1_000_000_000}
    gpu = Gpu(targets, rocm=7, NCCL_SOCKET_IFNAME="lo", ROCSIM_STATS="", **limits, **settings)
    outcome = gpu.run(PROGRAM, f"--gtest_filter={pattern}", timeout=7200)
    sections = re.findall(r"\[ RUN      \] (\S+)\n(.*?)\[ +(OK|FAILED|SKIPPED) +\]", outcome.value, re.DOTALL)
    assert {verdict for _, _, verdict in sections} == {"OK"}, outcome.value + outcome.log
    cases = {name: len(re.findall(r"\b[SM]P\b", text)) for name, text, _ in sections}
    print(f"{sum(cases.values())} cases in {len(cases)} tests: {cases}")
    return cases


@pytest.mark.parametrize("processes", [ONE_PROCESS, FOUR_PROCESSES], ids=["one process", "four processes"])
@pytest.mark.parametrize("targets", ["gfx1201", "gfx1201,gfx1201"])
def test_basic_collectives(targets, processes):
    cases = run(targets, processes, ":".join(BASIC))
    assert sorted(cases) == sorted(BASIC)
    assert all(cases.values()), cases
