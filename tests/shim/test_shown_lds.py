"""Who is shown the larger LDS, and that a launch may use it all the same."""

import ctypes
import json
import shutil

import numpy as np
import pytest

from tests.shim import mirror
from tests.shim.mirror import MAX_SHARED_MEMORY_PER_BLOCK, THREADS, K
from tests.support import compiler, hip
from tests.support.rig import CHIP, ROCM_VERSIONS, Gpu

PER_MULTIPROCESSOR = 10002
ASKS = """
#include <hip/hip_runtime_api.h>
int property(void) {
    hipDeviceProp_t properties;
    return hipGetDeviceProperties(&properties, 0) ? -1 : properties.sharedMemPerBlock;
}
int attribute(int which) {
    int value;
    return hipDeviceGetAttribute(&value, which, 0) ? -1 : value;
}
int most_dynamic(hipFunction_t function) {
    int value;
    return hipFuncGetAttribute(&value, HIP_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, function) ? -1 : value;
}
int resident(hipFunction_t function, int lds) {
    int value;
    return hipModuleOccupancyMaxActiveBlocksPerMultiprocessor(&value, function, 64, lds) ? -1 : value;
}
"""
REAL, LARGER = (64 * K, 64 * K, 64 * K, 0), (160 * K, 160 * K, 160 * K, 1)
CHOOSERS = """librocblas.so.5 libhipblaslt-0a1b2c3d.so libhipsparselt.so.0 liborigami.so.1 librocsolver.so.0
librocsparse.so.1 librocfft.so.0 libMIOpen.so.1 librccl.so libmagma.so libtorch_hip.so libggml.so libggml-hip.so
_moe_C.abi3.so""".split()
OTHERS = ["librocblas_user.so", "libtorch_python.so", "hip_utils.so", "xla_rocm_plugin.so"]


def askers(folder, names):
    return {name: str(shutil.copy(mirror.library(ASKS), folder / name)) for name in names}


def answers_to(libraries, image):
    function = hip.Module(image).function("mirror")
    opened = {name: ctypes.CDLL(path) for name, path in libraries.items()}
    return {
        name: (
            library.property(),
            library.attribute(MAX_SHARED_MEMORY_PER_BLOCK),
            library.most_dynamic(function),
            library.resident(function, 96 * K),
        )
        for name, library in opened.items()
    }


@pytest.mark.parametrize("level", ["warn", "trace"])
def test_libraries_that_choose_by_the_size_see_the_real_one(tmp_path, level):
    gpu = Gpu(ROCSHIM_LOG=level, ROCSHIM_TRACE="hip*")
    outcome = gpu.call_fresh(answers_to, askers(tmp_path, CHOOSERS + OTHERS), mirror.code())
    assert outcome.value == dict.fromkeys(CHOOSERS, REAL) | dict.fromkeys(OTHERS, LARGER)
    assert outcome.log.count("hipGetDevicePropertiesR0600(") == (len(outcome.value) if level == "trace" else 0)


def ask_as_xla_does(libraries):
    hip.library()
    order = (PER_MULTIPROCESSOR, MAX_SHARED_MEMORY_PER_BLOCK, MAX_SHARED_MEMORY_PER_BLOCK) * 2
    return [[ctypes.CDLL(path).attribute(which) for which in order] for path in libraries.values()]


def test_xla_budgets_by_the_real_size_and_limits_triton_by_the_larger(tmp_path):
    xla, other = Gpu().call(ask_as_xla_does, askers(tmp_path, ["xla_rocm_plugin.so", "libother.so"])).value
    assert xla[1:3] == xla[4:] == [64 * K, 160 * K]
    assert other[1:3] == other[4:] == [160 * K, 160 * K]


def ask_in_turn(libraries, questions):
    hip.library()
    return [ctypes.CDLL(libraries[name]).attribute(which) for name, which in questions]


def test_xla_gets_the_larger_size_unless_it_asks_in_the_known_order(tmp_path):
    xla, other = names = "xla_rocm_plugin.so", "libother.so"
    block = xla, MAX_SHARED_MEMORY_PER_BLOCK
    questions = [block, block, (other, PER_MULTIPROCESSOR), block]
    answers = Gpu().call_fresh(ask_in_turn, askers(tmp_path, names), questions).value
    assert answers[0] == answers[1] == answers[3] == 160 * K


def launch_beyond_what_is_shown(libraries, image):
    seen = answers_to(libraries, image)["libother.so"], mirror.device_property(0, "lds")
    mirror.run(image, 96 * K)
    function, out = hip.Module(image).function("mirror"), mirror.output(4)
    cooperative = [
        mirror.launch_status(function, out, 96 * K, blocks, call="hipModuleLaunchCooperativeKernel")
        for blocks in (4, 100_000)
    ]
    hip.synchronize()
    np.testing.assert_array_equal(out.read(), mirror.expected(4, 5))
    return seen, cooperative, mirror.counter("spilled_launches")


@pytest.mark.parametrize("rocm", ROCM_VERSIONS)
def test_the_setting_shows_everyone_the_real_size_and_launches_still_spill(rocm, tmp_path):
    gpu = Gpu(rocm=rocm, ROCSHIM_LDS_SHOWN="Real", ROCSHIM_REPORT=tmp_path / "report.json")
    outcome = gpu.call_fresh(launch_beyond_what_is_shown, askers(tmp_path, ["libother.so"]), mirror.code())
    assert outcome.value == ((REAL, 64 * K), ["hipSuccess", "hipErrorCooperativeLaunchTooLarge"], 2)
    assert "run slower" in outcome.log and "ROCSHIM_LDS_SHOWN" not in outcome.log
    assert json.loads((tmp_path / "report.json").read_text())["gpus"][0]["lds"] == 64 * K


def opt_in(image, sizes):
    function, most_dynamic = hip.Module(image).function("mirror"), 8
    return [hip.status("hipFuncSetAttribute", function, most_dynamic, size) for size in sizes]


def test_a_kernel_may_still_opt_in_to_the_larger_size():
    outcome = Gpu(rocm=7, ROCSHIM_LDS_SHOWN="real").call_fresh(opt_in, mirror.code(), [96 * K, 161 * K])
    assert outcome.value == ["hipSuccess", "hipErrorInvalidValue"]


def occupancy(image, name):
    call, function = "hipModuleOccupancyMaxActiveBlocksPerMultiprocessor", hip.Module(image).function(name)
    return hip.get(call, function, THREADS, ctypes.c_size_t(0), kind=ctypes.c_int).value


def test_a_kernel_whose_static_lds_must_spill_still_has_room():
    source = 'extern "C" __global__ void large(unsigned *out) { __shared__ unsigned lds[20480]; '
    image = mirror.code(CHIP, source + "mirror_through(lds, out, 20480, 1); }", *compiler.LARGE_STATIC_LDS)
    assert Gpu(ROCSHIM_LDS_SHOWN="real").call_fresh(occupancy, image, "large").value == 1


def test_the_first_spill_names_the_setting():
    assert "ROCSHIM_LDS_SHOWN=real" in Gpu().call(mirror.run, mirror.code(), 96 * K).log
