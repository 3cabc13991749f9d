"""Programs that must end alike on four virtual GPUs of one card, and with the real RCCL on four cards.

RCCL 2.27 blocks in its non-blocking calls all the same. Programs that rely on their return run on the shim alone.
"""

import ctypes
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from tests.shim.collectives import nccl
from tests.shim.collectives.nccl import INT32, Group, Rank, count
from tests.shim.collectives.test_graphs import end_capture
from tests.shim.collectives.test_one_process import RAMP, every_collective, split, with_ranks
from tests.support import hip
from tests.support.waiting import eventually

SHRINK_ABORT = 1
GOING = ("Success", "InProgress")
SERVERS = ["shim", pytest.param("rccl", marks=pytest.mark.external)]


def node(server, chip=nccl.TARGET, cards=4):
    return nccl.gpu(chip) if server == "shim" else nccl.gpu(",".join([chip] * cards), rccl=True)


@pytest.fixture(params=SERVERS)
def gpu(request):
    return node(request.param)


def add_up(rank, buffer):
    assert nccl.status("AllReduce", buffer, buffer, count(64), INT32, 0, rank.handle, rank.stream) in GOING


def end_group(ranks):
    result = nccl.status("GroupEnd")
    assert result in GOING and {rank.settle() for rank in ranks} == {"Success"}
    return result


def sums_and_end(ranks):
    buffers = [rank.buffer(RAMP) for rank in ranks]
    nccl.call("GroupStart")
    for rank, buffer in zip(ranks, buffers, strict=True):
        add_up(rank, buffer)
    end_group(ranks)
    factors = [(rank.read(buffer) / RAMP.clip(1))[1:] for rank, buffer in zip(ranks, buffers, strict=True)]
    abort_all(ranks)
    return np.unique(factors).tolist()


def abort_all(ranks):
    with Group():
        for rank in ranks:
            nccl.call("CommAbort", rank.handle)


def test_every_collective(gpu):
    nccl.check_collectives(gpu.call(every_collective, 4, 33, False).value, 4, 33)


def test_split(gpu):
    members = gpu.call(with_ranks, split, (7, -1, 7, 7), (2, 0, 1, 1)).value
    assert members == [(rank, [2, 3, 0, -1]) for rank in (2, 0, 1)]


def poll_inside_a_group():
    identifier = nccl.unique_id()

    def join(index):
        rank = Rank.begin(identifier, 2, index, index)
        with Group():
            assert rank.begun in GOING and rank.settle() == "Success"
        return rank

    with ThreadPoolExecutor(2) as pool:
        return sums_and_end(list(pool.map(join, range(2))))


def test_non_blocking_ranks_become_ready_inside_a_group(gpu):
    assert gpu.call(poll_inside_a_group).value == [2]


def a_group_each():
    """One thread takes the ranks in turn, so neither the end of a group nor a split may wait for the other."""
    identifier, parents, ends = nccl.unique_id(), [], []
    for index in range(2):
        nccl.call("GroupStart")
        parents.append(Rank.begin(identifier, 2, index, index))
        ends.append(nccl.status("GroupEnd"))
    assert {parent.settle() for parent in parents} == {"Success"}
    children = [Rank(ctypes.c_void_p(), index) for index in range(2)]
    for parent, child in zip(parents, children, strict=True):
        assert nccl.status("CommSplit", parent.handle, 0, 0, ctypes.byref(child.handle), None) in GOING
        ends += [parent.state()] * (parent is parents[0])
    assert {parent.settle() for parent in parents} == {"Success"}
    assert {eventually(lambda child=child: child.handle.value and child.settle()) for child in children} == {"Success"}
    return ends, sums_and_end(children), sums_and_end(parents)


def test_non_blocking_groups_and_splits_return_at_once():
    assert node("shim").call(a_group_each).value == (["InProgress"] * 3, [2], [2])


def abort_a_lonely_rank():
    rank = Rank.begin(nccl.unique_id(), 2, 0, 0)
    alone = rank.begun, rank.state(), nccl.status("CommUserRank", rank.handle, (ctypes.c_int * 1)())
    return *alone, nccl.status("CommAbort", rank.handle)


def test_a_rank_that_is_not_ready_refuses_all_but_an_abort():
    assert node("shim").call(abort_a_lonely_rank).value == ("InProgress", "InProgress", "InvalidArgument", "Success")


def abort_in_a_split():
    identifier = nccl.unique_id()
    ranks = [Rank.begin(identifier, 2, index, index) for index in range(2)]
    assert {rank.settle() for rank in ranks} == {"Success"}
    assert nccl.status("CommSplit", ranks[0].handle, 0, 0, ctypes.byref(child := ctypes.c_void_p()), None) in GOING
    waiting = ranks[0].state()
    abort_all(ranks)
    return waiting, not child.value or Rank(child, 0).settle() != "Success"


def test_abort_ends_a_split():
    assert node("shim").call(abort_in_a_split).value == ("InProgress", True)


def abort_in_a_blocking_split():
    ranks, child, results = Rank.all(range(2)), ctypes.c_void_p(), []
    arguments = "CommSplit", ranks[0].handle, 0, 0, ctypes.byref(child), None
    (thread := threading.Thread(target=lambda: results.append(nccl.status(*arguments)))).start()
    eventually(lambda: child.value)
    abort_all(ranks)
    thread.join()
    return results, child.value


def test_abort_ends_a_blocking_split_on_another_thread():
    assert node("shim").call(abort_in_a_blocking_split).value == (["InvalidUsage"], None)


def get_stuck(ranks, absent):
    """After one sum in which all take part, so that RCCL has made its connections.

    RCCL's shrink overlooks a group that is on only one stream, so each rank has two."""
    work = [(rank, rank.buffer(RAMP)) for parent in ranks for rank in (parent, Rank(parent.handle, parent.device))]
    for taking_part in (len(ranks), len(ranks) - absent):
        for rank, _ in work:
            hip.call("hipStreamSynchronize", rank.stream)
        with Group():
            for rank, buffer in work[: 2 * taking_part]:
                add_up(rank, buffer)
    time.sleep(0.1)  # it only makes a flaw show
    return hip.status("hipStreamQuery", ranks[0].stream)


def abort_the_idle_one_first():
    idle, busy = Rank.all(range(2)), Rank.all(range(2))
    stuck = get_stuck(busy, absent=1)
    abort_all(idle + busy)
    return stuck, hip.status("hipStreamSynchronize", busy[0].stream)


def test_abort_of_an_idle_communicator_waits_for_no_other(gpu):
    assert gpu.call(abort_the_idle_one_first).value == ("hipErrorNotReady", "hipSuccess")


def shrink_away_from_a_stuck_sum():
    parents = Rank.all(range(3))
    children = [Rank(ctypes.c_void_p(), index) for index in range(2)]
    stuck = get_stuck(parents, absent=1)
    with Group():
        for parent, child in zip(parents, children, strict=False):
            nccl.call(
                "CommShrink", parent.handle, (ctypes.c_int * 1)(2), 1, ctypes.byref(child.handle), None, SHRINK_ABORT
            )
    waits = [hip.status("hipStreamSynchronize", parent.stream) for parent in parents]
    sums = sums_and_end(children)
    abort_all(parents)
    return stuck, waits, sums


def test_shrink_with_abort_ends_the_parents_operations(gpu):
    assert gpu.call(shrink_away_from_a_stuck_sum).value == ("hipErrorNotReady", ["hipSuccess"] * 3, [2])


def capture_anew():
    ranks = Rank.all(range(2))
    buffers = [rank.buffer(RAMP) for rank in ranks]
    for _ in range(3):
        for rank in ranks:
            hip.call("hipStreamBeginCapture", rank.stream, 2)
        with Group():
            for rank, buffer in zip(ranks, buffers, strict=True):
                add_up(rank, buffer)
        graphs = [rank.select() or end_capture(rank.stream) for rank in ranks]
        for rank, graph in zip(ranks, graphs, strict=True):
            rank.select()
            hip.call("hipGraphLaunch", graph, rank.stream)
        outputs = [rank.read(buffer) for rank, buffer in zip(ranks, buffers, strict=True)]
        for graph in graphs:
            hip.call("hipGraphExecDestroy", graph)
    return outputs, sums_and_end(ranks)


def test_graphs_come_and_go(gpu):
    outputs, sums = gpu.call(capture_anew).value
    assert np.array_equal(outputs, [RAMP * 8] * 2) and sums == [2]


def square_in_8_bits(ranks):
    """0x40 is 1 in the FNUZ formats and 2 in the OCP ones."""
    buffers = [[rank.buffer(np.full(16, 0x40, np.uint8)) for rank in ranks] for _ in range(2)]
    for name, pair in zip(("e4m3", "e5m2"), buffers, strict=True):
        with Group():
            for rank, buffer in zip(ranks, pair, strict=True):
                rank.issue("AllReduce", buffer, buffer, count(16), nccl.TYPES.index(name), nccl.OPS.index("prod"))
    return [set(ranks[0].read(pair[0])) for pair in buffers]


@pytest.mark.parametrize("server", SERVERS)
@pytest.mark.parametrize("chip", ["gfx1030", "gfx1100", "gfx1201", "gfx90a", "gfx942"])
def test_format_of_8_bit_floats(server, chip):
    squares = node(server, chip, cards=2).call_fresh(with_ranks, square_in_8_bits, size=2).value
    assert squares == ([{0x48}, {0x44}] if chip in ("gfx1201", "gfx90a") else [{0x40}] * 2)
