"""The calls of RCCL 2.28 to 2.32, which no package has. A stand-in with their signatures notes what reaches it."""

import ctypes
import functools
import os
import subprocess

import numpy as np
import pytest

from tests.shim.collectives import nccl
from tests.shim.collectives.nccl import INT32, Group, Rank, count
from tests.shim.collectives.test_one_process import RAMP, with_ranks
from tests.support import compiler, hip, paths
from tests.support.rig import Gpu

# A letter for each parameter: the communicator, 64 bits, or 32. A team is passed as "pi".
CONFIGURABLE = {
    "AllReduce": "pppiicp",
    "Reduce": "pppiiicp",
    "ReduceScatter": "pppiicp",
    "Broadcast": "pppiicp",
    "AllGather": "pppicp",
    "Gather": "pppiicp",
    "Scatter": "pppiicp",
    "AlltoAll": "pppicp",
}
UNSERVED = {
    "ncclCommRevoke": "ci",
    "ncclCommGetUniqueId": "cp",
    "ncclCommGrow": "cipipp",
    "ncclPutSignal": "ppiippiiicp",
    "ncclSignal": "iiiicp",
    "ncclWaitSignal": "ipcp",
    "ncclDevCommCreate": "cpp",
    "ncclDevCommDestroy": "cp",
    "ncclGinBarrierCreateRequirement": "cpiipp",
    "rcclGetAlgoInfo": "cipiiiippp",
    "rcclSymKGetInfo": "cipiippp",
    "rcclGetCollImplInfo": "cipiippippp",
    "mscclRunAlgo": "pppppppiiiiicp",
    "ncclTeamCft": "ci",
    "ncclTeamCftMultimem": "c",
}
SERVED = {
    **{f"nccl{name}": letters for name, letters in CONFIGURABLE.items()},
    **{f"nccl{name}Config": letters + "p" for name, letters in CONFIGURABLE.items()},
    **dict.fromkeys(["ncclSend", "ncclRecv"], "ppiicp"),
    **dict.fromkeys(["ncclTeamWorld", "ncclTeamLsa", "ncclTeamRail", "ncclCommResume", "ncclCommDestroy"], "c"),
    **dict.fromkeys(["ncclTeamRankToWorld", "ncclTeamRankToLsa"], "cpii"),
    "ncclAlltoAllv": "ppppppicp",
    "ncclCommSplit": "ciipp",
    "ncclCommShrink": "cpippi",
    "ncclCommSuspend": "ci",
    "ncclCommMemStats": "cip",
    "ncclCommQueryProperties": "cp",
    "ncclCommWindowRegister": "cpppi",
    "ncclWinGetUserPtr": "cpp",
}
DUMP = (
    "_Z12ncclCommDumpP8ncclCommRSt13unordered_mapINSt7__cxx1112basic_stringIcSt11char_traitsIcESaIcEEES7_St4hashIS7_E"
    "St8equal_toIS7_ESaISt4pairIKS7_S7_EEE"
)
SIGNATURES = {twin + name: letters for name, letters in (SERVED | UNSERVED).items() for twin in ("", "p")}
SIGNATURES[DUMP] = "cp"
FROM_RCCL, MAGIC, UNSET = 42, 0xCAFEBEEF, -(1 << 31)
RCCLS_HANDLE = 1 << 50  # an address that cannot be read
STAND_IN = """
#include <string.h>
char reached[256], last_error[64];
long received[16];
const char *ncclGetLastError(void *communicator) { return communicator ? "a handle" : last_error; }
int ncclGroupStart(void) { return 0; }
int ncclGroupEnd(void) { return 0; }
int ncclCommInitAll(void) { return 3; }
int ncclCommAbort(void) { return 3; }
int ncclCommInitRank(long *communicator) { return *communicator = 1L << 50, 0; }
int ncclCommGetAsyncError(void *communicator, int *error) { return *error = 0; }
// As RCCL's collectives do, it reads fields and follows pointers before it checks the magic word.
struct communicator {
    long magic, *resources, channels[1 << 19], hash;
    int ranks, rank;
    const char *architecture;
    long *topology;
};
int ncclOfTheNextRelease(struct communicator *self) {
    received[0] = self->hash + *self->resources + strlen(self->architecture) + self->topology[1 << 22];
    received[1] = received[self->rank];
    return self->magic == 0x0280028002800280 ? 0 : (strcpy(last_error, "corrupted comm object"), 4);
}
// As ncclCommFinalize does, it only asks whether the communicator is ready.
int ncclThatNeverChecks(struct communicator *self) {
    int error, result = ncclCommGetAsyncError(self, &error);
    return result ? result : error;
}
"""


def recorder(name, letters):
    parameters = ", ".join(f"{'int' if letter == 'i' else 'long'} a{at}" for at, letter in enumerate(letters))
    notes = "".join(f"received[{at}] = a{at}; " for at in range(len(letters)))
    return f'int {name}({parameters}) {{ strcpy(reached, "{name}"); {notes}return {FROM_RCCL}; }}\n'


@pytest.fixture(scope="module")
def gpu(tmp_path_factory):
    source = STAND_IN + "".join(recorder(*each) for each in SIGNATURES.items())
    link = tmp_path_factory.mktemp("rccl") / nccl.RCCL.name
    link.symlink_to(compiler.clang(source, ("-x", "c", "-shared", "-fPIC"), ".so"))
    return Gpu(nccl.TARGET, NCCL_LIBRARY=link)


@functools.cache
def library():
    hip.library()
    opened = ctypes.CDLL(os.environ["NCCL_LIBRARY"])
    opened.ncclGetLastError.restype = ctypes.c_char_p
    return opened


def reached():
    """The last function that the stand-in ran, since this was last asked."""
    name = (ctypes.c_char * 256).in_dll(library(), "reached")
    found, name.value = name.value.decode(), b""
    return found


def last_error(handle=None):
    return library().ncclGetLastError(handle).decode()


def call_with_numbers(name, handle):
    letters = SIGNATURES[name]
    numbers = [{"c": handle, "i": at + 1, "p": (at + 1) << 33}[letter] for at, letter in enumerate(letters)]
    return library()[name](*map(ctypes.c_int64, numbers)), numbers


def on_rccls_communicator(_):
    wrong = []
    for name in SIGNATURES:
        result, numbers = call_with_numbers(name, RCCLS_HANDLE)
        received = (ctypes.c_int64 * len(numbers)).in_dll(library(), "received")
        if (result, reached(), list(received)) != (FROM_RCCL, name, numbers):
            wrong.append(name)
    return wrong


def test_rccls_own_communicators_pass_untouched(gpu):
    assert gpu.call(with_ranks, on_rccls_communicator).value == []


def behind_a_handle():
    """Returns the calls that did not get RCCL's handle."""
    library()
    with Group():
        handle = Rank.join(os.urandom(128), 1, 0, 3).handle.value
    assert handle != RCCLS_HANDLE
    wrong = []
    for name in sorted(SIGNATURES.keys() - {"pncclCommDestroy"}, key=lambda name: name == "ncclCommDestroy"):
        result, numbers = call_with_numbers(name, handle)
        numbers[SIGNATURES[name].index("c")] = RCCLS_HANDLE
        received = (ctypes.c_int64 * len(numbers)).in_dll(library(), "received")
        if (result, reached(), list(received)) != (FROM_RCCL, name, numbers):
            wrong.append(name)
    return wrong


def test_behind_a_handle_of_the_shims_rccl_gets_its_own(gpu):
    assert gpu.call(behind_a_handle).value == []


def after_the_end(ending):
    ranks = Rank.all(range(2))
    for rank in ranks:
        buffer = rank.buffer(RAMP)
        rank.issue("AllReduce", buffer, buffer, count(64), INT32, 0)
    for rank in ranks:
        nccl.call(ending, rank.handle)
    return with_ranks(lambda _: unserved_calls(ranks, SIGNATURES))  # the new ones must not take their place


@pytest.mark.parametrize("ending", ["CommDestroy", "CommAbort"])
def test_a_handle_that_has_ended_is_refused(gpu, ending):
    for name, (result, text, _, in_rccl) in zip(SIGNATURES, gpu.call_fresh(after_the_end, ending).value, strict=True):
        assert result == (-1 if "TeamRank" in name else 0 if "Team" in name else nccl.RESULTS.index("InvalidArgument"))
        assert text == f"rocshim: {name}: the communicator has been destroyed or aborted" and not in_rccl


def unserved_calls(ranks, names):
    handle = ranks[0].handle
    return [(call_with_numbers(name, handle.value)[0], last_error(handle), last_error(), reached()) for name in names]


def test_unserved_calls_are_errors_by_name(gpu):
    names = [twin + name for name in UNSERVED for twin in ("", "p")]
    outcome = gpu.call(with_ranks, unserved_calls, names)
    for name, (result, text, without_handle, in_rccl) in zip(names, outcome.value, strict=True):
        assert result == (0 if "Team" in name else nccl.RESULTS.index("InvalidUsage"))  # an empty team
        assert text == without_handle and text.startswith(f"rocshim: {name}: the shim serves")
        assert f" {name}: the shim serves" in outcome.log and not in_rccl


def unknown_call(ranks, name):
    library().ncclCommRevoke(ranks[0].handle, 0)
    return library()[name](ranks[0].handle), last_error(ranks[0].handle)


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("ncclOfTheNextRelease", "corrupted comm object"),
        ("ncclThatNeverChecks", "a function of RCCL's that the shim does not know"),
    ],
)
def test_a_function_of_a_later_release_rejects_the_handle(gpu, name, cause):
    result, text = gpu.call_fresh(with_ranks, unknown_call, name).value
    assert result == nccl.RESULTS.index("InvalidArgument") and cause in text


def past_the_hooks(ranks, signatures):
    look_up = ctypes.CDLL("libc.so.6").dlsym
    look_up.restype = ctypes.c_void_p
    memory, results = np.zeros(64), {}
    for name, letters in signatures.items():
        function = ctypes.CFUNCTYPE(ctypes.c_int)(look_up(ctypes.c_void_p(library()._handle), name.encode()))
        numbers = [{"c": ranks[0].handle.value, "p": memory.ctypes.data, "n": 1}.get(letter, 0) for letter in letters]
        results[name] = nccl.RESULTS[function(*map(ctypes.c_int64, numbers))]
    return results


# With "n" for a count, and "0" for a null stream or config. ncclCommAbort checks nothing, nor by default do three of
# the registration calls, which then do nothing.
OF_2_27 = {
    "ncclAllReduce": "ppniic0",
    "ncclAllReduceWithBias": "ppniic0p",
    "ncclReduce": "ppniiic0",
    "ncclReduceScatter": "ppniic0",
    "ncclBroadcast": "ppniic0",
    "ncclBcast": "pniic0",
    "ncclAllGather": "ppnic0",
    "ncclAllToAll": "ppnic0",
    "ncclAllToAllv": "ppppppic0",
    "ncclGather": "ppniic0",
    "ncclScatter": "ppniic0",
    "ncclSend": "pniic0",
    "ncclRecv": "pniic0",
    "ncclCommCount": "cp",
    "ncclCommUserRank": "cp",
    "ncclCommCuDevice": "cp",
    "ncclCommGetAsyncError": "cp",
    "ncclCommSplit": "ciip0",
    "ncclCommShrink": "cpnp0i",
    "ncclCommDeregister": "cp",
    "ncclRedOpCreatePreMulSum": "ppinc",
    "ncclCommFinalize": "c",
    "ncclCommDestroy": "c",
}


@pytest.mark.external
def test_the_real_rccl_rejects_the_handle():
    """Each of its functions stands for a new one that is written in the same way."""
    results = nccl.gpu(rccl=True).call_fresh(with_ranks, past_the_hooks, OF_2_27).value
    assert results == dict.fromkeys(OF_2_27, "InvalidArgument")


def exports(path):
    listing = subprocess.run(["llvm-nm-22", "-DUj", path], capture_output=True, text=True, check=True)
    return set(listing.stdout.split())


@pytest.mark.external
def test_every_function_of_the_real_rccl_is_hooked_or_has_no_communicator():
    unhooked = {name for name in exports(nccl.RCCL) - exports(paths.SHIM) if "ccl" in name[:6]}
    assert unhooked == {
        *("ncclGetVersion", "ncclGetErrorString", "ncclMemAlloc", "ncclMemFree", "ncclResetDebugInit"),
        *("mscclLoadAlgo", "mscclUnloadAlgo", "rcclGetAlgoName", "rcclGetProtocolName"),
    }


def config(event=0, algorithm=None, later_option=UNSET):
    """An ncclCollConfig_t with one field more than 2.32's."""
    words = np.zeros(20, np.int32)
    words[:4] = 80, 0, MAGIC - (1 << 32), 23300
    words[6:10], words[12:14], words[18] = UNSET, (1, UNSET), later_option
    words.view(np.int64)[[5, 8]] = ctypes.addressof(algorithm) if algorithm else 0, event
    return words.ctypes.data_as(ctypes.c_void_p)


def status(name, *arguments):
    return nccl.RESULTS[library()[name](*(getattr(argument, "pointer", argument) for argument in arguments))]


def spelt(ranks, twin, suffix):
    def issue(rank, name, *arguments):
        name = name.replace("AllToAll", "AlltoAll")
        ending, configs = (suffix, [config() if rank.device % 2 else None]) if name in CONFIGURABLE else ("", [])
        assert status(f"{twin}nccl{name}{ending}", *arguments, rank.handle, rank.stream, *configs) == "Success"

    for rank in ranks:
        rank.issue = functools.partial(issue, rank)
    return nccl.run_collectives(ranks, range(4), 4, 33), reached()


@pytest.mark.parametrize(("twin", "suffix"), [("", ""), ("p", ""), ("", "Config"), ("p", "Config")])
def test_every_collective_in_every_spelling(gpu, twin, suffix):
    outputs, in_rccl = gpu.call(with_ranks, spelt, twin, suffix).value
    nccl.check_collectives(outputs, 4, 33)
    assert not in_rccl


def with_configs(ranks):
    def all_reduce(rank, buffer, chosen):
        return status("ncclAllReduceConfig", buffer, buffer, count(64), INT32, 0, rank.handle, rank.stream, chosen)

    buffers = [rank.buffer(RAMP) for rank in ranks]
    ring = ctypes.create_string_buffer(b"Ring")
    bad = [config(algorithm=ring), config(later_option=1), bytes(80)]
    refusals = [(all_reduce(ranks[0], buffers[0], each), last_error()) for each in bad]
    ranks[0].select()
    event = hip.get("hipEventCreateWithFlags", 2)
    all_reduce(ranks[0], buffers[0], None)
    all_reduce(ranks[0], buffers[0], config(event.value))
    early = hip.status("hipEventQuery", event)
    for rank, buffer in list(zip(ranks, buffers, strict=True))[1:] * 2:
        all_reduce(rank, buffer, None)
    return refusals, [rank.read(buffer) for rank, buffer in zip(ranks, buffers, strict=True)], early


def test_a_config_is_honoured_or_refused(gpu):
    refusals, sums, early = gpu.call(with_ranks, with_configs).value
    for (result, text), cause in zip(refusals, ("demands one", "does not know", "initialiser"), strict=True):
        assert result == "InvalidUsage" and "ncclAllReduceConfig" in text and cause in text
    assert np.array_equal(sums, [RAMP * 16] * 4)
    assert early == "hipErrorNotReady"  # as the collective before it had not run


def suspend_and_resume(ranks):
    def statistics():
        values = [ctypes.c_uint64(9) for _ in range(4)]
        for statistic, value in enumerate(values):
            nccl.call("CommMemStats", handle, statistic, ctypes.byref(value))
        return [value.value for value in values]

    handle, buffers = ranks[0].handle, [rank.buffer(RAMP) for rank in ranks]
    seen = [nccl.status("CommResume", handle), *(nccl.status("CommSuspend", handle, flags) for flags in (2, 1, 1))]
    seen += [statistics(), nccl.status("Send", buffers[0], count(1), INT32, 1, handle, ranks[0].stream)]
    seen += [nccl.status("CommResume", handle), statistics()]
    with Group():
        for rank, buffer in zip(ranks, buffers, strict=True):
            rank.issue("AllReduce", buffer, buffer, count(64), INT32, 0)
    return seen, ranks[0].read(buffers[0])


def test_suspend_and_resume(gpu):
    seen, total = gpu.call(with_ranks, suspend_and_resume).value
    assert seen[:4] == ["InvalidUsage", "InvalidArgument", "Success", "InvalidUsage"]
    assert seen[4:] == [[0, 1, 0, 0], "InvalidUsage", "Success", [0, 0, 0, 0]]
    assert np.array_equal(total, RAMP * 4)


def properties(size):
    ranks, answers = Rank.all([3, 2, 1]), []
    for rank in ranks:
        words = np.full(40, 0xFFFFFFFF, np.uint32)
        words[:4] = size, 0, MAGIC, 23000
        nccl.call("CommQueryProperties", rank.handle, ctypes.c_void_p(words.ctypes.data))
        answers.append(words)
        rank.destroy()
    return np.array(answers)


@pytest.mark.parametrize("size", [40, 56, 152], ids=["2.29.2", "2.30", "2.32"])
def test_properties_fill_each_versions_struct_and_no_more(gpu, size):
    answers = gpu.call(properties, size).value
    expected = np.zeros((3, 40), np.uint32)
    expected[:, :8] = [[size, 0, MAGIC, 23000, rank, 3, 3 - rank, 3 - rank] for rank in range(3)]
    expected[:, 10], expected[:, 14:16] = 3, answers[0, 14:16]  # the load-store teams, and a hash that all ranks share
    expected[:, size // 4 :] = 0xFFFFFFFF
    assert np.array_equal(answers, expected) and answers[0, 14:16].any()


class Team(ctypes.Structure):
    _fields_ = [(name, ctypes.c_int) for name in ("size", "rank", "stride")]


def describe(ranks):
    handle, teams = ranks[2].handle, {}
    for name in ("World", "Lsa", "Rail"):
        function = library()[f"ncclTeam{name}"]
        function.restype = Team
        teams[name] = function(handle)
    numbers = [library().ncclTeamRankToWorld(handle, teams[name], 0) for name in teams]
    numbers.append(library().ncclTeamRankToLsa(handle, teams["Lsa"], 0))
    buffer, window, found = ranks[2].buffer(RAMP), ctypes.c_void_p(), ctypes.c_void_p()
    nccl.call("CommWindowRegister", handle, buffer, buffer.size, ctypes.byref(window), 1)
    nccl.call("WinGetUserPtr", handle, window, ctypes.byref(found))
    assert found.value == buffer.pointer.value and status(DUMP, handle, None) == "Success" and not reached()
    return [(team.size, team.rank, team.stride) for team in teams.values()], numbers


def test_teams_windows_and_the_dump(gpu):
    outcome = gpu.call(with_ranks, describe)
    assert outcome.value == ([(4, 2, 1), (1, 0, 1), (4, 2, 1)], [0, 2, 0, 0])
    assert "ncclCommDump: the shim serves rank 2 of 4" in outcome.log
