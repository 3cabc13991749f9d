"""Communicators whose ranks are in several processes. Those marked external go through the real RCCL."""

import ctypes
import os
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

from tests.shim.collectives import nccl
from tests.shim.collectives.nccl import FLOAT32, Group, Rank, count
from tests.support import hip
from tests.support.rig import WorkerDied
from tests.support.waiting import eventually

N = 1001


def in_processes(gpu, function, folder, shares):
    """Calls `function(folder, share)` in a process for each share. Returns their outcomes or their errors."""
    with ThreadPoolExecutor(len(shares)) as pool:
        futures = [pool.submit(gpu.call_fresh, function, folder, share) for share in shares]
        return [future.exception() or future.result() for future in futures]


def values_of(outcomes):
    for outcome in outcomes:
        if isinstance(outcome, Exception):
            raise outcome
    return [outcome.value for outcome in outcomes]


def shared_id(folder, first):
    if first and not (folder / "id").exists():
        (folder / "draft").write_bytes(nccl.unique_id())
        (folder / "draft").rename(folder / "id")
    while not (folder / "id").exists():
        time.sleep(0.02)
    return (folder / "id").read_bytes()


def join(folder, devices, size):
    """Rank and device are the same number."""
    identifier = shared_id(folder, 0 in devices)
    if len(devices) == 1:
        return [Rank.join(identifier, size, devices[0], devices[0])]
    with Group():
        return [Rank.join(identifier, size, device, device) for device in devices]


def served_by_shim():
    counter = ctypes.CDLL(None).rocshim_counter
    counter.restype = ctypes.c_int64
    return counter(b"collectives") > 0


def take_part(folder, share):
    devices, size = share
    ranks = join(folder, devices, size)
    outputs = nccl.run_collectives(ranks, devices, size, N)
    for rank in ranks:
        rank.destroy()
    return outputs, served_by_shim()


def check_job(gpu, folder, layout, by_shim):
    size = sum(map(len, layout))
    results = values_of(in_processes(gpu, take_part, folder, [(devices, size) for devices in layout]))
    nccl.check_collectives({key: output for outputs, _ in results for key, output in outputs.items()}, size, N)
    assert {served for _, served in results} == {by_shim}


@pytest.mark.parametrize("layout", [[[0], [1], [2], [3]], [[0, 1, 3], [2]]], ids=str)
def test_every_collective(tmp_path, layout):
    check_job(nccl.gpu(), tmp_path, layout, by_shim=True)


@pytest.mark.external
@pytest.mark.parametrize(
    ("targets", "layout", "settings", "by_shim"),
    [
        (nccl.TARGET, [[0], [1], [2], [3]], {}, False),
        (nccl.TWO, [[0], [1], [2], [3]], {}, False),
        (nccl.TWO, [[0, 1]], {}, False),
        (nccl.TARGET, [[0, 1], [2]], {}, True),
        (nccl.TARGET, [[0], [1]], {"ROCSHIM_COLLECTIVES": "shim"}, True),
    ],
    ids=str,
)
def test_rccl_serves_what_it_can(tmp_path, targets, layout, settings, by_shim):
    check_job(nccl.gpu(targets, rccl=True, **settings), tmp_path, layout, by_shim)


def listening_sockets():
    listening = {f"socket:[{row[9]}]" for row in map(str.split, Path("/proc/net/tcp").open()) if row[3] == "0A"}
    return sum(os.readlink(path) in listening for path in Path("/proc/self/fd").iterdir() if path.exists())


def count_listeners(folder):
    shared_id(folder, True)
    before = listening_sockets()
    with Group():
        for device in range(2):
            Rank.join(shared_id(folder, False), 2, device, device)
    return before, listening_sockets()


@pytest.mark.external
def test_rccls_unused_listener_is_closed(tmp_path):
    assert nccl.gpu(rccl=True).call_fresh(count_listeners, tmp_path).value == (1, 0)


def outlive_a_rank(folder, device):
    (rank,) = join(folder, [device], 3)
    values = rank.buffer(np.ones(64, np.float32))
    arguments = values, values, count(64), FLOAT32, 0, rank.handle, rank.stream
    nccl.call("AllReduce", *arguments)
    assert set(rank.read(values)) == {3}
    (folder / str(device)).touch()
    while not all((folder / str(other)).exists() for other in range(3)):
        time.sleep(0.02)
    if device == 2:
        os.kill(os.getpid(), signal.SIGKILL)
    nccl.call("AllReduce", *arguments)
    errors = *rank.wait_for_failure(), nccl.status("AllReduce", *arguments)
    output = rank.read(values)
    rank.destroy()
    return np.isnan(output).all(), errors


def test_dead_rank_gives_the_others_an_error(tmp_path):
    *survivors, dead = in_processes(nccl.gpu(), outlive_a_rank, tmp_path, range(3))
    assert isinstance(dead, WorkerDied)
    assert values_of(survivors) == [(True, ("hipErrorLaunchFailure", "RemoteError", "RemoteError"))] * 2
    assert any("rank 2 has died" in survivor.log for survivor in survivors)


def come_late_and_outlive_a_rank(folder, device):
    """When the first rank stops waiting, it cannot know that it will share its GPU."""
    shared_id(folder, device == 0)
    time.sleep(13 * (device > 0))
    return outlive_a_rank(folder, device)


@pytest.mark.external
@pytest.mark.parametrize("function", [outlive_a_rank, come_late_and_outlive_a_rank])
def test_dead_rank_gives_the_others_an_error_under_rccl(tmp_path, function):
    *survivors, _ = in_processes(nccl.gpu(rccl=True), function, tmp_path, range(3))
    for _, (waited, *errors) in values_of(survivors):
        assert waited == "hipErrorLaunchFailure"
        assert set(errors) <= {"RemoteError", "SystemError"}


def come_late_and_split(folder, device):
    shared_id(folder, device == 0)
    time.sleep(15 * device)
    (parent,) = join(folder, [device], 2)
    nccl.call("CommSplit", parent.handle, 0, -device, ctypes.byref(handle := ctypes.c_void_p()), None)
    child = Rank(handle, device)
    outputs = nccl.run_collectives([child], [1 - device], 2, N)
    child.destroy()
    parent.destroy()
    return outputs


@pytest.mark.external
def test_rccl_takes_a_rank_that_comes_after_the_others_stopped_waiting(tmp_path):
    outcomes = in_processes(nccl.gpu(rccl=True, ROCSHIM_LOG="info"), come_late_and_split, tmp_path, range(2))
    first, second = values_of(outcomes)
    nccl.check_collectives(first | second, 2, N)
    assert "only 1 of 2 ranks" in outcomes[0].log


def board_of_this_process():
    lines = Path("/proc/self/maps").read_text().splitlines()
    return next((Path(line.split()[5]) for line in lines if "/dev/shm/rocshim-" in line), None)


def arrivals(board):
    """The third word of a `struct board_page`."""
    return np.fromfile(board, np.int32, 3)[2]


def die_while_meeting(folder, device):
    identifier = shared_id(folder, device == 0)
    if device == 0:
        nccl.call("GroupStart")
        Rank.join(identifier, 3, 0, 0)
        board = eventually(board_of_this_process)
        eventually(lambda: arrivals(board) == 2)
        (folder / "mode").write_text(f"{board.stat().st_mode & 0o777:o} {board}")
        os.kill(os.getpid(), signal.SIGKILL)
    while device == 2 and not (folder / "failed").exists():
        time.sleep(0.02)
    hip.call("hipSetDevice", device)
    handle, by_value = ctypes.c_void_p(), nccl.UniqueId.from_buffer_copy(identifier)
    result = nccl.status("CommInitRank", ctypes.byref(handle), 3, by_value, device)
    (folder / "failed").touch()
    return result, handle.value


def test_rank_that_dies_before_all_have_joined(tmp_path):
    _, *survivors = in_processes(nccl.gpu(), die_while_meeting, tmp_path, range(3))
    assert values_of(survivors) == [("RemoteError", None)] * 2
    mode, board = (tmp_path / "mode").read_text().split()
    assert (mode, Path(board).exists()) == ("600", False)
