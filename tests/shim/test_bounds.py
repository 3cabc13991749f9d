"""What rewritten kernels and spill pools keep is bounded, and nothing goes while a launch needs it."""

import ctypes
import threading

import numpy as np
import pytest

from tests.shim import mirror
from tests.shim.mirror import THREADS, K
from tests.support import hip
from tests.support.rig import ROCM_VERSIONS, Gpu
from tests.support.waiting import eventually

M = K * K
KEPT = 32
EXTRA = """
KERNEL await_go(volatile unsigned *go) {
    while (!*go)
        __builtin_amdgcn_s_sleep(1);
}

KERNEL beside_static(unsigned *out, unsigned words, unsigned seed) {
    static __attribute__((shared)) volatile unsigned fixed[16 * 1024 - 4];
    fixed[seed] = seed;
    ((volatile unsigned *)dynamic_lds)[words - 1] = words;
    out[seed] = fixed[seed] + ((volatile unsigned *)dynamic_lds)[words - 1];
}
"""


def code(target="gfx1100"):
    return mirror.code(target, EXTRA)


def free_memory():
    hip.synchronize()
    free = ctypes.c_size_t()
    hip.call("hipMemGetInfo", ctypes.byref(free), ctypes.byref(ctypes.c_size_t()))
    return free.value


def launch(function, out, lds, seed, stream=None):
    hip.launch(function, 1, THREADS, [out, lds // 4, seed], lds, stream)


def check(outs):
    hip.synchronize()
    for seed, out in enumerate(outs):
        np.testing.assert_array_equal(out.read(), mirror.expected(1, seed))


def block(module, streams):
    """Holds the streams up until the result's value is set."""
    go = ctypes.c_uint.from_address(hip.get("hipHostMalloc", ctypes.c_size_t(4), 0).value)
    go.value = 0
    for stream in streams:
        hip.launch(module.function("await_go"), 1, 1, [ctypes.c_void_p(ctypes.addressof(go))], 0, stream)
    return go


def many_sizes_in_flight(image):
    """Returns the rewrites that it then takes to launch the latest size again, and a graph with the first."""
    module, stream, graph = hip.Module(image), hip.get("hipStreamCreateWithFlags", 1), ctypes.c_void_p()
    function, sizes = module.function("mirror"), range(66 * K, (66 + 2 * KEPT) * K, K)
    outs = [mirror.output() for _ in range(len(sizes) + 1)]
    hip.call("hipStreamBeginCapture", stream, 0)
    launch(function, outs[-1], sizes[0], len(sizes), stream)
    hip.call("hipStreamEndCapture", stream, ctypes.byref(graph))
    replay = hip.get("hipGraphInstantiate", graph, None, None, 0)
    hip.call("hipGraphLaunch", replay, stream)
    before, go = free_memory(), block(module, [stream])
    try:
        for seed, size in enumerate(sizes):
            launch(function, outs[seed], size, seed, stream)
    finally:
        go.value = 1
    check(outs)
    kept, counts = before - free_memory(), [mirror.counter("rewritten_kernels")]
    launch(function, outs[0], sizes[-2], 0, stream)
    counts.append(mirror.counter("rewritten_kernels"))
    hip.call("hipMemsetAsync", outs[-1].pointer, 0, outs[-1].size, stream)
    hip.call("hipGraphLaunch", replay, stream)
    check(outs)
    return kept, np.diff([*counts, mirror.counter("rewritten_kernels")]).tolist()


@pytest.mark.parametrize("rocm", ROCM_VERSIONS)
def test_only_a_kernels_latest_sizes_and_one_pool_are_kept(rocm):
    kept, rewrites = Gpu("gfx1100", rocm=rocm).call_fresh(many_sizes_in_flight, code()).value
    assert rewrites == [0, 1]
    assert kept <= 96 * 128 * K + 2 * M


def memory_around_an_unload(image):
    small, large, outs = hip.Module(image), hip.Module(image), [mirror.output() for _ in range(3)]
    readings = [free_memory()]
    launch(large.function("mirror"), outs[0], 320 * K, 0)
    launch(small.function("mirror"), outs[1], 96 * K, 1)
    readings.append(free_memory())
    large.unload()
    eventually(lambda: readings[0] - free_memory() <= 5 * M)  # HIP may let go of a module in a thread of its own
    launch(small.function("mirror"), outs[2], 96 * K, 2)
    readings.append(free_memory())
    small.unload()
    eventually(lambda: readings[0] - free_memory() <= M)
    readings.append(free_memory())
    check(outs)
    return [(readings[0] - reading) / M for reading in readings[1:]], mirror.counter("rewritten_kernels")


def test_an_unloaded_kernels_pool_is_given_back():
    held, rewrites = Gpu("gfx1100", ROCSHIM_LDS="1M").call_fresh(memory_around_an_unload, code()).value
    assert held == pytest.approx([24, 4, 0], abs=1)
    assert rewrites == 2


def five_queues(image):
    """The first three fill the budget, and are still waiting when the fourth asks."""
    module, outs = hip.Module(image), [mirror.output() for _ in range(5)]
    streams = [hip.get("hipStreamCreateWithFlags", 1) for _ in outs]
    before, go = free_memory(), block(module, streams[:3])
    release = threading.Timer(1, setattr, (go, "value", 1))
    for seed, stream in enumerate(streams):
        if seed == 3:
            release.start()
        launch(module.function("mirror"), outs[seed], M, seed, stream)
        assert go.value or seed < 3
    check(outs)
    return before - free_memory()


def test_the_pools_of_a_card_stay_within_a_gibibyte():
    gpu = Gpu("gfx942", ROCSHIM_LDS="1M", ROCSHIM_GPUS="off", GPU_MAX_HW_QUEUES=8)
    assert 304 * M < gpu.call_fresh(five_queues, code("gfx942")).value <= K * M


def held_up_by_the_caller(image):
    """The launches that fill the budget start only when the fourth has been submitted."""
    module, outs, go = hip.Module(image), [mirror.output() for _ in range(4)], threading.Event()
    streams = [hip.get("hipStreamCreateWithFlags", 1) for _ in outs]
    callback = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(lambda _: go.wait())
    try:
        for seed, stream in enumerate(streams):
            hip.call("hipLaunchHostFunc", stream, callback, None)
            launch(module.function("mirror"), outs[seed], M, seed, stream)
    finally:
        go.set()
    check(outs)


def test_the_bound_gives_way_where_waiting_cannot_make_room():
    gpu = Gpu("gfx942", ROCSHIM_LDS="1M", ROCSHIM_GPUS="off", GPU_MAX_HW_QUEUES=8)
    assert gpu.call_fresh(held_up_by_the_caller, code("gfx942")).log.count("may now take 1216 MiB") == 1


def cooperative_sizes(image, count):
    function, out = hip.Module(image).function("beside_static"), mirror.output()
    for seed in range(count):
        arguments = hip.parameters([out, 100 + seed, seed])
        hip.call("hipModuleLaunchCooperativeKernel", function, 1, 1, 1, 1, 1, 1, 4 * (100 + seed), None, arguments)
    hip.synchronize()
    return out.read()[:count].tolist()


@pytest.mark.parametrize("rocm", ROCM_VERSIONS)
def test_cooperative_launches_take_more_sizes_than_fit_beside_the_static_lds(rocm):
    assert Gpu("gfx1100", rocm=rocm).call(cooperative_sizes, code(), 40).value == list(range(100, 180, 2))


def launch_on_a_full_card(image):
    function, out = hip.Module(image).function("mirror"), mirror.output()
    launch(function, out, 4 * K, 0)
    while hip.status("hipMalloc", ctypes.byref(ctypes.c_void_p()), ctypes.c_size_t(2 * M)) == "hipSuccess":
        pass
    return {mirror.launch_status(function, out, size * K) for size in (96, 96, 128, 160)}


def test_a_kernels_lack_of_memory_is_logged_once():
    outcome = Gpu("gfx1100", ROCSIM_MEMORY="256M").call_fresh(launch_on_a_full_card, code())
    assert (outcome.value, outcome.log.count("refused kernel")) == ({"hipErrorOutOfMemory"}, 1)


def racing_sizes(image):
    """Each thread's sizes push out the others' forms, and their pools, on queues that they share."""
    function, wrong = hip.Module(image).function("mirror"), []
    streams = [hip.get("hipStreamCreateWithFlags", 1) for _ in range(4)]  # TSan cannot see HIP pass a queue on

    def work(number):
        stream, outs = streams[number], [mirror.output() for _ in range(KEPT)]
        for seed, out in enumerate(outs):
            launch(function, out, 65 * K + (4 * seed + number) * 512, seed, stream)
        hip.call("hipStreamSynchronize", stream)
        wrong.append([seed for seed, out in enumerate(outs) if (out.read() != mirror.expected(1, seed)).any()])

    threads = [threading.Thread(target=work, args=(number,)) for number in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    return wrong


def test_threads_that_push_out_each_others_forms():
    assert Gpu("gfx1100", GPU_MAX_HW_QUEUES=2).call_fresh(racing_sizes, code()).value == [[]] * 4
