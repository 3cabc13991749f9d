"""What ranks do while others are missing. A stand-in for RCCL notes its calls, and answers when it is told to."""

import ctypes
import os
import socket
import struct
import threading
import time
from pathlib import Path

import pytest

from tests.shim.collectives import nccl
from tests.shim.collectives.nccl import Group, Rank
from tests.shim.collectives.test_like_rccl import sums_and_end
from tests.shim.collectives.test_newer_rccl import last_error, library
from tests.support import compiler
from tests.support.rig import Gpu
from tests.support.waiting import PATIENCE, eventually

STAND_IN = """
#include <unistd.h>
enum { IN_PROGRESS = 7 };
struct communicator { _Atomic int blocking, aborted; } communicators[64];
_Atomic int answer = IN_PROGRESS, made, aborted;
static __thread struct communicator *in_group;
static int state(struct communicator *self) { return self->aborted ? 3 : answer; }
int ncclGetVersion(int *version) { return *version = 22707, 0; }
const char *ncclGetLastError(void *self) { return ""; }
int ncclAllReduce(void) { return 3; }
int ncclGroupStart(void) { return 0; }
int ncclGroupEnd(void) {
    struct communicator *self = in_group;
    in_group = 0;
    while (self && self->blocking && state(self) == IN_PROGRESS)
        usleep(5000);
    return !self ? 0 : self->blocking ? state(self) : IN_PROGRESS;
}
struct id { char bytes[128]; };
int ncclCommInitRankConfig(struct communicator **self, int size, struct id id, int rank, int *config) {
    in_group = *self = &communicators[made++];
    in_group->blocking = config[4];
    in_group->aborted = 0;
    return 0;
}
int ncclCommGetAsyncError(struct communicator *self, int *error) { return *error = state(self), 0; }
int ncclCommCount(struct communicator *self, int *count) { return *count = 42, 0; }
int ncclCommAbort(struct communicator *self) { return self->aborted = 1, aborted++, 0; }
"""
WAIT = 10  # the shim's, in seconds
LAUNCHERS = {
    "torchrun": {"RANK": 0, "WORLD_SIZE": 4, "LOCAL_WORLD_SIZE": 2},
    "Open MPI": {"OMPI_COMM_WORLD_RANK": 0, "OMPI_COMM_WORLD_SIZE": 4, "OMPI_COMM_WORLD_LOCAL_SIZE": 2},
    "Hydra": {"PMI_RANK": 0, "PMI_SIZE": 4, "MPI_LOCALNRANKS": 2},
    "Slurm": {"SLURM_PROCID": 0, "SLURM_STEP_NUM_TASKS": 4, "SLURM_STEP_NUM_NODES": 2},
}
NOT_HERE = "192.0.2.1"  # kept for examples. It is only written into an id: the stand-in has no sockets


@pytest.fixture(scope="module")
def stand_in(tmp_path_factory):
    link = tmp_path_factory.mktemp("rccl") / nccl.RCCL.name
    link.symlink_to(compiler.clang(STAND_IN, ("-x", "c", "-shared", "-fPIC"), ".so"))
    return link


@pytest.fixture
def gpu(stand_in):
    return Gpu(nccl.TARGET, NCCL_LIBRARY=stand_in, ROCSHIM_LOG="info")


def in_rccl(name):
    return ctypes.c_int.in_dll(library(), name)


def start(answer="InProgress"):
    for name, value in (("answer", nccl.RESULTS.index(answer)), ("made", 0), ("aborted", 0)):
        in_rccl(name).value = value


def identifier(address=None, port=1):
    root = struct.pack("=HH4s", socket.AF_INET, socket.htons(port), socket.inet_aton(address)) if address else b""
    return (os.urandom(8) + root).ljust(128, b"\0")


def on_several_machines(variables, address):
    start("Success")
    os.environ.update({name: str(value) for name, value in variables.items()})
    rank = Rank.begin(identifier(address), 4, 0, 0, blocking=True)
    for name in variables:
        del os.environ[name]
    return rank.begun, rank.query("CommCount")


@pytest.mark.parametrize("fact", [*LAUNCHERS, "address"])
def test_a_fact_sends_a_rank_to_rccl_with_no_wait(gpu, fact):
    outcome = gpu.call(on_several_machines, LAUNCHERS.get(fact, {}), None if fact in LAUNCHERS else NOT_HERE)
    assert outcome.value == ("Success", 42)
    assert "the job is on several machines" in outcome.log


def share_a_card_on_several_machines():
    start()
    made_elsewhere = identifier(NOT_HERE)
    nccl.call("GroupStart")
    ranks = [Rank.begin(made_elsewhere, 4, index, index, blocking=True) for index in range(2)]
    return nccl.status("GroupEnd"), {rank.state() for rank in ranks}, last_error()


def test_sharing_a_card_on_several_machines_is_an_error_by_name(gpu):
    result, states, text = gpu.call(share_a_card_on_several_machines).value
    assert (result, states) == ("InvalidUsage", {"InvalidUsage"})
    assert "share a card" in text and "several machines" in text


def with_no_fact():
    """After the first wait, every rank is offered to RCCL at once."""
    start("Success")
    began = time.monotonic()
    first = Rank.begin(identifier(), 2, 0, 0, blocking=True).begun
    waited = time.monotonic() - began
    second = Rank.begin(identifier(), 2, 0, 0).settle()

    start()
    shared = identifier()
    sharing = [Rank.begin(shared, 3, index, index) for index in range(2)]
    eventually(lambda: in_rccl("made").value == 2)
    in_rccl("answer").value = nccl.RESULTS.index("InvalidUsage")
    return first, waited >= WAIT, second, {rank.settle() for rank in sharing}, last_error()


def test_a_process_waits_only_once(gpu):
    outcome = gpu.call_fresh(with_no_fact)
    *results, text = outcome.value
    assert results == ["Success", True, "Success", {"InvalidUsage"}]
    assert outcome.log.count("the wait has run out") == 1 and outcome.log.count("an earlier wait ran out") == 3
    assert "share a card" in text


def come_late(blocking):
    """The launcher's numbers fit rank 0 by chance, so that RCCL is asked at once."""
    start()
    os.environ.update(RANK="0", WORLD_SIZE="2", LOCAL_WORLD_SIZE="1")
    shared, ranks = identifier(), []
    (early := threading.Thread(target=lambda: ranks.append(Rank.begin(shared, 2, 0, 0, blocking)))).start()
    eventually(lambda: in_rccl("made").value)
    late = Rank.begin(shared, 2, 1, 1, blocking)
    early.join()
    for name in LAUNCHERS["torchrun"]:
        del os.environ[name]
    states = {rank.settle() for rank in (*ranks, late)}
    return states, sums_and_end([*ranks, late]), in_rccl("made").value, in_rccl("aborted").value


@pytest.mark.parametrize("blocking", [True, False])
def test_rccl_gives_way_if_a_late_rank_shares_the_card(gpu, blocking):
    assert gpu.call(come_late, blocking).value == ({"Success"}, [2], 1, 1)


def never_poll():
    start()
    shared = identifier()
    ranks = [Rank.begin(shared, 2, index, index) for index in range(2)]
    eventually(lambda: in_rccl("made").value == 2)
    early = {rank.state() for rank in ranks}
    in_rccl("answer").value = 0
    with Group():
        return early, {rank.settle() for rank in ranks}, {rank.query("CommCount") for rank in ranks}


def test_rccl_starts_on_cards_of_their_own_while_nobody_polls(stand_in):
    assert Gpu(nccl.TWO, NCCL_LIBRARY=stand_in).call_fresh(never_poll).value == ({"InProgress"}, {"Success"}, {42})


def fork_while_meeting():
    """The same id again, while a child that was forked during the first meeting lives."""
    start()
    shared, (held, release) = identifier("127.0.0.1"), os.pipe()
    sums, child = [], None
    for _ in range(2):
        with Group():
            ranks = [Rank.begin(shared, 2, 0, 0, blocking=True)]
            eventually(lambda: nccl.boards()[1])
            if not child and not (child := os.fork()):
                os.close(release)
                os._exit(len(os.read(held, 1)))
            ranks.append(Rank.begin(shared, 2, 1, 1, blocking=True))
        sums += sums_and_end(ranks)
    os.close(release)
    os.waitpid(child, 0)
    return sums


def test_a_forked_child_keeps_no_meeting_open(gpu):
    assert gpu.call(fork_while_meeting).value == [2, 2]


def come_after_the_failure(maker_ends):
    """Ranks 2 and 3 share a card, so they would wait for the others without limit."""
    start()
    with socket.create_server(("127.0.0.1", 0)) as root:  # as RCCL's
        shared = identifier(*root.getsockname())
        early = [Rank.begin(shared, 4, index, index) for index in range(2)]
        eventually(lambda: nccl.boards()[0] == 2)
        states = [{rank.state() for rank in early}]
        if maker_ends:
            root.close()
            states.append({rank.settle(PATIENCE) for rank in early})
        for rank in early:
            nccl.call("CommAbort", rank.handle)
        late = [Rank.begin(shared, 4, index, index) for index in (2, 3)]
        return *states, {rank.settle(PATIENCE) for rank in late}


@pytest.mark.parametrize("maker_ends", [False, True])
def test_ranks_that_come_after_a_failed_meeting_get_an_error(gpu, maker_ends):
    waiting, *failed = gpu.call(come_after_the_failure, maker_ends).value
    assert waiting == {"InProgress"} and failed == [{"RemoteError"}] * (1 + maker_ends)


def meet_at_a_fixed_address(variable, jobs):
    start("Success")
    fixed, ranks = struct.pack("=Q", 0x0280028002800280) + identifier("127.0.0.1")[8:], []
    nccl.call("GroupStart")
    for index, job in enumerate(jobs):
        os.environ[variable] = job
        ranks.append(Rank.begin(fixed, 2, index, index, blocking=True))
    del os.environ[variable]
    result = nccl.status("GroupEnd")
    return result, sums_and_end(ranks) if result == "Success" else last_error()


@pytest.mark.parametrize("variable", ["MASTER_PORT", "PMIX_NAMESPACE", "SLURM_JOB_ID", "SLURM_STEP_ID"])
def test_two_launches_with_one_fixed_id_do_not_mix(gpu, variable):
    result, text = gpu.call(meet_at_a_fixed_address, variable, ["1", "2"]).value
    assert result == "InvalidUsage" and "NCCL_COMM_ID" in text
    assert gpu.call(meet_at_a_fixed_address, variable, ["1", "1"]).value == ("Success", [2])


def door_of(shared):
    """Its name, from a meeting that is then given up."""
    rank = Rank.begin(shared, 2, 0, 0)
    eventually(lambda: nccl.boards()[1])
    rows = map(str.split, Path("/proc/net/unix").read_text().splitlines())
    (name,) = [row[-1] for row in rows if row[-1].startswith("@rocshim-") and nccl.own_sockets({row[6]})]
    nccl.call("CommAbort", rank.handle)
    return "\0" + name[1:]


def find_the_name_taken():
    start()
    with socket.socket(socket.AF_UNIX) as theirs:
        theirs.bind(door_of(shared := identifier()))
        os.seteuid(1)
        theirs.listen()  # which settles whose it is
        os.seteuid(0)
        start("Success")
        rank = Rank.begin(shared, 2, 0, 0, blocking=True)
        return rank.begun, rank.query("CommCount"), nccl.boards()[0]


@pytest.mark.skipif(os.geteuid() != 0, reason="it needs the right to be another user")
def test_a_rank_that_finds_another_users_meeting_goes_to_rccl(gpu):
    outcome = gpu.call_fresh(find_the_name_taken)
    assert outcome.value == ("Success", 42, 0) and "another user holds it" in outcome.log


def end_in_a_child():
    ranks = Rank.all(range(2))
    if not (child := os.fork()):
        os._exit(sum(nccl.status(name, ranks[0].handle) != "InvalidUsage" for name in ("CommDestroy", "CommAbort")))
    return os.waitpid(child, 0)[1], sums_and_end(ranks)


def test_a_forked_child_is_refused_its_parents_communicator():
    assert nccl.gpu().call(end_in_a_child).value == (0, [2])
