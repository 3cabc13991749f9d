"""Captured collectives keep the order and the completion that issued ones have."""

import ctypes
import time

import numpy as np
import pytest

from tests.shim.collectives import nccl
from tests.shim.collectives.nccl import INT32, Group, Rank, count
from tests.support import compiler, hip, paths
from tests.support.rig import ROCM_VERSIONS

RAMP = np.arange(64, dtype=np.int32)
KERNELS = paths.ROOT / "tests/sim/driver.hip"
PAUSE = 0.2  # seconds; it only makes a flaw show: the right result does not depend on it


class Hold:
    """Holds streams up until `release`."""

    def __init__(self, ranks, kernels):
        self.flag, self.functions = hip.get("hipHostMalloc", count(8), 0), {}
        ctypes.c_int.from_address(self.flag.value).value = 0
        for rank in ranks:
            rank.select()
            self.functions[rank] = hip.Module(kernels).function("await_flag")

    def put(self, rank, stream):
        hip.launch(self.functions[rank], 1, 1, [self.flag, ctypes.c_void_p(self.flag.value + 4)], stream=stream)

    def release(self):
        time.sleep(PAUSE)
        ctypes.c_int.from_address(self.flag.value).value = 1


def run(function, *arguments, rocm=ROCM_VERSIONS[-1]):
    return nccl.gpu(rocm=rocm).call_fresh(function, compiler.kernel(KERNELS, nccl.TARGET), *arguments).value


def add_up(rank, buffer, stream):
    nccl.call("AllReduce", buffer, buffer, count(64), INT32, 0, rank.handle, stream)


def follow(stream, other):
    event = hip.get("hipEventCreateWithFlags", 2)
    hip.call("hipEventRecord", event, other)
    hip.call("hipStreamWaitEvent", stream, event, 0)


def end_capture(stream):
    hip.call("hipStreamEndCapture", stream, ctypes.byref(graph := ctypes.c_void_p()))
    executable = hip.get("hipGraphInstantiate", graph, None, None, count(0))
    hip.call("hipGraphDestroy", graph)
    return executable


def on_two_branches(kernels):
    """Each rank is late on another branch."""
    ranks = Rank.all(range(2))
    hold = Hold(ranks, kernels)
    buffers, graphs = [(rank.buffer(RAMP), rank.buffer(RAMP * 100)) for rank in ranks], []
    for rank, pair in zip(ranks, buffers, strict=True):
        rank.select()
        streams = rank.stream, hip.get("hipStreamCreateWithFlags", 1)
        hip.call("hipStreamBeginCapture", rank.stream, 0)
        follow(streams[1], streams[0])
        hold.put(rank, streams[rank.device])
        for buffer, stream in zip(pair, streams, strict=True):
            add_up(rank, buffer, stream)
        follow(streams[0], streams[1])
        graphs.append(end_capture(rank.stream))
    for rank, graph in zip(ranks, graphs, strict=True):
        rank.select()
        hip.call("hipGraphLaunch", graph, rank.stream)
    hold.release()
    return [[rank.read(buffer) for buffer in pair] for rank, pair in zip(ranks, buffers, strict=True)]


def test_branches_of_one_graph_run_in_the_order_of_the_calls():
    np.testing.assert_array_equal(run(on_two_branches), [[RAMP * 2, RAMP * 200]] * 2)


def in_opposite_orders(pairwise, second_is_captured):
    ranks = Rank.all(range(2))

    def call(rank, buffer):
        if pairwise:
            nccl.call(
                ("Send", "Recv")[rank.device], buffer, count(64), INT32, 1 - rank.device, rank.handle, rank.stream
            )
        else:
            add_up(rank, buffer, rank.stream)

    def prepare(rank, buffer, captured):
        if not captured:
            return lambda: call(rank, buffer)
        hip.call("hipStreamBeginCapture", rank.stream, 0)
        call(rank, buffer)
        graph = end_capture(rank.stream)
        return lambda: hip.call("hipGraphLaunch", graph, rank.stream)

    buffers, steps = [(rank.buffer(RAMP), rank.buffer(RAMP * 100)) for rank in ranks], []
    for rank, (first, second) in zip(ranks, buffers, strict=True):
        rank.select()
        steps.append([prepare(rank, first, True), prepare(rank, second, second_is_captured)])
    for rank in ranks:
        rank.select()
        steps[rank.device][rank.device]()
    return hip.status("hipStreamSynchronize", ranks[1].stream), ranks[1].read(buffers[1][1])


@pytest.mark.parametrize("pairwise", [False, True])
@pytest.mark.parametrize("second_is_captured", [False, True])
def test_ranks_that_start_different_graphs_get_an_error(pairwise, second_is_captured):
    outcome = nccl.gpu().call_fresh(in_opposite_orders, pairwise, second_is_captured)
    status, output = outcome.value
    assert status == "hipErrorLaunchFailure"
    assert (output == -1).all()
    assert "ran another graph or call first" in outcome.log


def destroy_while_replaying():
    ranks = Rank.all(range(2))
    buffers, graphs = [rank.buffer(RAMP) for rank in ranks], []
    for rank, buffer in zip(ranks, buffers, strict=True):
        rank.select()
        hip.call("hipStreamBeginCapture", rank.stream, 0)
        add_up(rank, buffer, rank.stream)
        graphs.append(end_capture(rank.stream))
    for rank, graph in zip(ranks, graphs, strict=True):
        rank.select()
        hip.call("hipLaunchHostFunc", rank.stream, ctypes.CDLL(None).usleep, ctypes.c_void_p(int(PAUSE * 1e6)))
        hip.call("hipGraphLaunch", graph, rank.stream)
    for rank, graph in zip(ranks, graphs, strict=True):
        hip.call("hipGraphExecDestroy", graph)
        nccl.call("CommDestroy", rank.handle)
    return [rank.read(buffer) for rank, buffer in zip(ranks, buffers, strict=True)]


@pytest.mark.parametrize("rocm", ROCM_VERSIONS)
def test_destroying_a_communicator_waits_for_its_launched_graphs(rocm):
    np.testing.assert_array_equal(nccl.gpu(rocm=rocm).call_fresh(destroy_while_replaying).value, [RAMP * 2] * 2)


def one_group_on_many_branches(branches):
    ranks = Rank.all(range(2))
    buffers, graphs = [[rank.buffer(RAMP * index) for index in range(branches)] for rank in ranks], []
    for rank, own in zip(ranks, buffers, strict=True):
        rank.select()
        streams = [hip.get("hipStreamCreateWithFlags", 1) for _ in own]
        hip.call("hipStreamBeginCapture", rank.stream, 0)
        with Group():
            for buffer, stream in zip(own, streams, strict=True):
                follow(stream, rank.stream)
                add_up(rank, buffer, stream)
        for stream in streams:
            follow(rank.stream, stream)
        graphs.append(end_capture(rank.stream))
    for _ in range(2):
        for rank, graph in zip(ranks, graphs, strict=True):
            rank.select()
            hip.call("hipGraphLaunch", graph, rank.stream)
    return [[rank.read(buffer) for buffer in own] for rank, own in zip(ranks, buffers, strict=True)]


def test_a_group_on_more_branches_than_hip_has_queues():
    outputs = nccl.gpu().call_fresh(one_group_on_many_branches, 6).value
    np.testing.assert_array_equal(outputs, [[RAMP * index * 4 for index in range(6)]] * 2)


def launch_at_once(rounds):
    """One instance of a group on two branches, on four streams at a time."""
    ranks = Rank.all(range(2))
    outputs, launches = [[rank.buffer(RAMP * 0) for _ in range(2)] for rank in ranks], []
    for rank, own in zip(ranks, outputs, strict=True):
        source = rank.buffer(RAMP)
        streams = [rank.stream, *(hip.get("hipStreamCreateWithFlags", 1) for _ in range(3))]
        hip.call("hipStreamBeginCapture", rank.stream, 0)
        follow(streams[1], rank.stream)
        with Group():
            for output, stream in zip(own, streams, strict=False):
                nccl.call("AllReduce", source, output, count(64), INT32, 0, rank.handle, stream)
        follow(rank.stream, streams[1])
        graph = end_capture(rank.stream)
        launches += [(rank, graph, stream) for stream in streams]
    for _ in range(rounds):
        for rank, graph, stream in launches:
            rank.select()
            hip.call("hipGraphLaunch", graph, stream)
        for _, _, stream in launches:
            hip.call("hipStreamSynchronize", stream)
    return [[rank.read(output) for output in own] for rank, own in zip(ranks, outputs, strict=True)]


def test_a_graph_may_run_several_times_at_once():
    np.testing.assert_array_equal(nccl.gpu().call_fresh(launch_at_once, 20).value, [[RAMP * 2] * 2] * 2)


class Heap(ctypes.Structure):
    _fields_ = [("before", ctypes.c_size_t * 7), ("in_use", ctypes.c_size_t), ("after", ctypes.c_size_t * 2)]


def recapture(rounds):
    """The bytes that a capture leaves."""
    rank, _ = Rank.all(range(2))
    buffer, graph, heap = rank.buffer(RAMP), ctypes.c_void_p(), ctypes.CDLL(None).mallinfo2
    heap.restype, used = Heap, []
    for _ in range(2):
        for _ in range(rounds):
            hip.call("hipStreamBeginCapture", rank.stream, 0)
            add_up(rank, buffer, rank.stream)
            hip.call("hipStreamEndCapture", rank.stream, ctypes.byref(graph))
            hip.call("hipGraphDestroy", graph)
        used.append(heap().in_use)
    return (used[1] - used[0]) / rounds


def test_a_capture_is_freed_with_its_graph():
    assert nccl.gpu().call_fresh(recapture, 9000).value < 32


def launch_after_the_end():
    ranks = Rank.all(range(2))
    buffer, stream = ranks[0].buffer(RAMP), ranks[0].stream
    hip.call("hipStreamBeginCapture", stream, 0)
    add_up(ranks[0], buffer, stream)
    graph = end_capture(stream)
    nccl.call("CommDestroy", ranks[0].handle)
    hip.call("hipGraphLaunch", graph, stream)
    return hip.status("hipStreamSynchronize", stream)


def test_a_graph_that_outlives_its_communicator_is_an_error_by_name():
    outcome = nccl.gpu().call_fresh(launch_after_the_end)
    assert outcome.value == "hipErrorLaunchFailure" and "a graph's collective cannot run" in outcome.log


def beside_a_capture():
    """One communicator ends, and another begins, while an unrelated stream is being captured."""
    old, handles = Rank.all(range(2)), (ctypes.c_void_p * 2)()
    buffer, stream = old[0].buffer(RAMP), hip.get("hipStreamCreateWithFlags", 1)
    hip.call("hipStreamBeginCapture", stream, 0)
    add_up(old[0], buffer, stream)
    hip.call("hipGraphExecDestroy", end_capture(stream))
    hip.call("hipStreamBeginCapture", stream, 0)
    hip.call("hipMemsetAsync", buffer.pointer, 0, buffer.size, stream)
    for rank in old:
        nccl.call("CommDestroy", rank.handle)
    nccl.call("CommInitAll", handles, 2, None)
    hip.call("hipGraphLaunch", end_capture(stream), stream)
    hip.call("hipStreamSynchronize", stream)
    return buffer.read()


def test_communicators_come_and_go_without_breaking_a_capture():
    assert not nccl.gpu().call_fresh(beside_a_capture).value.any()


def derive(how, first, second):
    """An executable that does what the second graph does."""
    none, outcome = count(0), (ctypes.byref(ctypes.c_void_p()), ctypes.byref(ctypes.c_int()))
    if how == "clone":
        return hip.get("hipGraphInstantiate", hip.get("hipGraphClone", second), None, None, none)
    if how == "update":
        executable = hip.get("hipGraphInstantiate", first, None, None, none)
        hip.call("hipGraphExecUpdate", executable, second, *outcome)
        return executable
    parent = hip.get("hipGraphCreate", 0)
    node = hip.get("hipGraphAddChildGraphNode", parent, None, none, second if how == "child" else first)
    executable = hip.get("hipGraphInstantiate", parent, None, None, none)
    if how == "updated child":
        hip.call("hipGraphExecChildGraphNodeSetParams", executable, node, second)
    return executable


def replay_derived(kernels, how):
    ranks = Rank.all(range(2))
    buffers, originals, executables = [(rank.buffer(RAMP), rank.buffer(RAMP * 100)) for rank in ranks], [], []
    for rank, pair in zip(ranks, buffers, strict=True):
        rank.select()
        add, graphs = hip.Module(kernels).function("add"), (ctypes.c_void_p(), ctypes.c_void_p())
        for buffer, graph in zip(pair, graphs, strict=True):
            hip.call("hipStreamBeginCapture", rank.stream, 0)
            add_up(rank, buffer, rank.stream)
            hip.launch(add, 1, 64, [buffer, 1], stream=rank.stream)
            hip.call("hipStreamEndCapture", rank.stream, ctypes.byref(graph))
        originals.append(hip.get("hipGraphInstantiate", graphs[0], None, None, count(0)))
        executables.append(derive(how, *graphs))
        for graph in graphs:
            hip.call("hipGraphDestroy", graph)
    for each in (originals, executables):
        for rank, executable in zip(ranks, each, strict=True):
            rank.select()
            hip.call("hipGraphLaunch", executable, rank.stream)
            time.sleep(PAUSE / 4)
    return [[rank.read(buffer) for buffer in pair] for rank, pair in zip(ranks, buffers, strict=True)]


@pytest.mark.parametrize("how", ["clone", "child", "update", "updated child"])
@pytest.mark.parametrize("rocm", ROCM_VERSIONS)
def test_a_graph_made_from_others_waits_for_its_own_collective(how, rocm):
    np.testing.assert_array_equal(run(replay_derived, how, rocm=rocm), [[RAMP * 2 + 1, RAMP * 200 + 1]] * 2)
