"""What a program that spreads over every device is told about GPUs that share a card."""

import ctypes
import threading
from pathlib import Path

import pytest

from tests.shim import mirror
from tests.shim.mirror import HERE
from tests.shim.test_virtual_gpus import TARGET, TWO, both, memory_of
from tests.sim import hsa
from tests.support import compiler, hip
from tests.support.rig import Gpu
from tests.support.waiting import PATIENCE, eventually

M, AVAILABLE = 1 << 20, 0xA015


def shims_lines(outcome):
    """A ROCr built with assertions has lines of its own for a failed allocation."""
    return [line for line in outcome.log.splitlines() if line.startswith("rocshim[")]


def allocate(device, size):
    hip.call("hipSetDevice", device)
    return hip.status("hipMalloc", ctypes.byref(ctypes.c_void_p()), ctypes.c_size_t(size))


def take_most_of_what_is_free():
    reports = [memory_of(device) for device in range(hip.get("hipGetDeviceCount", kind=ctypes.c_int).value)]
    return reports, {allocate(device, free * 9 // 10) for device, (free, _) in enumerate(reports)}


def part_of(free, total):
    return "all" if free > 0.9 * total else "small" if 0 < free <= total / 16 else free / total


@pytest.mark.parametrize(
    ("rocm", "targets", "settings", "parts"),
    [
        (6, TARGET, {}, "all small small small"),
        (7, TWO, {}, "all all small small"),
        (7, TARGET, {"ROCR_VISIBLE_DEVICES": "3,0"}, "all small"),
        (6, TARGET, {"HIP_VISIBLE_DEVICES": "2"}, "all"),
        (7, TWO, {"CUDA_VISIBLE_DEVICES": "2,0,3"}, "all small all"),
    ],
)
def test_the_first_gpu_seen_on_each_card_reports_what_is_free(rocm, targets, settings, parts):
    outcome = Gpu(targets, rocm, ROCSIM_MEMORY="2G", **settings).call_fresh(take_most_of_what_is_free)
    reports, results = outcome.value
    assert [part_of(*report) for report in reports] == parts.split()
    assert ({total for _, total in reports}, results, outcome.log) == ({2048 * M}, {"hipSuccess"}, "")


def free_by_hsa():
    gpus = hsa.listed("hsa_iterate_agents")[1:]
    return [hsa.get("hsa_agent_get_info", gpu, AVAILABLE).value for gpu in gpus]


def test_a_client_of_hsa_is_told_the_same():
    found = Gpu(TARGET, ROCSIM_MEMORY="2G", ROCR_VISIBLE_DEVICES="2,1").call_fresh(free_by_hsa).value
    assert [part_of(free, 2048 * M) for free in found] == ["all", "small"]


def go_past_the_part():
    figures = [memory_of(3)[0]]
    for size in (16 * M, 1400 * M):
        assert allocate(3, size) == "hipSuccess"
        figures.append(memory_of(3)[0])
    return figures, [allocate(1, 1000 * M) for _ in range(3)]


@both
def test_no_gpu_is_held_to_its_figure_and_a_full_card_is_explained_once(rocm):
    outcome = Gpu(TARGET, rocm, ROCSIM_MEMORY="2G").call_fresh(go_past_the_part)
    (before, within, beyond), results = outcome.value
    assert before - within == pytest.approx(16 * M, abs=M)
    assert 0 < beyond < within
    assert results == ["hipErrorOutOfMemory"] * 3
    (line,) = shims_lines(outcome)
    assert f"GPU 1 cannot allocate {1000 * M} bytes: 4 GPUs share the memory of one card" in line
    assert "ROCSHIM_GPUS=off" in line


def fill_alone():
    while allocate(0, 64 * M) == "hipSuccess":
        pass


def test_a_gpu_that_fills_the_card_by_itself_hears_nothing():
    assert not shims_lines(Gpu(TARGET, ROCSIM_MEMORY="2G").call_fresh(fill_alone))


@pytest.mark.parametrize(
    ("rocm", "targets", "settings", "offered"),
    [
        (6, TARGET, {}, "0000"),
        (7, TWO, {}, "1100"),
        (6, TWO, {"HIP_VISIBLE_DEVICES": "2,0,3"}, "101"),
        (7, TARGET, {"ROCSHIM_GPUS": "off"}, "1"),
    ],
)
def test_multi_device_launches_are_offered_only_by_devices_that_can_all_join_one(rocm, targets, settings, offered):
    lines = (
        Gpu(targets, rocm, **settings)
        .run(compiler.host_program(HERE / "multi_device_offers.c", rocm=rocm))
        .value.split()
    )
    assert lines == [digit * 15 for digit in offered]


def launch_behind_a_waiting_launch(image):
    go, streams = threading.Event(), []
    gate = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(lambda _: go.wait(2 * PATIENCE) and None)
    for device in (0, 2):
        hip.call("hipSetDevice", device)
        streams.append((device, hip.get("hipStreamCreateWithFlags", 1), hip.Module(image).function("idle")))

    def launch_on_both():
        for device, stream, function in streams:
            hip.call("hipSetDevice", device)
            hip.call("hipModuleLaunchCooperativeKernel", function, *[1] * 6, 0, stream, hip.parameters([0]))

    launch_on_both()
    for _, stream, _ in streams:
        hip.call("hipStreamSynchronize", stream)
    hip.call("hipLaunchHostFunc", streams[0][1], gate, None)
    try:
        launch_on_both()
        eventually(lambda: "cooperative" in Path("/proc/self/fd/2").read_text())
    finally:
        go.set()
    for _, stream, _ in streams:
        hip.call("hipStreamSynchronize", stream)


def test_a_cooperative_launch_that_is_stuck_behind_another_gpus_is_named():
    image = mirror.code(TARGET, "KERNEL idle(int unused) {}")
    (line,) = shims_lines(Gpu(TARGET, 7).call_fresh(launch_behind_a_waiting_launch, image))
    assert "a cooperative launch on GPU 2 has stood for 5 s behind one of another GPU" in line
