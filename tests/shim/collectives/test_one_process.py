"""Communicators whose ranks are virtual GPUs of one process, which the shim serves."""

import ctypes
import os
import threading
import time

import numpy as np
import pytest

from tests.shim.collectives import nccl
from tests.shim.collectives.nccl import FLOAT32, INT32, Group, Rank, count
from tests.support import compiler, hip, paths
from tests.support.rig import ROCM_VERSIONS
from tests.support.waiting import eventually

KERNELS = paths.ROOT / "tests/sim/driver.hip"
RAMP = np.arange(64, dtype=np.int32)


def with_ranks(function, *arguments, size=4):
    ranks = Rank.all(range(size))
    try:
        return function(ranks, *arguments)
    finally:
        for rank in ranks:
            rank.destroy()


def every_collective(size, n, in_place):
    return with_ranks(nccl.run_collectives, range(size), size, n, in_place, size=size)


@pytest.mark.parametrize(
    ("targets", "rocm", "size", "n", "in_place"),
    [
        (nccl.TARGET, 7, 4, 3, False),
        (nccl.TARGET, 7, 4, 70001, True),
        (nccl.TWO, 7, 3, 1001, False),
        ("gfx1100", 6, 4, 1001, True),
    ],
)
def test_every_collective(targets, rocm, size, n, in_place):
    nccl.check_collectives(nccl.gpu(targets, rocm).call(every_collective, size, n, in_place).value, size, n)


def float_table(name, fnuz):
    """The value of each code of a small float, worked out from its definition."""
    if name == "bfloat16":
        with np.errstate(invalid="ignore"):
            return (np.arange(1 << 16, dtype=np.uint32) << 16).view(np.float32).astype(np.float64)
    mantissa_bits, bias = {"e4m3": (3, 7), "e5m2": (2, 15)}[name]
    exponent, mantissa = np.divmod(np.arange(128), 1 << mantissa_bits)
    values = ((exponent > 0) + mantissa / (1 << mantissa_bits)) * 2.0 ** (np.maximum(exponent, 1) - bias - fnuz)
    if not fnuz:
        values[127 if name == "e4m3" else 124 :] = np.nan
    return np.concatenate([values, [np.nan if fnuz else -0.0], -values[1:]])


def nearest_code(table, values):
    """Rounds to nearest, ties to even, saturating, by searching the table."""
    half = len(table) // 2
    magnitudes = table[:half][np.isfinite(table[:half])]
    above = np.clip(np.searchsorted(magnitudes, np.abs(values)), 1, len(magnitudes) - 1)
    down, up = np.abs(values) - magnitudes[above - 1], magnitudes[above] - np.abs(values)
    code = np.where((up < down) | ((up == down) & (above % 2 == 0)), above, above - 1)
    return (code + half * ((values < 0) & (code > 0))).astype(np.uint8 if half == 128 else np.uint16)


def reduction_case(name, fnuz):
    """Four inputs as stored, a function that decodes them, and each operator's result."""
    random = np.random.default_rng(len(name))
    if "int" in name:
        inputs = random.integers(np.iinfo(name).min, np.iinfo(name).max, (4, 257), name, endpoint=True)
        total = inputs.sum(0, dtype=name)
        average = np.array([abs(int(value)) // 4 * (-1 if value < 0 else 1) for value in total], name)
        return inputs, np.asarray, [total, inputs.prod(0, dtype=name), inputs.max(0), inputs.min(0), average]
    table = None if name.startswith("float") else float_table(name, fnuz)
    encode = (lambda values: values.astype(name)) if table is None else (lambda values: nearest_code(table, values))
    decode = (lambda stored: stored.astype(np.float64)) if table is None else table.__getitem__
    inputs = encode(random.standard_normal((4, 257)) * 2.0 ** random.integers(-7, 4, (4, 257)))

    def fold(combine, values):
        result = values[0]
        for value in values[1:]:
            result = decode(encode(combine(result, value)))
        return result

    results = [fold(combine, decode(inputs)) for combine in (np.add, np.multiply, np.maximum, np.minimum)]
    return inputs, decode, [*results, fold(np.add, decode(encode(decode(inputs) / 4)))]


def reduce_each_way(ranks, cases):
    results = []
    for data_type, inputs in enumerate(cases):
        sources = [rank.buffer(values) for rank, values in zip(ranks, inputs, strict=True)]
        target = ranks[3].buffer(np.zeros((len(nccl.OPS), inputs.shape[1]), inputs.dtype))
        with Group():
            for op in range(len(nccl.OPS)):
                row = ctypes.c_void_p(target.pointer.value + op * inputs[0].nbytes)
                for rank, source in zip(ranks, sources, strict=True):
                    rank.issue("Reduce", source, row, count(inputs.shape[1]), data_type, op, 3)
        results.append(ranks[3].read(target))
    return results


@pytest.mark.parametrize("target", dict.fromkeys([nccl.TARGET, "gfx1100"]))
def test_every_type_and_operator(target):
    cases = [
        reduction_case(name, fnuz=target in ("gfx942", "gfx1030", "gfx1100", "gfx1101", "gfx1102"))
        for name in nccl.TYPES
    ]
    results = nccl.gpu(target).call(with_ranks, reduce_each_way, [case[0] for case in cases]).value
    for name, (_, decode, expected), result in zip(nccl.TYPES, cases, results, strict=True):
        assert np.array_equal(decode(result), expected), name


def scaled_and_biased(ranks):
    values, bias = ([rank.buffer(RAMP.astype(np.float32)) for rank in ranks] for _ in range(2))
    with Group():
        for index, rank in enumerate(ranks):
            factor, on_host, op = np.float32([index + 0.5]), index % 2, ctypes.c_int()
            where = ctypes.c_void_p(factor.ctypes.data) if on_host else rank.buffer(factor)
            nccl.call("RedOpCreatePreMulSum", ctypes.byref(op), where, FLOAT32, on_host, rank.handle)
            both = values[index], values[index]
            nccl.call("AllReduceWithBias", *both, count(64), FLOAT32, op, rank.handle, rank.stream, bias[index])
            nccl.call("RedOpDestroy", op, rank.handle)
    return [rank.read(buffer) for rank, buffer in zip(ranks, values, strict=True)]


def test_scaled_sum_and_bias():
    assert np.array_equal(nccl.gpu().call(with_ranks, scaled_and_biased).value, [RAMP * 9] * 4)


def varying_all_to_all(ranks, name):
    sizes = ctypes.c_size_t * 4
    targets = [rank.buffer(np.full(40, -1, np.int32)) for rank in ranks]
    with Group():
        for index, rank in enumerate(ranks):
            sent = rank.buffer(RAMP + 100 * index), sizes(0, 1, 2, 3), sizes(0, 5, 10, 15)
            rank.issue(name, *sent, targets[index], sizes(*[index] * 4), sizes(30, 20, 10, 0), INT32)
    return [rank.read(target) for rank, target in zip(ranks, targets, strict=True)]


@pytest.mark.parametrize("name", ["AllToAllv", "AlltoAllv"])
def test_all_to_all_with_displacements_leaves_the_gaps(name):
    expected = np.full((4, 4, 10), -1)
    for receiver in range(4):
        for sender in range(4):
            expected[receiver, 3 - sender, :receiver] = 100 * sender + 5 * receiver + np.arange(receiver)
    assert np.array_equal(nccl.gpu().call(with_ranks, varying_all_to_all, name).value, expected.reshape(4, 40))


def between_kernels(ranks, kernels):
    """Rank by rank with no group, so every call must return before the next rank has made its own."""
    outputs = []
    staging = [hip.get("hipHostMalloc", count(1 << 20), 0) for _ in ranks]
    work = [(rank.buffer(np.resize(RAMP, 1 << 18)), hip.Module(kernels).function("add")) for rank in ranks]
    for rank, (values, add), host in zip(ranks, work, staging, strict=True):
        rank.select()
        hip.call("hipMemcpyAsync", host, values.pointer, values.size, hip.DEVICE_TO_HOST, rank.stream)
        for _ in range(2):
            hip.launch(add, 1, 64, [values, rank.device], stream=rank.stream)
            rank.issue("AllReduce", values, values, count(64), INT32, 0)
        hip.call("hipMemcpyAsync", host, values.pointer, values.size, hip.DEVICE_TO_HOST, rank.stream)
    for rank, host in zip(ranks, staging, strict=True):
        hip.call("hipStreamSynchronize", rank.stream)
        outputs.append(np.frombuffer(ctypes.string_at(host, RAMP.nbytes), np.int32))
    return outputs


@pytest.mark.parametrize("rocm", ROCM_VERSIONS)
def test_stream_order_with_kernels_and_copies(rocm):
    outputs = nccl.gpu(rocm=rocm).call(with_ranks, between_kernels, compiler.kernel(KERNELS, nccl.TARGET)).value
    assert np.array_equal(outputs, [(RAMP * 4 + 6) * 4 + 6] * 4)


def replay(ranks, kernels):
    values, graphs = [rank.buffer(RAMP) for rank in ranks], []
    for rank, buffer in zip(ranks, values, strict=True):
        rank.select()
        add = hip.Module(kernels).function("add")
        hip.call("hipStreamBeginCapture", rank.stream, 0)
        result = nccl.status("AllReduce", buffer, buffer, count(64), INT32, 0, rank.handle, rank.stream)
        hip.launch(add, 1, 64, [buffer, 1], stream=rank.stream)
        hip.call("hipStreamEndCapture", rank.stream, ctypes.byref(graph := ctypes.c_void_p()))
        if result != "Success":
            return result
        graphs.append(hip.get("hipGraphInstantiate", graph, None, None, count(0)))
    for _ in range(3):
        for rank, graph in zip(ranks, graphs, strict=True):
            rank.select()
            hip.call("hipGraphLaunch", graph, rank.stream)
    return [rank.read(buffer) for rank, buffer in zip(ranks, values, strict=True)]


@pytest.mark.parametrize("rocm", ROCM_VERSIONS)
def test_graph_replays_a_collective(rocm):
    outputs = nccl.gpu(rocm=rocm).call(with_ranks, replay, compiler.kernel(KERNELS, nccl.TARGET)).value
    assert np.array_equal(outputs, [RAMP * 64 + 21] * 4)


def gather_devices(members):
    targets = [member.buffer(np.full(4, -1, np.int32)) for member in members]
    with Group():
        for member, target in zip(members, targets, strict=True):
            member.issue("AllGather", member.buffer(np.int32([member.device])), target, count(1), INT32)
    results = [(member.query("CommUserRank"), list(member.read(targets.pop(0)))) for member in members]
    for member in members:
        member.destroy()
    return results


def split(ranks, colors, keys):
    handles = [ctypes.c_void_p(1) for _ in ranks]
    with Group():
        for rank, color, key, handle in zip(ranks, colors, keys, handles, strict=True):
            nccl.call("CommSplit", rank.handle, color, key, ctypes.byref(handle), None)
    return gather_devices([Rank(handle, device) for device, handle in enumerate(handles) if handle.value])


@pytest.mark.parametrize(
    ("colors", "keys", "expected"),
    [
        (
            (5, 9, 5, 9),
            (1, 0, 0, 0),
            [(1, [2, 0, -1, -1]), (0, [1, 3, -1, -1]), (0, [2, 0, -1, -1]), (1, [1, 3, -1, -1])],
        ),
        ((0, -1, 0, 0), (3, 2, 1, 0), [(2, [3, 2, 0, -1]), (1, [3, 2, 0, -1]), (0, [3, 2, 0, -1])]),
    ],
)
def test_split(colors, keys, expected):
    assert nccl.gpu().call(with_ranks, split, colors, keys).value == expected


def shrink(ranks):
    handles = {device: ctypes.c_void_p() for device in (0, 2, 3)}
    with Group():
        for device, handle in handles.items():
            nccl.call("CommShrink", ranks[device].handle, (ctypes.c_int * 1)(1), 1, ctypes.byref(handle), None, 0)
    return gather_devices([Rank(handle, device) for device, handle in handles.items()])


def test_shrink():
    assert nccl.gpu().call(with_ranks, shrink).value == [(rank, [0, 2, 3, -1]) for rank in range(3)]


def thread_per_rank():
    identifier, outputs = nccl.unique_id(), {}

    def serve(index):
        rank = Rank.join(identifier, 4, index, 3 - index)
        outputs.update(nccl.run_collectives([rank], [index], 4, 33))
        rank.destroy()

    threads = [threading.Thread(target=serve, args=(index,)) for index in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    return outputs


def test_thread_per_rank():
    nccl.check_collectives(nccl.gpu().call(thread_per_rank).value, 4, 33)


def bad_calls(ranks):
    buffer, tail = ranks[0].buffer(RAMP), (ranks[0].handle, ranks[0].stream)
    # Operator 5, which a later RCCL may define, must not be taken for this one.
    nccl.call("RedOpCreatePreMulSum", ctypes.byref(ctypes.c_int()), buffer, INT32, 0, ranks[0].handle)
    return [
        nccl.status("AllReduce", buffer, buffer, count(1), 12, 0, *tail),
        nccl.status("AllReduce", buffer, buffer, count(1), INT32, 5, *tail),
        nccl.status("AllReduce", buffer, None, count(1), INT32, 0, *tail),
        nccl.status("AllGather", buffer, buffer, count(1 << 62), INT32, *tail),
        nccl.status("Send", buffer, count(1), INT32, 4, *tail),
        nccl.status("CommInitAll", (ctypes.c_void_p * 2)(), 2, (ctypes.c_int * 2)(1, 9)),
        nccl.status("CommInitAll", (ctypes.c_void_p * 2)(), 2, (ctypes.c_int * 2)(1, 1)),
        nccl.status("GroupEnd"),
    ]


def test_bad_calls_are_refused():
    assert nccl.gpu().call(with_ranks, bad_calls).value == ["InvalidArgument"] * 6 + ["InvalidUsage"] * 2


def abort_while_waiting():
    ranks = Rank.all(range(2))
    buffer = ranks[0].buffer(RAMP)
    ranks[0].issue("AllReduce", buffer, buffer, count(64), INT32, 0)
    time.sleep(0.05)
    waiting = hip.status("hipStreamQuery", ranks[0].stream)
    for rank in ranks:
        nccl.call("CommAbort", rank.handle)
    return waiting, hip.status("hipStreamSynchronize", ranks[0].stream)


def test_abort_releases_the_stream():
    assert nccl.gpu().call(abort_while_waiting).value == ("hipErrorNotReady", "hipSuccess")


def leftovers():
    with_ranks(len)
    eventually(lambda: nccl.boards() == (0, 0))
    threads = set(os.listdir("/proc/self/task"))
    descriptors = len(os.listdir("/proc/self/fd"))
    during = with_ranks(lambda _: nccl.boards())
    eventually(lambda: nccl.boards() == (0, 0) and set(os.listdir("/proc/self/task")) <= threads)
    return during, len(os.listdir("/proc/self/fd")) - descriptors


def test_nothing_is_left_behind():
    assert nccl.gpu().call_fresh(leftovers).value == ((4, 0), 0)


def come_back_after_a_reset():
    totals = []
    for _ in range(2):
        (rank,) = Rank.all([0])
        buffer = rank.buffer(RAMP)
        rank.issue("AllReduce", buffer, output := rank.buffer(RAMP * 0), count(64), INT32, 0)
        totals.append(rank.read(output))
        rank.destroy()
        hip.call("hipDeviceReset")
    return totals


def test_communicators_work_after_a_reset_of_the_only_device():
    assert np.array_equal(nccl.gpu(HIP_VISIBLE_DEVICES=2).call_fresh(come_back_after_a_reset).value, [RAMP] * 2)
