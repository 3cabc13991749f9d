"""Which copies the shim holds, and that a program cannot tell."""

import ctypes
import os
from ctypes import byref, c_int64, c_size_t, c_uint, c_uint64

import numpy as np
import pytest

from tests.shim.mirror import K
from tests.shim.test_waiting_copies import address, noise
from tests.shim.tools import gpu_with
from tests.sim import hsa
from tests.support.rig import ROCM_VERSIONS, Gpu

pytestmark = pytest.mark.parametrize("rocm", ROCM_VERSIONS)
EQUAL, BLOCKED, ACTIVE = 0, 0, 1


class Copy:
    """From the GPU to the host, or within the GPU."""

    def __init__(self, after, source=None, within=False):
        self.source = hsa.shared(noise(0, K)) if source is None else source
        self.target, self.done = hsa.shared(np.zeros(K, np.uint8)), hsa.Signal()
        to = hsa.gpu() if within else hsa.listed("hsa_iterate_agents")[0]
        ends = address(self.target), to, address(self.source), hsa.gpu()
        hsa.call("hsa_amd_memory_async_copy", *ends, c_size_t(K), 1, byref(after.handle), self.done.handle)

    def check(self):
        self.done.wait()
        assert np.array_equal(self.target, noise(0, K))


def wait(signal, state, timeout=-1):
    function = hsa.library().hsa_signal_wait_scacquire
    return function(signal.handle, EQUAL, c_int64(0), c_uint64(timeout), state)


def count(name):
    return c_uint.in_dll(ctypes.CDLL(None), name).value


def copies_that_wait_in_rocr(has_engines, kinds):
    ctypes.c_bool.in_dll(ctypes.CDLL(None), "has_engines").value = has_engines
    gate = hsa.Signal()
    copies = [Copy(gate, within=kind == "within") for kind in kinds.split()]
    early = count("copies_seen")
    gate.clear()
    for copy in copies:
        copy.check()
    assert count("copies_seen") == len(copies), "a profiler would list copies that the program never made"
    return early


@pytest.mark.parametrize(
    ("gpus", "has_engines", "kinds", "waiting"),
    [("off", True, "out out within out", 2), ("off", False, "out", 0), (4, True, "out", 0)],
)
def test_a_copy_waits_in_rocr_only_where_it_holds_up_nothing_new(rocm, gpus, has_engines, kinds, waiting):
    gpu = gpu_with("failing_copies", rocm=rocm, ROCSHIM_GPUS=gpus)
    assert gpu.call_fresh(copies_that_wait_in_rocr, has_engines, kinds).value == waiting


def run_chain(length):
    gate = hsa.Signal()
    chain = [Copy(gate)]
    while len(chain) < length:
        chain.append(Copy(chain[-1].done, chain[-1].target))
    assert wait(chain[-1].done, ACTIVE, timeout=1000) == 1
    gate.clear()
    while wait(chain[-1].done, ACTIVE):
        pass
    chain[-1].check()
    return count("copies_with_dependencies")


def test_copies_in_a_row_do_not_each_wait_for_the_host(rocm):
    assert gpu_with("failing_copies", rocm=rocm).call_fresh(run_chain, 40).value > 0


def time_a_copy():
    gate, times = hsa.Signal(), (c_uint64 * 2)()
    hsa.call("hsa_amd_profiling_async_copy_enable", True)
    copy = Copy(gate)
    hsa.call("hsa_amd_profiling_async_copy_enable", False)
    gate.clear()
    copy.check()
    hsa.call("hsa_amd_profiling_get_async_copy_time", copy.done.handle, times)
    return list(times)


def test_a_copy_is_timed_if_profiling_was_on_during_its_call(rocm):
    start, end = Gpu(rocm=rocm).call_fresh(time_a_copy).value
    assert 0 < start <= end


def reuse_and_destroy():
    for state in (BLOCKED, ACTIVE):
        gate = hsa.Signal()
        copy = Copy(gate)
        gate.clear()
        wait(gate, state)
        hsa.library().hsa_signal_store_screlease(gate.handle, c_int64(1))
        copy.check()
    met, never_met = hsa.Signal(), hsa.Signal()
    copy, abandoned = Copy(met), Copy(never_met)
    met.clear()
    for signal in (met, never_met, abandoned.done):
        hsa.call("hsa_signal_destroy", signal.handle)
    copy.check()
    Copy(hsa.Signal(0)).check()
    assert not abandoned.target.any()


def test_signals_may_be_reused_and_destroyed(rocm):
    assert Gpu(rocm=rocm).call_fresh(reuse_and_destroy).status == 0


def fork_and_restart():
    gate = hsa.Signal()
    copy = Copy(gate)
    if not (child := os.fork()):
        ctypes.CDLL(None).exit(0)
    assert os.waitpid(child, 0)[1] == 0
    gate.clear()
    copy.check()
    Copy(hsa.Signal())
    hsa.call("hsa_shut_down")
    hsa.call("hsa_init")


def test_a_process_forks_and_shuts_down_with_a_copy_held(rocm):
    assert Gpu(rocm=rocm).call_fresh(fork_and_restart).status == 0
