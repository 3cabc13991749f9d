"""Sizes, markers and refusals on their way from a launch call to the GPU and back."""

import ctypes
import threading

import numpy as np
import pytest

from tests.shim import mirror
from tests.shim.mirror import SAMPLES, THREADS, K
from tests.support import compiler, hip
from tests.support.rig import CHIP, ROCM_VERSIONS, Gpu

both = pytest.mark.parametrize("rocm", ROCM_VERSIONS)

EXTRA = r"""
KERNEL dynamic_size(unsigned *out) {
    dynamic_lds[threadIdx.x] = 0;
    out[0] = ((const unsigned *)__builtin_amdgcn_implicitarg_ptr())[30];
}

// No decoder knows this word, and no launch reaches it.
KERNEL undecodable(unsigned *out, unsigned words, unsigned seed) {
    if (!seed)
        asm volatile(".long 0xffffffff");
    mirror_through(dynamic_lds, out, words, seed);
}
"""
LARGE_STATIC = """
KERNEL large_static(unsigned *out, unsigned words, unsigned seed) {
    __shared__ unsigned static_lds[20 << 10];
    mirror_through(static_lds, out, 20 << 10, seed);
    if (words)
        mirror_through(dynamic_lds, out + SAMPLES, words, seed + 1);
}
"""


@pytest.fixture(scope="module")
def image():
    return mirror.code(CHIP, EXTRA)


def dynamic_sizes(image, sizes):
    return [int(hip.run(image, "dynamic_size", 1, 1, [np.zeros(1, np.uint32)], size)[0][0]) for size in sizes]


@both
def test_a_kernel_sees_the_size_that_was_asked_for(rocm, image):
    """The small odd sizes are the numbers that the large ones have just taken as markers."""
    sizes = [96 * K, 160 * K, 65 * K + 1, 1, 3, 5, 7, 9, 4, 64 * K - 1, 64 * K, 96 * K]
    assert Gpu(rocm=rocm).call(dynamic_sizes, image, sizes).value == sizes


def run_both(image, name, dynamic):
    out, *_ = hip.run(image, name, 1, THREADS, [np.zeros(2 * SAMPLES, np.uint32), dynamic // 4, 7], dynamic)
    return out


@both
@pytest.mark.parametrize("dynamic", [64 * K, 156 * K, 160 * K])
def test_static_plus_dynamic(rocm, image, dynamic):
    out = Gpu(rocm=rocm).call(run_both, image, "mirror_both", dynamic).value
    np.testing.assert_array_equal(out, np.concatenate([mirror.expected(1, 7), mirror.expected(1, 8)]))


def describe(image, name, dynamic):
    shared_size_bytes, max_dynamic_shared_size_bytes = 1, 8
    function = hip.Module(image).function(name)
    return [
        hip.get("hipFuncGetAttribute", shared_size_bytes, function, kind=ctypes.c_int).value,
        hip.get("hipFuncGetAttribute", max_dynamic_shared_size_bytes, function, kind=ctypes.c_int).value,
        hip.get(
            "hipModuleOccupancyMaxActiveBlocksPerMultiprocessor",
            function,
            THREADS,
            ctypes.c_size_t(dynamic),
            kind=ctypes.c_int,
        ).value,
    ]


@both
def test_static_lds_above_the_chips(rocm):
    gpu, image = Gpu(rocm=rocm), mirror.code(CHIP, LARGE_STATIC, *compiler.LARGE_STATIC_LDS)
    np.testing.assert_array_equal(gpu.call(run_both, image, "large_static", 0).value[:SAMPLES], mirror.expected(1, 7))
    for dynamic in (8 * K, 160 * K):
        out = gpu.call(run_both, image, "large_static", dynamic).value
        np.testing.assert_array_equal(out, np.concatenate([mirror.expected(1, 7), mirror.expected(1, 8)]))
    assert gpu.call(describe, image, "large_static", 0).value == [80 * K, 80 * K, 1]
    assert gpu.call(describe, image, "mirror_both", 64 * K).value == [4 * K, 156 * K, 1]
    assert gpu.call(describe, image, "mirror_both", 160 * K).value == [4 * K, 156 * K, 1]
    assert gpu.call(describe, image, "mirror_both", 160 * K + 4).value == [4 * K, 156 * K, 0]


def attempt(image, name, lds):
    """The launch's result, the last error twice, the next wait's result, and whether the output is right."""
    out = mirror.output(2)
    results = [mirror.launch_status(hip.Module(image).function(name), out, lds)]
    results += [hip.status(call) for call in ("hipPeekAtLastError", "hipGetLastError", "hipGetLastError")]
    results += [hip.status("hipDeviceSynchronize")]
    hip.status("hipGetLastError")
    return results, np.array_equal(out.read()[:SAMPLES], mirror.expected(1, 5))


def failed_with(error):
    return [error] * 3 + ["hipSuccess"] * 2, False


@both
def test_a_refusal_is_an_error_with_a_name(rocm, image):
    gpu = Gpu(rocm=rocm)
    refused = gpu.call(attempt, image, "undecodable", 96 * K)
    assert refused.value == failed_with("hipErrorNotSupported")
    assert "refused kernel undecodable, offset 0x" in refused.log
    assert "ffffffff" in refused.log
    assert not refused.dispatches("undecodable")
    fits = gpu.call(attempt, image, "undecodable", 64 * K)
    assert fits.value == (["hipSuccess"] * 5, True)
    assert not fits.log


@both
def test_above_the_limit(rocm, image):
    gpu = Gpu(rocm=rocm)
    dynamic_alone = gpu.call_fresh(attempt, image, "mirror", 160 * K + 4)
    assert dynamic_alone.value == failed_with("hipErrorInvalidValue")
    assert "a launch asks for 163844 bytes of dynamic LDS, and the limit is 163840" in dynamic_alone.log
    large = mirror.code(CHIP, LARGE_STATIC, *compiler.LARGE_STATIC_LDS)
    static_alone = Gpu(rocm=rocm, ROCSHIM_LDS="72K").call_fresh(attempt, large, "large_static", 4 * K)
    assert static_alone.value == failed_with("hipErrorInvalidValue")
    assert "refused kernel large_static: it needs 81920 bytes of static LDS, and the limit is 73728" in static_alone.log


def opt_in_and_run(image, sizes):
    function, most_dynamic = hip.Module(image).function("mirror_both"), 8
    results = [hip.status("hipFuncSetAttribute", function, most_dynamic, size) for size in sizes]
    hip.status("hipGetLastError")
    out = mirror.output(2)
    hip.launch(function, 1, THREADS, [out, sizes[0] // 4, 7], sizes[0])
    return results, out.read()


def test_a_kernel_with_static_lds_may_opt_in_to_all_that_the_device_shows(image):
    results, out = Gpu(rocm=7).call(opt_in_and_run, image, [160 * K, 160 * K + 4]).value
    assert results == ["hipSuccess", "hipErrorInvalidValue"]
    np.testing.assert_array_equal(out, np.concatenate([mirror.expected(1, 7), mirror.expected(1, 8)]))


def hip_version():
    return divmod(hip.get("hipRuntimeGetVersion", kind=ctypes.c_int).value // 100_000, 100)


@both
def test_a_refusal_on_hips_own_thread_reaches_the_next_wait(rocm, image):
    if Gpu(rocm=rocm).call(hip_version).value >= (7, 14):
        pytest.skip("this HIP ignores AMD_DIRECT_DISPATCH=0")
    results, right = Gpu(rocm=rocm, AMD_DIRECT_DISPATCH=0).call_fresh(attempt, image, "undecodable", 96 * K).value
    assert results == ["hipSuccess"] * 4 + ["hipErrorNotSupported"]
    assert not right


def replay_refused_graph(image):
    out, stream = mirror.output(), hip.get("hipStreamCreate")
    function, graph = hip.Module(image).function("undecodable"), ctypes.c_void_p()
    hip.call("hipStreamBeginCapture", stream, 0)
    assert mirror.launch_status(function, out, 96 * K, stream=stream) == "hipSuccess"
    hip.call("hipStreamEndCapture", stream, ctypes.byref(graph))
    ready = hip.get("hipGraphInstantiate", graph, None, None, ctypes.c_size_t())
    results = [{hip.status("hipGraphLaunch", ready, stream), hip.status("hipStreamSynchronize", stream)} for _ in "12"]
    hip.status("hipGetLastError")
    return results


@both
def test_each_replay_of_a_refused_graph_fails(rocm, image):
    assert Gpu(rocm=rocm).call(replay_refused_graph, image).value == [{"hipSuccess", "hipErrorNotSupported"}] * 2


def cooperate(image, name, lds):
    function, size = hip.Module(image).function(name), ctypes.c_int()
    call = "hipModuleOccupancyMaxPotentialBlockSize"
    fit = hip.get(call, ctypes.byref(size), function, ctypes.c_size_t(lds), THREADS, kind=ctypes.c_int).value
    out, launch = mirror.output(fit + 2), "hipModuleLaunchCooperativeKernel"
    results = [mirror.launch_status(function, out, lds, fit + 1, call=launch), hip.status("hipGetLastError")]
    results += [mirror.launch_status(function, out, lds, fit if name == "mirror" else 1, call=launch)]
    hip.synchronize()
    blocks = fit if name == "mirror" else 1
    np.testing.assert_array_equal(out.read()[: blocks * SAMPLES], mirror.expected(blocks, 5))
    return fit, results


@both
@pytest.mark.parametrize(("name", "lds"), [("mirror", 96 * K), ("mirror_both", 64 * K), ("mirror_both", 160 * K)])
def test_a_cooperative_grid_must_be_resident(rocm, image, name, lds):
    fit, results = Gpu(rocm=rocm).call(cooperate, image, name, lds).value
    assert fit > 0
    assert results == ["hipErrorCooperativeLaunchTooLarge"] * 2 + ["hipSuccess"]


def verdicts_by_thread(image):
    """Half of the threads are refused each time. Their streams share hardware queues with the others'."""
    module, verdicts = hip.Module(image), {}

    def work(index, function, out, stream):
        verdicts[index] = {
            mirror.launch_status(function, out, 96 * K, seed=index + 1, stream=stream) for _ in range(25)
        }
        hip.call("hipStreamSynchronize", stream)

    jobs = [
        (
            index,
            module.function("undecodable" if index // 4 % 2 else "mirror"),
            mirror.output(),
            hip.get("hipStreamCreate"),
        )
        for index in range(8)
    ]
    threads = [threading.Thread(target=work, args=job) for job in jobs]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    for index, _, out, _ in jobs[:4]:
        np.testing.assert_array_equal(out.read(), mirror.expected(1, index + 1))
    return [verdicts[index] for index in range(8)]


@both
def test_each_thread_gets_its_own_verdict(rocm, image):
    assert Gpu(rocm=rocm).call(verdicts_by_thread, image).value == [{"hipSuccess"}] * 4 + [{"hipErrorNotSupported"}] * 4


def counted_launches(image):
    names = ("spilled_launches", "spilled_bytes", "rewritten_kernels", "pool_bytes", "refused_launches")
    function, out = hip.Module(image).function("mirror"), mirror.output(3)
    readings = []
    for lds, blocks in ((4 * K, 1), (96 * K, 1), (96 * K, 3), (4 * K, 1)):
        assert mirror.launch_status(function, out, lds, blocks) == "hipSuccess"
        readings.append({name: mirror.counter(name) for name in names})
    hip.synchronize()
    return readings, mirror.counter("nonsense"), ctypes.CDLL(None).rocshim_active()


def test_a_kernel_is_rewritten_once_and_only_when_it_must_be(image):
    (plain, first, second, last), nonsense, active = Gpu().call_fresh(counted_launches, image).value
    assert not any(plain.values())
    assert (first["spilled_launches"], first["rewritten_kernels"]) == (1, 1)
    assert first["spilled_bytes"] >= 32 * K
    assert second == last == {**first, "spilled_launches": 2, "spilled_bytes": 2 * first["spilled_bytes"]}
    assert (nonsense, active) == (2**64 - 1, 1)


def limit_and_attempts(image, sizes):
    return mirror.shown_lds(), [attempt(image, "mirror", size)[1] for size in sizes]


@pytest.mark.parametrize(("setting", "limit"), [("off", 64 * K), ("32k", 32 * K), ("1 MiB", 1024 * K)])
def test_the_lds_setting(image, setting, limit):
    assert Gpu(ROCSHIM_LDS=setting).call_fresh(limit_and_attempts, image, [limit, limit + 4]).value == (
        limit,
        [True, False],
    )


def test_a_chip_with_160k_shows_256k():
    outcome = Gpu("gfx950", rocm=7).call_fresh(limit_and_attempts, mirror.code("gfx950"), [100 * K, 256 * K, 257 * K])
    assert outcome.value == (256 * K, [True, True, False])
    assert outcome.log.count("spilling") == 1


def test_the_resident_setting_spills_what_would_fit(image):
    outcome = Gpu(ROCSHIM_LDS_RESIDENT="4k").call_fresh(limit_and_attempts, image, [4 * K, 8 * K])
    assert outcome.value == (160 * K, [True, True])
    assert outcome.log.count("spilling") == 1
    assert "4096 over ROCSHIM_LDS_RESIDENT's 4096" in outcome.log


def count_and_limit():
    return hip.get("hipGetDeviceCount", kind=ctypes.c_int).value, mirror.shown_lds(), mirror.shown_lds(1)


def test_an_unknown_gpu_is_named_once_and_shows_its_own_lds():
    outcome = Gpu("gfx90a,gfx90a", HSA_OVERRIDE_GFX_VERSION="9.0.8").call_fresh(count_and_limit)
    assert outcome.value == (4, 64 * K, 64 * K)
    assert outcome.log.count("gfx908 is not a supported GPU") == 1


def launch_with_no_marker_left(image):
    function, out = hip.Module(image).function("mirror"), mirror.output()
    assert mirror.launch_status(function, out, 96 * K) == "hipSuccess"
    one, popped = (ctypes.c_uint64(1 | 1 << 32), 1), ctypes.create_string_buffer(64)  # a dim3 fills two registers
    for size in range(96 * K, 128 * K):
        hip.call("__hipPushCallConfiguration", *one, *one, ctypes.c_size_t(size), None)
        hip.call("__hipPopCallConfiguration", popped, popped, ctypes.byref(ctypes.c_size_t()), popped)
    return [mirror.launch_status(function, out, size) for size in (4 * K + 1, 130 * K, 4 * K, 96 * K)]


def test_a_size_that_needs_a_marker_is_refused_once_all_are_taken():
    outcome = Gpu().call_fresh(launch_with_no_marker_left, mirror.code())
    assert outcome.value == ["hipErrorInvalidValue"] * 2 + ["hipSuccess"] * 2
    assert "more than 32768 different LDS sizes" in outcome.log


def odd_size_past_the_hooks(image):
    """The first size above 64K makes 1 a marker. Returns how the wait ends for a launch of each kernel with 1 byte."""
    module, out, libc = hip.Module(image), mirror.output(), ctypes.CDLL(None)
    hip.launch(module.function("dynamic_size"), 1, 1, [out], 96 * K)
    libc.dlvsym.restype = ctypes.c_void_p
    address = libc.dlvsym(ctypes.c_void_p(hip.library()._handle), b"hipModuleLaunchKernel", b"hip_4.2")
    unhooked, results = ctypes.CFUNCTYPE(ctypes.c_int)(address), []
    for name in ("dynamic_size", "mirror"):
        unhooked(module.function(name), 1, 1, 1, 1, 1, 1, 1, None, hip.parameters([out, SAMPLES, 0]), None)
        results.append(hip.status("hipDeviceSynchronize"))
    return results


def test_an_odd_size_that_may_be_a_marker_is_refused_only_if_the_kernel_reads_it(image):
    outcome = Gpu().call_fresh(odd_size_past_the_hooks, image)
    assert outcome.value == ["hipErrorNotSupported", "hipSuccess"]
    assert "kernel dynamic_size: it reads its LDS size" in outcome.log
