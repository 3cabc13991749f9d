"""The failure of a collective reaches every wait that it concerns, and no other."""

import ctypes
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from tests.shim.collectives import nccl
from tests.shim.collectives.nccl import FLOAT32, Group, Rank, count
from tests.shim.tools import gpu_with
from tests.support import hip
from tests.support.rig import ROCM_VERSIONS
from tests.support.waiting import eventually

FAILED, FINE = "hipErrorLaunchFailure", "hipSuccess"


def on_another_thread(function, *arguments):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(function, *arguments).result()


def disagree():
    """Returns the ranks on devices 0 to 2, and their outputs, once all have failed. No wait has said so yet."""
    ranks = Rank.all(range(3))
    values = [rank.buffer(np.ones(64, np.float32)) for rank in ranks]
    passed = hip.get("hipHostMalloc", count(4 * len(ranks)), 0)
    marks = (ctypes.c_int * len(ranks)).from_address(passed.value)
    marks[:] = [0] * len(ranks)
    with Group():
        for rank, buffer in zip(ranks, values, strict=True):
            rank.issue("AllReduce", buffer, buffer, count(64), FLOAT32, rank.device == 2)
    for rank in ranks:
        rank.select()
        hip.call("hipStreamWriteValue32", rank.stream, ctypes.c_void_p(passed.value + 4 * rank.device), 1, 0)
    eventually(lambda: all(marks))
    return ranks, values


def wait_twice(rank):
    return [hip.status("hipStreamSynchronize", rank.stream) for _ in range(2)]


def one_thread_for_all():
    ranks, values = disagree()
    hip.call("hipSetDevice", 3)
    bystander = hip.status("hipDeviceSynchronize")
    waits, states = [wait_twice(rank) for rank in ranks], {rank.state() for rank in ranks}
    outputs = [rank.read(buffer) for rank, buffer in zip(ranks, values, strict=True)]
    for rank in ranks:
        rank.destroy()
    return bystander, waits, states, outputs, on_another_thread(hip.status, "hipDeviceSynchronize")


def test_each_rank_that_disagrees_gets_one_error_and_no_number():
    outcome = nccl.gpu().call_fresh(one_thread_for_all)
    bystander, waits, states, outputs, afterwards = outcome.value
    assert (bystander, waits, afterwards) == (FINE, [[FAILED, FINE]] * 3, FINE)
    assert states <= {"InvalidUsage", "RemoteError"} and np.isnan(outputs).all()
    assert "another kind, root, type or operator" in outcome.log


def reduce_8_bits():
    ranks = Rank.all(range(3))
    for rank, buffer in [(rank, rank.buffer(np.zeros(8, np.uint8))) for rank in ranks]:
        rank.issue("AllReduce", buffer, buffer, count(8), nccl.TYPES.index("e4m3"), 0)
    return {rank.wait_for_failure()[0] for rank in ranks}


def test_chips_with_two_formats_of_8_bit_floats_do_not_mix_them():
    assert nccl.gpu("gfx1100,gfx1201").call_fresh(reduce_8_bits).value == {FAILED}


def many_threads():
    ranks, values = disagree()
    ranks[1].select()
    hip.call("hipEventRecord", event := hip.get("hipEventCreateWithFlags", 2), ranks[1].stream)
    copy = "hipMemcpy", (ctypes.c_float * 64)(), values[2].pointer, values[2].size, hip.DEVICE_TO_HOST

    def from_another_device(*call):
        hip.call("hipSetDevice", 3)
        return [hip.status(*call) for _ in range(2)]

    waits = [on_another_thread(wait_twice, rank) for rank in ranks * 2]
    return waits + [on_another_thread(from_another_device, *call) for call in (copy, ("hipEventSynchronize", event))]


def test_no_thread_takes_anothers_error_away():
    assert nccl.gpu().call_fresh(many_threads).value == [[FAILED, FINE]] * 8


def sum_while_copies_fail():
    ranks = Rank.all(range(2))
    values = [rank.buffer(np.ones(64, np.float32)) for rank in ranks]
    hip.synchronize()
    ctypes.c_bool.in_dll(ctypes.CDLL(None), "plain_copies_fail").value = True
    with Group():
        for rank, buffer in zip(ranks, values, strict=True):
            rank.issue("AllReduce", buffer, buffer, count(64), FLOAT32, 0)
    return [rank.wait_for_failure() for rank in ranks]


@pytest.mark.parametrize("flags", [(), ("-DFAILS_BY_SIGNAL",)], ids=["at once", "by its signal"])
def test_a_staging_copy_that_fails_is_an_error(flags):
    gpu = gpu_with("failing_copies", *flags, rocm=ROCM_VERSIONS[-1], NCCL_LIBRARY=nccl.linked_to_shim())
    outcome = gpu.call_fresh(sum_while_copies_fail)
    assert outcome.value == [(FAILED, "UnhandledCudaError")] * 2 and "cannot copy 256 bytes" in outcome.log
