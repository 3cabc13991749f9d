"""The queues, packets and functions of ROCr after 7.2. Where the runtime lacks one, a stand-in serves it."""

import json
import re

import pytest

from tests.shim import mirror
from tests.shim.mirror import HERE, K
from tests.shim.tools import gpu_with
from tests.support import compiler, hip
from tests.support.rig import CHIP, ROCM_VERSIONS, Gpu

pytestmark = pytest.mark.parametrize("rocm", ROCM_VERSIONS)


@pytest.fixture
def client(rocm, tmp_path):
    def run(case, *flags):
        gpu = gpu_with("longer_table", *flags, rocm=rocm, ROCSHIM_REPORT=tmp_path / "report", GPU_MAX_HW_QUEUES=1)
        program = compiler.host_program(HERE / "newer_client.c", str(gpu.runtime.hsa), "-Wl,--as-needed", rocm=rocm)
        outcome = gpu.run(program, mirror.code("gfx1100", "", "--gpu-max-threads-per-block=64"), case, timeout=120)
        report = json.loads((tmp_path / "report").read_text())
        assert re.findall("unknown to this version of the shim: (.*?);", outcome.log) == report["unknown"]
        assert report["launches_unseen"] is None
        return outcome.log, report["counters"], report["unknown"]

    return run


@pytest.mark.parametrize(
    ("case", "spilled", "refused"),
    [("batch", 2, 0), ("ring_on_device", 1, 0), ("counted", 4, 1), ("sdma", 0, 0), ("copies", 0, 0)],
)
def test_new_calls_on_a_virtual_gpu(client, case, spilled, refused):
    _, counters, unknown = client(case)
    assert counters["spilled_launches"] == counters["virtual_gpu_launches"] == spilled
    assert (counters["refused_launches"], unknown) == (refused, [])


def test_extended_packets_are_spilled_or_refused_and_keep_their_dependency(client):
    log, counters, unknown = client("extended")
    assert (counters["spilled_launches"], counters["refused_launches"], unknown) == (1, 2, [])
    assert "refused kernel mirror: its workgroups form clusters" in log


def test_a_queue_with_a_metadata_ring_runs_no_rewritten_kernel(client):
    assert "refused kernel mirror: its queue has a metadata ring" in client("metadata_ring", "-DMETADATA_RING")[0]


UNKNOWN_QUEUE = "a queue on gfx1100 that no known call created"


def test_an_unknown_function_is_named_when_it_fails_on_a_virtual_gpu_and_its_queue_is_followed(client):
    _, counters, unknown = client("future_call")
    assert (counters["spilled_launches"], unknown) == (1, ["function 100 of ROCr's AMD table", UNKNOWN_QUEUE])


def test_a_queue_of_an_unknown_engine_is_named_and_followed(client):
    _, counters, unknown = client("future_engine")
    assert (counters["spilled_launches"], unknown) == (1, ["a queue of engine type 9", UNKNOWN_QUEUE])


def spill_on_each_gpu(image):
    for device in range(4):
        hip.call("hipSetDevice", device)
        assert mirror.shown_lds(device) == 160 * K
        mirror.run(image, 96 * K, seed=device)
    return mirror.counter("spilled_launches")


def test_a_hip_that_makes_its_queues_by_the_new_call(rocm):
    outcome = gpu_with("longer_table", "-DLIKE_HIP_10", rocm=rocm).call_fresh(spill_on_each_gpu, mirror.code())
    assert outcome.value == 4
    assert "unknown" not in outcome.log
    if not mirror.hip_calls_new_queue_function(Gpu(rocm=rocm)):
        assert outcome.log.count("stand-in: slot 86") >= 4


def set_limit_from_another_device(image):
    function = hip.Module(image).function("mirror")
    hip.call("hipSetDevice", 1)
    return hasattr(hip.library(), "hipKernelSetAttribute") and hip.status("hipKernelSetAttribute", 8, 1024, function, 0)


def test_an_attribute_of_another_devices_kernel_gets_hips_own_answer(rocm):
    plain = Gpu(f"{CHIP},{CHIP}", rocm=rocm, shim=False).call_fresh(set_limit_from_another_device, mirror.code())
    if not plain.value:
        pytest.skip("this HIP has no hipKernelSetAttribute")
    assert Gpu(rocm=rocm).call_fresh(set_limit_from_another_device, mirror.code()).value == plain.value


def launch_many(image, count):
    function, out = hip.Module(image).function("mirror"), mirror.output()
    for index in range(count):
        assert mirror.launch_status(function, out, 96 * K if index % 2 else 4 * K) == "hipSuccess"
    assert (out.read() == mirror.expected(1, 5)).all()


@pytest.mark.parametrize("way", ["-DOWN_INDEX", "-DINTERCEPT"])
def test_a_profiler_below_the_shim_sees_every_launch_as_the_gpu_does(rocm, way):
    outcome = gpu_with("profiler", way, rocm=rocm, GPU_MAX_HW_QUEUES=1).call_fresh(launch_many, mirror.code(), 40)
    sizes = [int(size) for size in re.findall(r"profiler: (\d+)", outcome.log)]
    assert len(sizes) == len(outcome.stats) - len(outcome.dispatches("__amd_rocr_blit"))  # on queues of ROCr's own
    assert (sizes.count(4 * K), sizes.count(64 * K), len(outcome.dispatches("mirror"))) == (20, 20, 40)
