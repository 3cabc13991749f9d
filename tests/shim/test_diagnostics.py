"""The trace, the report, the timeline and rocshim.h."""

import ctypes
import json
import os
import re
import threading

import pytest

from tests.shim import mirror
from tests.shim.mirror import HERE, K
from tests.support import compiler, hip, paths
from tests.support.rig import CHIP, ROCM_VERSIONS, Gpu

both = pytest.mark.parametrize("rocm", ROCM_VERSIONS)
TRACE_LINE = re.compile(r"rocshim\[(\d+)\]: \[(\d+)\] (\w+)\(.*\) = \S.* <\d+\.\d{3} us>")
AWKWARD = 'quote"back\\slash\x1b[0m'


def traced_names(log):
    return {match[3] for match in map(TRACE_LINE.fullmatch, log.splitlines()) if match}


@pytest.mark.parametrize(("rocm", "way"), [(6, "link"), (7, "dlsym"), (7, "link")])
def test_the_trace_shows_every_call_and_changes_no_result(rocm, way):
    program = compiler.host_program(HERE / "entry_points.c", f'-DCHIP="{CHIP}"', rocm=rocm)
    gpu = Gpu(rocm=rocm, ROCSHIM_LOG="trace")
    outcome = gpu.run(program, way, mirror.code())
    called = {name for name in outcome.value.split() if not name.startswith("_Z")}
    creates = "hsa_amd_queue_create" if mirror.hip_calls_new_queue_function(gpu) else "hsa_queue_create"
    assert called | {"hipHostMalloc", "hsa_init", creates, "hsa_signal_store_screlease"} <= traced_names(outcome.log)
    assert re.search(
        r"hipLaunchKernel\(.*numBlocks=\{2, 1, 1\}, .*sharedMemBytes=98304, stream=NULL\) = hipSuccess", outcome.log
    )
    assert re.search(r'hipModuleGetFunction\(.*kname="mirror"\)', outcome.log)
    assert re.search(r"hipHostMalloc\(ptr=0x\w+ -> 0x\w+, size=8192", outcome.log)
    assert re.search(r"hipFuncSetAttribute\(.*value=163844\) = hipErrorInvalidValue", outcome.log)
    assert "cannot be traced" not in outcome.log


def call_from_threads():
    def work():
        for _ in range(200):
            hip.get("hipGetDevice")
            hip.get("hipGetDeviceCount")

    threads = [threading.Thread(target=work) for _ in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()


def test_lines_from_threads_and_processes_stay_whole_and_are_filtered(tmp_path):
    gpu = Gpu(
        ROCSHIM_LOG="TRACE", ROCSHIM_TRACE="hipGetDev*, -*Count", ROCSHIM_LOG_FILE=tmp_path / "log", ROCSHIM_GPUS="off"
    )
    processes = [threading.Thread(target=gpu.call_fresh, args=(call_from_threads,)) for _ in range(2)]
    for process in processes:
        process.start()
    for process in processes:
        process.join()
    matches = [TRACE_LINE.fullmatch(line) for line in (tmp_path / "log").read_text().splitlines()]
    assert len(matches) == 1600
    assert all(matches)
    assert [len({match[group] for match in matches}) for group in (1, 2, 3)] == [2, 8, 1]


def mixed_work(image):
    hip.call("hipSetDevice", 2)
    module, out = hip.Module(image), mirror.output(2)
    for name, lds in [(AWKWARD, 96 * K)] * 3 + [("mirror_both", 4 * K), ("too_large", 4 * K)]:
        mirror.launch_status(module.function(name), out, lds)
    hip.call("hipEventRecord", hip.get("hipEventCreate"), None)
    hip.synchronize()
    module.unload()
    if not os.fork():  # a child that leaves through exit() must not write its parent's files
        ctypes.CDLL(None).exit(0)
    os.wait()
    return os.getpid()


@both
def test_report_and_timeline(rocm, tmp_path):
    placeholder = "x" * len(AWKWARD)
    code = mirror.code(CHIP, mirror.TOO_LARGE, f"-Dmirror={placeholder}", *compiler.LARGEST_STATIC_LDS)
    image = code.read_bytes().replace(placeholder.encode(), AWKWARD.encode())
    gpu = Gpu(rocm=rocm, ROCSHIM_REPORT=tmp_path / "report-%p.json", ROCSHIM_TIMELINE=tmp_path / "timeline.json")
    outcome = gpu.call_fresh(mixed_work, image)
    assert 'kernel quote"back\\slash\\x1b[0m needs' in outcome.log
    assert {path.name for path in tmp_path.iterdir()} == {f"report-{outcome.value}.json", "timeline.json"}

    report = json.loads((tmp_path / f"report-{outcome.value}.json").read_text())
    spilled, refused = report["kernels"]
    assert (spilled["name"], spilled["launches"], spilled["emulations"], spilled["refusal"]) == (
        AWKWARD,
        3,
        ["lds"],
        None,
    )
    assert 32 * K <= spilled["spilled_bytes"] <= 33 * K
    assert (refused["name"], refused["launches"], refused["emulations"]) == ("too_large", 1, [])
    assert "the limit is 163840" in refused["refusal"]
    assert (report["counters"]["spilled_launches"], report["counters"]["refused_launches"]) == (3, 1)
    assert [gpu["virtual"] for gpu in report["gpus"]] == [False, True, True, True]
    assert report["settings"]["ROCSHIM_GPUS"] == "4"

    events = json.loads((tmp_path / "timeline.json").read_text())["traceEvents"]
    tracks = {event["pid"]: event["args"]["name"] for event in events if event["name"] == "process_name"}
    ours = [event for event in events if event["name"] in (AWKWARD, "mirror_both", "too_large")]
    assert len(tracks) == 4
    assert {tracks[event["pid"]] for event in ours} == {"GPU 2 (virtual, on GPU 0)"}
    assert [(event["cat"], event["ph"]) for event in ours] == [("emulated", "X")] * 3 + [
        ("kernel", "X"),
        ("refused", "i"),
    ]
    assert all(0 < event["dur"] <= after["ts"] - event["ts"] + 1 for event, after in zip(ours, ours[1:4], strict=False))


def test_files_that_cannot_be_written_do_no_harm():
    gpu = Gpu(ROCSHIM_REPORT="/dev/full", ROCSHIM_TIMELINE="/nowhere/timeline", ROCSHIM_LOG_FILE="/nowhere/log")
    outcome = gpu.call_fresh(mirror.run, mirror.code(), 96 * K)
    assert outcome.status == 0
    for complaint in ("log to /nowhere/log", "report to /dev/full: No space", "timeline to /nowhere/timeline"):
        assert f"cannot write the {complaint}" in outcome.log
    assert "run slower" in outcome.log


def test_a_report_on_standard_error_keeps_what_is_there():
    gpu = Gpu(ROCSHIM_REPORT="/dev/stderr", ROCSHIM_LOG_FILE="/dev/stderr")
    line, report = gpu.call_fresh(mirror.run, mirror.code(), 96 * K).log.split("\n", 1)
    assert "run slower" in line and json.loads(report)["counters"]["spilled_launches"] == 1


ASKS = r"""
#include <hip/hip_runtime_api.h>
#include <stdio.h>
#include "rocshim.h"

int main(void) {
    if (!ROCSHIM_FIND(rocshim_version))
        return puts("absent") < 0;
    printf("%d ", ROCSHIM_FIND(rocshim_active)());
    hipInit(0);
    printf("%d %u ", ROCSHIM_FIND(rocshim_active)(), ROCSHIM_FIND(rocshim_real_lds)(3));
    printf("%u %s", ROCSHIM_FIND(rocshim_real_lds)(4), ROCSHIM_FIND(rocshim_setting)("ROCSHIM_LDS"));
    for (unsigned index = 0; ROCSHIM_FIND(rocshim_counter_name)(index); index++)
        printf(" %s", ROCSHIM_FIND(rocshim_counter_name)(index));
}
"""


def test_the_public_header():
    program = compiler.host_program(ASKS)
    assert Gpu(shim=False).run(program).value == "absent\n"
    answers = Gpu(ROCSHIM_LDS="96 KiB").run(program).value.split()
    assert answers[:5] == ["0", "1", "65536", "0", "98304"]
    assert (
        answers[5:]
        == re.findall(r"^ \*   (\w+)  ", (paths.ROOT / "include/rocshim.h").read_text(), re.M)[: len(answers[5:])]
    )
    assert "spilled_launches" in answers
