"""The shim under strain, and beside other libraries."""

import ctypes
import shutil
import subprocess

import pytest

from tests.shim import mirror
from tests.shim.mirror import HERE, K
from tests.support import compiler, hip, paths
from tests.support.rig import ROCM_VERSIONS, Gpu

both = pytest.mark.parametrize("rocm", ROCM_VERSIONS)


def strain(gpu, scenario, *arguments, timeout=60):
    program = compiler.host_program(HERE / "hard_use.c", rocm=gpu.rocm)
    return gpu.run(program, scenario, mirror.code(), *arguments, timeout=timeout)


def library(source, *flags):
    shared = ("-x", "c", "-shared", "-fPIC", "-D__HIP_PLATFORM_AMD__", "-isystem", str(paths.ROCM_INCLUDE))
    return compiler.clang(source, (*shared, *flags), ".so")


@both
def test_16_threads_on_32_streams(rocm):
    assert len(strain(Gpu(rocm=rocm), "threads", 10).dispatches("mirror")) == 16 * 10


@pytest.mark.parametrize(
    ("rocm", "loads"),
    [(6, 100), pytest.param(6, 10_000, marks=pytest.mark.slow), pytest.param(7, 10_000, marks=pytest.mark.slow)],
)
def test_loading_and_unloading_keeps_memory_flat(rocm, loads):
    gpu = Gpu(rocm=rocm, ROCSHIM_LOG="off", ROCSIM_STRICT=0, GLIBC_TUNABLES="glibc.malloc.tcache_count=0")
    early_heap, early_device, heap, device = map(int, strain(gpu, "reload", loads, timeout=loads).value.split())
    assert device <= early_device + 64 * K
    assert heap <= early_heap + 128 * K + 64 * loads  # ROCr keeps a few words for each executable it ever had


@pytest.mark.parametrize(
    ("rocm", "scenario", "launches"), [(6, "fork", 5), (7, "fork", 5), (6, "reset", 3), (7, "reset", 3)]
)
def test_fork_exec_and_reset(rocm, scenario, launches):
    assert len(strain(Gpu(rocm=rocm), scenario).dispatches("mirror")) == launches


@both
def test_exit_with_work_in_flight(rocm):
    assert "fault" not in strain(Gpu(rocm=rocm), "exit").log.lower()


@both
def test_a_pool_that_cannot_be_allocated(rocm):
    log = strain(Gpu(rocm=rocm, ROCSIM_MEMORY="256M"), "full").log
    assert "refused kernel mirror: cannot allocate a spill pool of" in log


@both
def test_a_client_of_hsa_alone_that_restarts_it(rocm):
    runtime = (paths.ROCM6_LIB if rocm == 6 else paths.SID_LIB) / "libhsa-runtime64.so.1"
    program = compiler.host_program(HERE / "hsa_client.c", str(runtime), "-Wl,--as-needed", rocm=rocm)
    outcome = Gpu(rocm=rocm).run(program, mirror.code(), timeout=120)
    assert outcome.log.count("spilling") == outcome.log.count("refused kernel mirror") == 2


@both
def test_repeated_launches_add_no_allocation_and_plain_ones_no_lock(rocm):
    program = compiler.host_program(HERE / "launch_cost.c", "-DCOUNT_CALLS", "-rdynamic", rocm=rocm)
    gpu = Gpu(rocm=rocm, ROCSIM_EXECUTE=0)
    assert gpu.run(program, mirror.code(), 4 * K, 2, 2).value.split()[1:] == ["0", "0"]
    allocations, locks = gpu.run(program, mirror.code(), 96 * K, 1, 2).value.split()[1:]
    assert (allocations, locks) == ("0", str(2 * 200))  # the queue's, once for each launch


def beside(other, first, rocm):
    gpu = Gpu(rocm=rocm)
    preload = gpu.environment()["LD_PRELOAD"].split()
    preload.insert(preload.index(str(paths.SHIM)) + (not first), str(other))
    return Gpu(rocm=rocm, LD_PRELOAD=" ".join(preload))


@pytest.mark.parametrize(("rocm", "first", "by_handle"), [(6, True, 0), (7, False, 0), (7, True, 1), (6, False, 1)])
def test_a_second_preload(rocm, first, by_handle):
    gpu = beside(library(HERE / "bystander.c", f"-DBY_HANDLE={by_handle}"), first, rocm)
    assert strain(gpu, "once").value == "preload saw a launch\n"


@both
@pytest.mark.parametrize("priority", [0, 50])
def test_a_profiler_that_starts_before_or_after(rocm, priority):
    gpu = beside(library(HERE / "bystander.c", f"-DPROFILER={priority}"), True, rocm)
    assert strain(gpu, "once").value == "profiler saw 65536\n"


ASKS_FOR_LDS = """
#include <hip/hip_runtime_api.h>
int lds(void) {
    hipDeviceProp_t properties;
    return hipGetDeviceProperties(&properties, 0) ? -1 : properties.sharedMemPerBlock;
}
"""


def lds_seen_by(libraries):
    hip.library()
    return [ctypes.CDLL(str(path)).lds() for path in libraries]


@pytest.mark.parametrize("level", ["warn", "trace"])
def test_tuned_libraries_see_the_real_size(tmp_path, level):
    names = ["librocblas.so.5", "libhipblaslt-0a1b2c3d.so", "libMIOpen.so.1", "librccl.so", "librocblas_user.so"]
    copies = [shutil.copy(library(ASKS_FOR_LDS), tmp_path / name) for name in names]
    outcome = Gpu(ROCSHIM_LOG=level, ROCSHIM_TRACE="hip*").call_fresh(lds_seen_by, copies)
    assert outcome.value == [64 * K] * 4 + [160 * K]
    assert outcome.log.count("hipGetDevicePropertiesR0600(") == (5 if level == "trace" else 0)


def test_a_process_without_rocm_sees_only_its_environment_change():
    script = 'echo "$PYTHONPATH"; bash -c \'echo "$PYTHONPATH"\''
    done = Gpu(PYTHONPATH="/mine", ROCSHIM_LSD="1").run("/bin/bash", "-c", script)
    assert done.value.split() == [f"{paths.BUILD.parent / 'python/boot'}:/mine"] * 2
    assert not done.log


def test_the_shim_links_only_libc_libelf_and_libffi():
    listing = subprocess.run(
        ["llvm-readelf-22", "--needed-libs", paths.SHIM], capture_output=True, text=True, check=True
    )
    needed = {word.split(".")[0] for word in listing.stdout.split() if ".so" in word}
    assert {"libc", "libelf", "libffi"} <= needed <= {"libc", "libm", "ld-linux-x86-64", "libelf", "libffi"}
