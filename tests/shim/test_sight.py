"""A marked size never reaches a GPU unedited: the shim promises more LDS only where it sees the launches."""

import ctypes
import json
import os

import pytest

from tests.shim import mirror
from tests.shim.mirror import K
from tests.shim.tools import gpu_with
from tests.support import compiler, hip
from tests.support.rig import CHIP, ROCM_VERSIONS, Gpu

pytestmark = pytest.mark.parametrize("rocm", ROCM_VERSIONS)

STATIC = """
extern "C" __global__ void large(unsigned *out, unsigned words, unsigned seed) {
    __shared__ unsigned lds[24 << 10];
    mirror_through(lds, out, words, seed);
}
"""


def launch_oversized(image):
    return mirror.launch_status(hip.Module(image).function("mirror"), mirror.output(), 96 * K)


def live_without_emulation(image, first):
    steps = {
        "ask": lambda: mirror.shown_lds() == 64 * K,
        "oversized": lambda: launch_oversized(image) == "hipErrorInvalidValue",
        "plain": lambda: mirror.run(image, 4 * K) is None,
        "odd": lambda: mirror.run(image, 4 * K + 1) is None,
    }
    for name in (first, *steps):
        assert steps[name](), name
    return mirror.device_property(0, "lds"), hip.get("hipGetDeviceCount", kind=ctypes.c_int).value


def check_unseen(make_gpu, folder, first, cause):
    outcome = make_gpu(ROCSHIM_REPORT=folder / "report").call_fresh(live_without_emulation, mirror.code(), first)
    assert outcome.value == (64 * K, 4)
    assert outcome.log.count(cause) == outcome.log.count("programs see the real LDS size") == 1
    report = json.loads((folder / "report").read_text())
    assert cause in report["launches_unseen"]
    assert report["gpus"][0]["lds"] == 64 * K


@pytest.mark.parametrize("first", ["ask", "oversized", "plain"])
def test_a_hip_that_bypasses_the_hook_gets_the_real_size(rocm, tmp_path, first):
    check_unseen(lambda **more: gpu_with("bypass", rocm=rocm, **more), tmp_path, first, "a trial launch through HIP")


@pytest.mark.parametrize("name", ["DEBUG_CLR_DIRECT_DOORBELL", "DEBUG_CLR_AQL_DEV_QUEUE", "HSA_ALLOCATE_QUEUE_DEV_MEM"])
def test_a_setting_that_hides_launches_is_named(rocm, tmp_path, name):
    check_unseen(lambda **more: Gpu(rocm=rocm, **{name: 1}, **more), tmp_path, "ask", f"{name} is set")


def environment():
    return os.environ["DEBUG_CLR_DIRECT_DOORBELL"], os.environ["DEBUG_CLR_AQL_DEV_QUEUE"]


def test_hip_is_told_to_keep_its_rings_and_doorbells_in_reach(rocm):
    assert Gpu(rocm=rocm).call(environment).value == ("0", "0")


def launch_large(image):
    out = mirror.output()
    function = hip.Module(image).function("large")
    status = hip.status(
        "hipModuleLaunchKernel", function, 1, 1, 1, 64, 1, 1, 0, None, hip.parameters([out, 24 * K, 5]), None
    )
    return status, out.read().any()


@pytest.mark.parametrize("tool", ["bypass", "new_format"])
def test_hidden_static_lds_never_runs_unedited(rocm, tool):
    image = mirror.code(CHIP, STATIC, *compiler.LARGE_STATIC_LDS)
    outcome = gpu_with(tool, rocm=rocm).call_fresh(launch_large, image)
    assert outcome.value == ("hipErrorNotSupported", False)
    assert "refused" in outcome.log
    assert not outcome.dispatches("large")


def test_a_hip_with_an_unknown_packet_format_gets_the_real_size(rocm, tmp_path):
    check_unseen(
        lambda **more: gpu_with("new_format", rocm=rocm, **more), tmp_path, "ask", "a trial launch through HIP"
    )
    assert json.loads((tmp_path / "report").read_text())["unknown"] == ["vendor packet format 9"]


def change_format_once_proven(image):
    function, out = hip.Module(image).function("mirror"), mirror.output()
    assert mirror.shown_lds() == 160 * K
    switch = ctypes.c_bool.in_dll(ctypes.CDLL(None), "uses_new_format")
    switch.value = True
    refusal = mirror.launch_status(function, out, 96 * K)
    switch.value = False
    return refusal, not out.read().any()


def test_a_marked_launch_in_an_unknown_format_is_refused(rocm):
    outcome = gpu_with("new_format", "-DLATER", rocm=rocm).call_fresh(change_format_once_proven, mirror.code())
    assert outcome.value == ("hipErrorNotSupported", True)
    assert "refused kernel mirror: it may need emulation, and came in vendor packet format 9" in outcome.log
    assert not outcome.dispatches("mirror")


def ask_first_while_capturing(image):
    function, out = hip.Module(image).function("mirror"), mirror.output()
    stream, graph, count = hip.get("hipStreamCreate"), ctypes.c_void_p(), ctypes.c_size_t()
    hip.call("hipStreamBeginCapture", stream, 0)
    assert mirror.launch_status(function, out, 96 * K, stream=stream) == "hipSuccess"
    hip.call("hipStreamEndCapture", stream, ctypes.byref(graph))
    hip.call("hipGraphGetNodes", graph, None, ctypes.byref(count))
    hip.call("hipGraphLaunch", hip.get("hipGraphInstantiateWithFlags", graph, ctypes.c_uint64(0)), stream)
    hip.synchronize()
    assert (out.read() == mirror.expected(1, 5)).all()
    return count.value


def test_the_trial_launch_leaves_a_capture_alone(rocm):
    assert Gpu(rocm=rocm).call_fresh(ask_first_while_capturing, mirror.code()).value == 1


def ask_with_an_error_pending():
    hip.call("hipSetDevice", 2)
    assert hip.status("hipSetDevice", 99) == "hipErrorInvalidDevice"
    value = ctypes.c_int()
    hip.call("hipDeviceGetAttribute", ctypes.byref(value), mirror.MAX_SHARED_MEMORY_PER_BLOCK, 1)
    return hip.status("hipGetLastError"), hip.get("hipGetDevice", kind=ctypes.c_int).value, value.value


@pytest.mark.parametrize("direct_dispatch", [1, 0])
def test_the_trial_launch_leaves_no_trace(rocm, direct_dispatch):
    outcome = Gpu(rocm=rocm, AMD_DIRECT_DISPATCH=direct_dispatch).call_fresh(ask_with_an_error_pending)
    plain = Gpu(",".join([CHIP] * 3), rocm=rocm, shim=False).call_fresh(ask_with_an_error_pending)
    assert outcome.value == (*plain.value[:2], 160 * K)
    assert not outcome.log and not outcome.dispatches("rocshim_probe")
