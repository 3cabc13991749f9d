"""A marked size never reaches a GPU unedited: the shim promises more LDS only where it sees the launches."""

import ctypes
import json
import os
import shutil
import threading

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


@pytest.mark.parametrize("first", ["ask", "plain"])
def test_a_hip_that_rings_its_own_doorbells_is_not_left_waiting(rocm, tmp_path, first):
    cause = "HIP rings its doorbells past the shim"
    check_unseen(lambda **more: gpu_with("bypass", "-DDOORBELL_ALONE", rocm=rocm, **more), tmp_path, first, cause)


ASKS_FOR_DOORBELL = """
#include <hsa/hsa_ext_amd.h>
int ask(hsa_queue_t *queue) {
    uint64_t address = 0;
    return hsa_amd_queue_get_info(queue, HSA_AMD_QUEUE_INFO_DOORBELL_ID, &address) == HSA_STATUS_SUCCESS && address;
}
"""


def doorbell_is_given_to(libraries):
    hsa = ctypes.CDLL(os.environ["HIP_LIBRARY"].rsplit("/", 1)[0] + "/libhsa-runtime64.so.1")
    agents, queue = [], ctypes.c_void_p()
    assert hsa.hsa_init() == 0
    hsa.hsa_iterate_agents(
        ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_uint64)(lambda agent: agents.append(agent) or 0), None
    )
    assert hsa.hsa_queue_create(ctypes.c_uint64(agents[-1]), 64, 0, None, None, 0, 0, ctypes.byref(queue)) == 0
    return [ctypes.CDLL(str(path)).ask(queue) for path in libraries]


def test_hip_alone_is_not_told_where_a_doorbell_is(rocm, tmp_path):
    copies = [
        shutil.copy(mirror.library(ASKS_FOR_DOORBELL), tmp_path / name) for name in ("libamdhip64-1.so", "lib.so")
    ]
    assert Gpu(rocm=rocm).call_fresh(doorbell_is_given_to, copies).value == [0, 1]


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


class Dim3(ctypes.Structure):
    _fields_ = [(axis, ctypes.c_uint) for axis in "xyz"]


def use_both_kernels(image):
    module, out = hip.Module(image), mirror.output()
    launch = (Dim3(1, 1, 1), Dim3(64, 1, 1), hip.parameters([out, 1024, 5]), ctypes.c_size_t(0), None)
    as_stub = hip.status("hipLaunchKernel", module.function("large"), *launch)
    assert not out.read().any()
    return as_stub, replay(module.function("mirror"), 4 * K)


def test_a_hidden_kernel_is_refused_by_any_handle_and_spoils_no_graph_of_another(rocm):
    image = mirror.code(CHIP, STATIC, *compiler.LARGE_STATIC_LDS)
    assert gpu_with("bypass", rocm=rocm).call_fresh(use_both_kernels, image).value == ("hipErrorNotSupported", 1)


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


def replay(function, lds):
    """Returns how many nodes the captured graph had."""
    out = mirror.output()
    stream, graph, count = hip.get("hipStreamCreate"), ctypes.c_void_p(), ctypes.c_size_t()
    hip.call("hipStreamBeginCapture", stream, 0)
    assert mirror.launch_status(function, out, lds, stream=stream) == "hipSuccess"
    hip.call("hipStreamEndCapture", stream, ctypes.byref(graph))
    hip.call("hipGraphGetNodes", graph, None, ctypes.byref(count))
    hip.call("hipGraphLaunch", hip.get("hipGraphInstantiateWithFlags", graph, ctypes.c_uint64(0)), stream)
    hip.synchronize()
    assert (out.read() == mirror.expected(1, 5)).all()
    return count.value


def ask_first_while_capturing(image):
    return replay(hip.Module(image).function("mirror"), 96 * K)


def test_the_trial_launch_leaves_a_capture_alone(rocm):
    assert Gpu(rocm=rocm).call_fresh(ask_first_while_capturing, mirror.code()).value == 1


def ask_about_another_device(with_error):
    assert not with_error or hip.status("hipSetDevice", 99) == "hipErrorInvalidDevice"
    shown = mirror.shown_lds(1)
    return hip.status("hipGetLastError"), hip.get("hipGetDevice", kind=ctypes.c_int).value, shown


@pytest.mark.parametrize(("direct_dispatch", "with_error"), [(1, True), (1, False), (0, False)])
def test_the_trial_launch_leaves_device_and_last_error_alone(rocm, direct_dispatch, with_error):
    outcome = Gpu(rocm=rocm, AMD_DIRECT_DISPATCH=direct_dispatch).call_fresh(ask_about_another_device, with_error)
    plain = Gpu(f"{CHIP},{CHIP}", rocm=rocm, shim=False).call_fresh(ask_about_another_device, with_error)
    assert outcome.value == (*plain.value[:2], 160 * K)
    assert not outcome.log and not outcome.dispatches("rocshim_probe")


ASKS_IN_CONSTRUCTOR = """
#include <hip/hip_runtime_api.h>
int lds;
__attribute__((constructor)) static void ask(void) {
    hipDeviceGetAttribute(&lds, hipDeviceAttributeMaxSharedMemoryPerBlock, 0);
}
"""


def ask_at_once(library, threads):
    """What a library's constructor sees, and then each of the threads that ask meanwhile, and a later question."""
    hip.call("hipInit", 0)
    libc, seen = ctypes.CDLL(None), []
    libc.dlopen.restype = ctypes.c_void_p
    askers = [threading.Thread(target=lambda: seen.append(mirror.shown_lds())) for _ in range(threads)]
    for thread in askers:
        thread.start()
    assert libc.dlopen(bytes(library), os.RTLD_NOW)  # without Python's lock
    for thread in askers:
        thread.join()
    return ctypes.c_int.in_dll(ctypes.CDLL(str(library)), "lds").value, *seen, mirror.shown_lds()


@pytest.mark.parametrize("threads", [0, 6])
def test_a_constructor_and_other_threads_may_ask_first(rocm, threads):
    outcome = Gpu(rocm=rocm).call_fresh(ask_at_once, mirror.library(ASKS_IN_CONSTRUCTOR), threads)
    assert outcome.value[0] in ((64 * K, 160 * K) if threads else (64 * K,))  # another thread may have had the proof
    assert outcome.value[1:] == (160 * K,) * (threads + 1)
    assert not outcome.log


LAUNCHES_IN_CONSTRUCTOR = """
#include <hip/hip_runtime_api.h>
#include <stdlib.h>
unsigned *out, status;
__attribute__((constructor)) static void launch(void) {
    hipModule_t module;
    hipFunction_t function;
    unsigned words = 24 << 10, seed = 5;
    void *values[] = {&out, &words, &seed};
    status = hipHostMalloc((void **)&out, 4096, 0) ?: hipModuleLoad(&module, getenv("IMAGE"))
        ?: hipModuleGetFunction(&function, module, "mirror")
        ?: hipModuleLaunchKernel(function, 1, 1, 1, 64, 1, 1, 4 * words, 0, values, 0);
}
"""


def launch_from_a_constructor(path):
    hip.call("hipInit", 0)
    library = ctypes.CDLL(str(path))
    hip.synchronize()
    return ctypes.c_int.in_dll(library, "status").value, ctypes.POINTER(ctypes.c_uint).in_dll(library, "out")[:1024]


def test_a_constructor_may_make_the_first_oversized_launch(rocm):
    outcome = Gpu(rocm=rocm, IMAGE=mirror.code()).call_fresh(
        launch_from_a_constructor, mirror.library(LAUNCHES_IN_CONSTRUCTOR)
    )
    assert outcome.value == (0, mirror.expected(1, 5).tolist())


SETS_SIZE_IN_CONSTRUCTOR = """
#include <hip/hip_runtime_api.h>
#include <stdlib.h>
int status, lds;
__attribute__((constructor)) static void set(void) {
    hipModule_t module;
    hipFunction_t function;
    status = hipModuleLoad(&module, getenv("IMAGE")) ?: hipModuleGetFunction(&function, module, "mirror")
        ?: hipFuncSetAttribute(function, hipFuncAttributeMaxDynamicSharedMemorySize, atoi(getenv("WANTED")))
        ?: hipDeviceGetAttribute(&lds, hipDeviceAttributeMaxSharedMemoryPerBlock, 0);
}
"""


def set_size_from_a_constructor(path):
    hip.call("hipInit", 0)
    library = ctypes.CDLL(str(path))
    return [ctypes.c_int.in_dll(library, name).value for name in ("status", "lds")]


@pytest.mark.parametrize(("wanted", "shown"), [(160 * K, 160 * K), (161 * K, 256 * K)])
def test_a_constructor_gets_no_trial_launch_for_a_size_that_the_chip_holds(rocm, wanted, shown):
    if rocm == 6:
        pytest.skip("ROCm 6 has no gfx950")
    gpu = Gpu("gfx950", rocm=rocm, IMAGE=mirror.code("gfx950"), WANTED=wanted)
    assert gpu.call_fresh(set_size_from_a_constructor, mirror.library(SETS_SIZE_IN_CONSTRUCTOR)).value == [0, shown]


def ask_in_a_forked_child():
    hip.call("hipInit", 0)
    if not (child := os.fork()):
        os._exit(mirror.shown_lds() // K)
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), mirror.shown_lds() // K


def test_a_forked_child_makes_no_trial_launch(rocm):
    outcome = Gpu(rocm=rocm).call_fresh(ask_in_a_forked_child)
    assert (outcome.value, outcome.log) == ((64, 160), "")
