"""Communicators whose ranks are in several processes. Those marked external go through the real RCCL."""

import ctypes
import os
import shutil
import signal
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

from tests.shim.collectives import nccl
from tests.shim.collectives.nccl import FLOAT32, Group, Rank, count
from tests.support.rig import WorkerDied
from tests.support.waiting import eventually

N = 1001
CLONE_NEWNET = 0x40000000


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
    eventually((folder / "id").exists)
    return (folder / "id").read_bytes()


def join(folder, devices, size):
    """Rank and device are the same number."""
    identifier = shared_id(folder, 0 in devices)
    if len(devices) == 1:
        return [Rank.join(identifier, size, devices[0], devices[0])]
    with Group():
        return [Rank.join(identifier, size, device, device) for device in devices]


def run_all(folder, devices, size):
    ranks = join(folder, devices, size)
    outputs = nccl.run_collectives(ranks, devices, size, N)
    for rank in ranks:
        rank.destroy()
    return outputs


def take_part(folder, share):
    return run_all(folder, *share), nccl.served_by_shim()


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
        (nccl.TARGET, [[0], [1], [2], [3]], {}, True),
        (nccl.TWO, [[0], [1], [2]], {}, True),
        (nccl.TWO, [[0], [1]], {}, False),
        (nccl.TWO, [[0, 1]], {"ROCSHIM_COLLECTIVES": "shim"}, False),
    ],
    ids=str,
)
def test_rccl_serves_only_ranks_with_cards_of_their_own(tmp_path, targets, layout, settings, by_shim):
    check_job(nccl.gpu(targets, rccl=True, **settings), tmp_path, layout, by_shim)


@pytest.mark.external
def test_rccl_finds_a_rank_that_never_comes_to_the_meeting(tmp_path):
    """As one on another machine would not."""
    gpus = nccl.gpu(nccl.TWO, rccl=True, ROCSHIM_LOG="info"), nccl.gpu(nccl.TWO, rccl=True, shim=False)
    with ThreadPoolExecutor(2) as pool:
        first, second = pool.map(lambda index: gpus[index].call_fresh(run_all, tmp_path, [index], 2), range(2))
    nccl.check_collectives(first.value | second.value, 2, N)
    assert "the wait has run out" in first.log


def listening_sockets():
    return nccl.own_sockets({row[9] for row in map(str.split, Path("/proc/net/tcp").open()) if row[3] == "0A"})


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
    eventually(lambda: all((folder / str(other)).exists() for other in range(3)))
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


def come_late(folder, share):
    """Rank 1 comes once rank 0 has asked RCCL for it, and RCCL waits."""
    index, device, blocking = share
    identifier = shared_id(folder, index == 0)
    if index == 0:
        threading.Thread(
            target=lambda: eventually(lambda: listening_sockets() > 1, nccl.PATIENCE) and (folder / "asked").touch()
        ).start()
    eventually(lambda: index == 0 or (folder / "asked").exists(), nccl.PATIENCE)
    rank = Rank.begin(identifier, 2, index, device, blocking)
    eventually(lambda: index == 1 or (folder / "ready").exists(), nccl.PATIENCE)  # rank 0 does not poll meanwhile
    assert rank.settle() == "Success"
    (folder / "ready").touch()
    values = rank.buffer(np.arange(N, dtype=np.float32))
    assert nccl.status("AllReduce", values, values, count(N), FLOAT32, 0, rank.handle, rank.stream) in (
        "Success",
        "InProgress",
    )
    assert rank.settle() == "Success"
    output = rank.read(values)
    rank.destroy()
    return np.array_equal(output, np.arange(N) * 2), nccl.served_by_shim()


@pytest.mark.external
@pytest.mark.parametrize("blocking", [True, False], ids=["blocking", "non-blocking"])
@pytest.mark.parametrize(("targets", "by_shim"), [(nccl.TARGET, True), (nccl.TWO, False)], ids=["one card", "two"])
def test_a_rank_that_comes_after_rccl_was_asked(tmp_path, targets, by_shim, blocking):
    outcomes = in_processes(nccl.gpu(targets, rccl=True), come_late, tmp_path, [(n, n, blocking) for n in range(2)])
    assert values_of(outcomes) == [(True, by_shim)] * 2


def die_while_meeting(folder, device):
    identifier = shared_id(folder, device == 0)
    before = connections()
    rank = Rank.begin(identifier, 3, device, device)
    eventually(lambda: nccl.boards()[0] and connections() == before)
    (folder / str(device)).touch()
    if device == 0:
        eventually((folder / "1").exists)
        os.kill(os.getpid(), signal.SIGKILL)
    return rank.settle()


def connections():
    """A rank that was let in hangs up once it has its seat."""
    rows = map(str.split, Path("/proc/net/unix").read_text().splitlines()[1:])
    return nccl.own_sockets({row[6] for row in rows if not int(row[3], 16)})


def test_a_killed_job_fails_its_ranks_leaves_nothing_and_can_start_again(tmp_path):
    before = set(Path("/dev/shm").glob("rocshim*"))
    dead, survivor = in_processes(nccl.gpu(), die_while_meeting, tmp_path, range(2))
    assert isinstance(dead, WorkerDied) and values_of([survivor]) == ["RemoteError"]
    assert set(Path("/dev/shm").glob("rocshim*")) <= before
    check_job(nccl.gpu(), tmp_path, [[0, 1, 2]], by_shim=True)  # with the same id


def half_a_job(folder, index):
    """In a network namespace of its own, with half of the ranks. Then with the rest too."""
    if ctypes.CDLL(None).unshare(CLONE_NEWNET):
        return None
    identifier, halves = bytes(range(128)), ([0, 1], [2, 3])
    ranks = [Rank.begin(identifier, 4, device, device) for device in halves[index]]
    eventually(lambda: nccl.boards()[0] == 2)
    (folder / str(index)).touch()
    eventually((folder / str(1 - index)).exists)
    ranks += [Rank.begin(identifier, 4, device, device) for device in halves[1 - index]]
    assert [rank.settle() for rank in ranks] == ["Success"] * 4
    buffers = [rank.buffer(np.float32([10**index])) for rank in ranks]
    for rank, buffer in zip(ranks, buffers, strict=True):
        rank.issue("AllReduce", buffer, buffer, count(1), FLOAT32, 0)
    return [rank.read(buffer)[0] for rank, buffer in zip(ranks, buffers, strict=True)]


def test_jobs_in_two_network_namespaces_with_one_id_stay_apart(tmp_path):
    sums = values_of(in_processes(nccl.gpu(), half_a_job, tmp_path, range(2)))
    if sums == [None, None]:
        pytest.skip("it needs the right to make a network namespace")
    assert sums == [[4] * 4, [40] * 4]


def ip(words):
    subprocess.run([shutil.which("ip"), *words.split()], env={}, check=True)


def be_a_machine(folder, index):
    """A network namespace whose only link is to the other rank's. It makes two communicators in turn."""
    if ctypes.CDLL(None).unshare(CLONE_NEWNET):
        return None
    os.environ.update(NCCL_SOCKET_IFNAME=f"wire{index}", NCCL_HOSTID=f"machine{index}")
    if index == 1:
        (folder / "process").symlink_to(str(os.getpid()))
        eventually((folder / "wired").exists)
    else:
        eventually((folder / "process").is_symlink)
        ip(f"link add wire0 type veth peer name wire1 netns {(folder / 'process').readlink()}")
        (folder / "wired").touch()
    for words in (f"address add 192.0.2.{index + 1}/24 dev wire{index}", f"link set wire{index} up", "link set lo up"):
        ip(words)
    (folder / f"up{index}").touch()
    eventually((folder / f"up{1 - index}").exists)
    (folder / "again").mkdir(exist_ok=True)
    return [run_all(each, [index], 2) for each in (folder, folder / "again")]


@pytest.mark.external
@pytest.mark.skipif(not shutil.which("ip"), reason="it needs iproute2")
def test_two_machines_go_to_rccl_with_one_wait(tmp_path):
    outcomes = in_processes(nccl.gpu(nccl.TWO, rccl=True, ROCSHIM_LOG="info"), be_a_machine, tmp_path, range(2))
    if values_of(outcomes) == [None, None]:
        pytest.skip("it needs the right to make a network namespace")
    for first, second in zip(*values_of(outcomes), strict=True):
        nccl.check_collectives(first | second, 2, N)
    assert [outcome.log.count("the wait has run out") for outcome in outcomes] == [1, 0]
