"""Hard use of the shim. `make test-sanitizers` runs these again under ASan, UBSan and TSan."""

import json
import os
import re
import shlex
from pathlib import Path

import numpy as np
import pytest

from tests.shim import mirror
from tests.support import compiler, paths, rig

HERE = Path(__file__).parent
SANITIZED = "san.so" in os.environ.get("TEST_PRELOAD", "")  # the sanitizers' runtimes do not suit ROCm 7's glibc
SPILL_LINE = "spilling to global memory"
CALLER = """
__device__ unsigned same(unsigned x) { return x; }
__device__ unsigned (*volatile pointer)(unsigned) = same;
KERNEL mirror_by_call(unsigned *out, unsigned words, unsigned seed) {
    mirror_through(dynamic_lds, out, words, pointer(seed));
}
"""


@pytest.fixture(params=rig.ROCM_VERSIONS[:1] if SANITIZED else rig.ROCM_VERSIONS)
def rocm(request):
    return request.param


class Beside(rig.Gpu):
    """A configuration with other preloads before and after the shim."""

    def __init__(self, before=(), after=(), **keywords):
        super().__init__(**keywords)
        self.before, self.after = before, after

    def environment(self):
        environment = super().environment()
        libraries = " ".join(map(str, [*self.before, paths.SHIM, *self.after]))
        return environment | {"LD_PRELOAD": environment["LD_PRELOAD"].replace(str(paths.SHIM), libraries)}


def command(gpu, scenario, *arguments):
    image = mirror.code(gpu.targets, CALLER if scenario.startswith("callees") else "")
    return compiler.host_program(HERE / "scenarios.c", rocm=gpu.rocm), scenario, image, *arguments


def play(gpu, scenario, *arguments):
    outcome = gpu.run(*command(gpu, scenario, *arguments), timeout=1500)
    assert "done" in outcome.value.split("\n")
    return outcome


def library(file, *flags):
    shared = (
        "-x",
        "c",
        "-O2",
        "-shared",
        "-fPIC",
        "-D_GNU_SOURCE",
        "-D__HIP_PLATFORM_AMD__",
        "-isystem",
        str(paths.ROCM_INCLUDE),
    )
    return compiler.clang(HERE / file, (*shared, *flags), ".so")


def test_16_threads_on_32_streams(rocm):
    outcome = play(rig.Gpu(rocm=rocm), "threads", 12)
    assert len(outcome.dispatches("mirror")) == 16 * 12 * 2
    assert outcome.log.count(SPILL_LINE) == 1


def growth(gpu, loads, scenario="modules"):
    """Heap, resident and GPU bytes gained for each load in the second half of the run.

    Resident memory also takes single steps that are no leak, so its figure is the median tenth's.
    """
    samples = np.array([line.split() for line in play(gpu, scenario, loads).value.splitlines()[4:10]], float)
    heap, resident, on_gpu = np.diff(samples, axis=0).T / (loads / 10)
    return heap.mean(), np.median(resident), on_gpu.mean()


@pytest.mark.parametrize("loads", [400, pytest.param(10_000, marks=pytest.mark.slow)])
def test_loading_and_unloading_modules_takes_no_memory(rocm, loads):
    heap, resident, on_gpu = growth(rig.Gpu(rocm=rocm, ROCSHIM_LOG="off", ROCSIM_STRICT=0), loads)
    assert on_gpu == 0
    if not SANITIZED:  # there the leak checker does better, and the heap holds freed blocks back
        # HIP alone gains about 20 bytes of heap and 130 resident for each launch, until its rings have gone round.
        assert heap < 100
        assert resident < 1000


def test_nor_does_loading_and_unloading_those_that_a_kernel_may_call(rocm):
    heap, _, on_gpu = growth(rig.Gpu(rocm=rocm, ROCSHIM_LOG="off", ROCSIM_STRICT=0), 100, "callees")
    assert on_gpu == 0
    assert SANITIZED or heap < 2000  # a result that stays takes over 8,000


def test_such_modules_come_and_go_beside_launches(rocm):
    assert len(play(rig.Gpu(rocm=rocm), "callees_beside_launches", 30).dispatches("mirror_by_call")) >= 30


def again(gpu):
    gpu.settings["AGAIN"] = "exec " + shlex.join(gpu.command(command(gpu, "once")))
    return gpu


def test_fork_and_exec(rocm, tmp_path):
    # A child abandons what its parent's threads held, which a leak checker would report.
    gpu = again(rig.Gpu(rocm=rocm, ROCSHIM_REPORT=tmp_path / "%p.json", LSAN_OPTIONS="detect_leaks=0"))
    outcome = play(gpu, "forks")
    assert len(set(re.findall(rf"rocshim\[(\d+)\].*{SPILL_LINE}", outcome.log))) == 3
    assert len([json.loads(report.read_text()) for report in tmp_path.iterdir()]) == 3


def test_exit_with_work_in_flight(rocm):
    gpu = rig.Gpu(rocm=rocm)
    outcome = gpu.run(*command(gpu, "exit_in_flight"), check=False)
    assert outcome.status == 7, outcome.log


def test_exec_with_work_in_flight(rocm):
    assert play(again(rig.Gpu(rocm=rocm)), "exec_in_flight").log.count(SPILL_LINE) == 2


def test_the_runtimes_shut_down_and_start_again(rocm):
    assert len(play(rig.Gpu(rocm=rocm), "restarts", 4).dispatches("mirror")) == 4 * 3


def test_a_pool_that_cannot_be_allocated_is_an_error_that_passes(rocm):
    outcome = play(rig.Gpu(rocm=rocm, ROCSIM_MEMORY="256M", ROCSHIM_GPUS="off"), "no_room_for_a_pool")
    assert outcome.value.split()[0] == "hipErrorOutOfMemory"
    assert re.search(r"refused kernel mirror.*cannot allocate a spill pool of \d+ bytes", outcome.log)


@pytest.mark.parametrize("file", ["/dev/full", "missing/log", "."])
def test_a_log_or_report_that_cannot_be_written(tmp_path, file):
    path = tmp_path / file
    outcome = play(rig.Gpu(ROCSHIM_LOG_FILE=path, ROCSHIM_REPORT=path, ROCSHIM_LOG="info"), "once")
    assert outcome.log.count(f"cannot write the log to {path}") == 1
    assert f"cannot write the report to {path}" in outcome.log
    assert SPILL_LINE in outcome.log


def test_a_log_at_the_file_size_limit(tmp_path):
    assert "File too large" in play(rig.Gpu(ROCSHIM_LOG_FILE=tmp_path / "log"), "file_size_limit").log


@pytest.mark.parametrize("scenario", ["closed_stderr", "broken_stderr"])
def test_no_standard_error(scenario):
    assert len(play(rig.Gpu(ROCSHIM_LOG="info"), scenario).dispatches("mirror")) == 2


@pytest.mark.parametrize("place", ["before", "after"])
def test_beside_a_second_preload(rocm, place):
    other = library("second_preload.c")
    assert "preload saw 2 launches" in play(Beside(rocm=rocm, **{place: [other]}), "once").value


@pytest.mark.parametrize("how", ["HSA_TOOLS_LIB", "starts first", "starts last"])
def test_beside_a_profiler(rocm, how):
    if how == "HSA_TOOLS_LIB":
        gpu = rig.Gpu(rocm=rocm, HSA_TOOLS_LIB=library("profiler.c"))
    elif how == "starts first":
        gpu = Beside(before=[library("profiler.c", "-DPRIORITY=0")], rocm=rocm)
    else:
        gpu = Beside(after=[library("profiler.c", "-DPRIORITY=100")], rocm=rocm)
    seen = re.search(r"profiler saw (\d+) dispatches with up to (\d+) bytes", play(gpu, "once").value)
    assert int(seen[1]) >= 2
    assert int(seen[2]) == 64 << 10  # what the GPU gets, and never a marker


def test_a_misspelt_setting_gets_a_warning_with_the_nearest_name():
    log = play(rig.Gpu(ROCSHIM_LDS_RESIDNET="0", ROCSHIM_ATOMIC="off"), "once").log
    assert len(re.findall(r"ROCSHIM_LDS_RESIDNET\b.*ROCSHIM_LDS_RESIDENT\b", log)) == 1
    assert len(re.findall(r"ROCSHIM_ATOMIC\b.*ROCSHIM_ATOMICS\b", log)) == 1
