"""Whom the hooks serve, and what they cost those who need nothing."""

import ctypes
import os
import subprocess

import pytest

from tests.shim import mirror
from tests.shim.mirror import HERE, K
from tests.support import compiler, paths
from tests.support.rig import CHIP, ROCM_VERSIONS, Gpu

both = pytest.mark.parametrize("rocm", ROCM_VERSIONS)


@both
def test_a_client_of_hsa_alone_that_restarts_it(rocm):
    runtime = Gpu(rocm=rocm).runtime.hsa
    program = compiler.host_program(HERE / "hsa_client.c", str(runtime), "-Wl,--as-needed", rocm=rocm)
    outcome = Gpu(rocm=rocm).run(program, mirror.code(CHIP, "", "--gpu-max-threads-per-block=64"), timeout=120)
    assert outcome.log.count("spilling") == outcome.log.count("refused kernel mirror: it needs") == 2
    assert outcome.log.count("refused kernel mirror: its workgroup is larger than the 64 work-items") == 2


@both
def test_repeated_launches_add_no_allocation_or_system_call_and_plain_ones_no_lock(rocm):
    assert mirror.calls_of_launches(mirror.code(), 4 * K, 2, rocm) == {}
    locking = dict.fromkeys(["pthread_mutex_lock", "pthread_mutex_unlock"], 1000)  # the queue's, once for each launch
    assert mirror.calls_of_launches(mirror.code(), 96 * K, 1, rocm) == locking


def test_the_shim_makes_system_calls_only_through_libc():
    listing = subprocess.run(["llvm-objdump-22", "-d", paths.BUILD / "librocshim.so"], capture_output=True, check=True)
    assert b"\tcallq" in listing.stdout
    assert b"\tsyscall" not in listing.stdout


def open_the_shim_late():
    assert mirror.shown_lds() == 64 * K
    shim, value = ctypes.CDLL(str(paths.SHIM)), ctypes.c_int()
    assert shim.hipDeviceGetAttribute(ctypes.byref(value), mirror.MAX_SHARED_MEMORY_PER_BLOCK, 0) == 0
    return value.value, shim.rocshim_active()


def test_nothing_is_advertised_unless_rocr_loaded_the_shim():
    outcome = Gpu(shim=False).call_fresh(open_the_shim_late)
    assert outcome.value == (64 * K, 0)
    assert outcome.log.count("the HSA runtime did not load the shim") == 1


def test_a_process_without_rocm_reads_no_setting():
    done = Gpu(ROCSHIM_LSD="1").run("/bin/bash", "-c", "echo $HSA_TOOLS_ROCPROFILER_V1_TOOLS")
    assert (done.value, done.log) == ("1\n", "")


OTHER_HIP = "int hipStreamQuery(void *stream) { return 999; }"
QUERIES = "int hipStreamQuery(void *); int query(void) { return hipStreamQuery(0); }"


def query_after_another_hip_has_come(client, other):
    bound = ctypes.CDLL(client, os.RTLD_NOW)
    ctypes.CDLL(other, os.RTLD_GLOBAL)
    return bound.query()


@pytest.mark.parametrize("shim", [False, True])
def test_a_library_keeps_its_hip_when_another_is_opened_globally(shim, tmp_path):
    """Debian's hipBLAS opens whichever rocSOLVER there is that way, and with it that one's HIP."""
    gpu = Gpu(shim=shim)
    client = mirror.library(QUERIES, f"-Wl,{gpu.runtime.hip}")
    (other := tmp_path / "libamdhip64.so.99").write_bytes(mirror.library(OTHER_HIP).read_bytes())
    assert gpu.call_fresh(query_after_another_hip_has_come, str(client), str(other)).value == 0


# Each function ends in a tail call. This HIP calls one of its own exports, as the real one does.
SECOND_HIP = OTHER_HIP + "int hipInit(unsigned flags) { return hipStreamQuery(0); }"
SECOND_CLIENT = QUERIES + "int hipInit(unsigned); int start(void) { return hipInit(0); }"


def use_two_hips(first, second, mode):
    first = ctypes.CDLL(first)
    before, second = first.query(), ctypes.CDLL(second, mode)
    return before, second.query(), second.start(), first.query()


@pytest.mark.parametrize("mode", [os.RTLD_LOCAL, os.RTLD_GLOBAL])
@pytest.mark.parametrize("shim", [False, True])
def test_each_library_calls_the_hip_that_it_links(shim, mode, tmp_path):
    gpu, other = Gpu(shim=shim), tmp_path / "libamdhip64.so.99"
    other.write_bytes(mirror.library(SECOND_HIP, "-O2", "-fsemantic-interposition", "-Wl,-z,now").read_bytes())
    first = mirror.library(QUERIES, f"-Wl,{gpu.runtime.hip}")
    second = mirror.library(SECOND_CLIENT, "-O2", f"-Wl,{other}")
    assert gpu.call_fresh(use_two_hips, str(first), str(second), mode).value == (0, 999, 999, 0)


FILLS = """
#include <hip/hip_runtime_api.h>
int fill(int byte) {
    hipStream_t stream;
    void *memory;
    unsigned char out;
    return hipStreamCreate(&stream) || hipMalloc(&memory, 4096) || hipMemsetAsync(memory, byte, 4096, stream) ||
           hipStreamSynchronize(stream) || hipMemcpy(&out, (char *)memory + 4095, 1, hipMemcpyDeviceToHost) ? -1 : out;
}
"""


def fill_in_turn(*clients):
    return [ctypes.CDLL(client).fill(byte) for byte, client in enumerate(clients * 2, 1)]


@pytest.mark.parametrize("shim", [False, True])
def test_two_real_hips_work_side_by_side(shim, tmp_path):
    """The second has another soname, as in a wheel."""
    gpu, other = Gpu(shim=shim), tmp_path / "libamdhip64.so.0"
    other.write_bytes(gpu.runtime.hip.read_bytes().replace(b"libamdhip64.so.%d\0" % gpu.rocm, b"libamdhip64.so.0\0"))
    clients = [mirror.library(FILLS, f"-Wl,{hip},-rpath,{hip.parent}") for hip in (gpu.runtime.hip, other)]
    assert gpu.call_fresh(fill_in_turn, *map(str, clients)).value == [1, 2, 3, 4]
