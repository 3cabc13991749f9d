"""Queues through real HIP: order, concurrency, scratch, time, faults, idleness, fork and exit."""

import ctypes
import os
import re
import signal
import sys
import time
from pathlib import Path

import numpy as np
import pytest

from tests.support import compiler, hip, paths
from tests.support.rig import ROCM_VERSIONS, Gpu

SOURCE = Path(__file__).with_name("driver.hip")
ZEROS = np.zeros(64, np.int32)
NON_BLOCKING = 1


def new_stream():
    return hip.get("hipStreamCreateWithFlags", NON_BLOCKING)


def pinned_words():
    address = hip.get("hipHostMalloc", ctypes.c_size_t(4096), 0x40000000)
    words = np.ctypeslib.as_array(ctypes.cast(address, ctypes.POINTER(ctypes.c_int32)), (16,))
    words[:] = 0
    return words, [ctypes.c_void_p(address.value + 4 * index) for index in range(16)]


def wait_in_one_stream_for_another(kernels):
    module, (words, at) = hip.Module(kernels), pinned_words()
    streams = new_stream(), new_stream()
    hip.launch(module.function("await_flag"), 1, 1, [at[0], at[1]], stream=streams[0])
    hip.launch(module.function("set_flag"), 1, 1, [at[0], 42], stream=streams[1])
    for stream in streams:
        hip.call("hipStreamSynchronize", stream)
        hip.call("hipStreamDestroy", stream)
    return words[1]


def test_queues_run_side_by_side_on_one_thread(kernels):
    assert Gpu(rocm=7, shim=False, ROCSIM_THREADS=1).call(wait_in_one_stream_for_another, kernels).value == 42


def hold_back(kernels, how):
    """Whether a kernel stayed behind a waiting one, and whether it ran in the end."""
    module, (words, at) = hip.Module(kernels), pinned_words()
    first = new_stream()
    second = first if how == "barrier bit" else new_stream()
    hip.launch(module.function("await_flag"), 1, 1, [at[0], at[1]], stream=first)
    if how == "event":
        event = hip.get("hipEventCreate")
        hip.call("hipEventRecord", event, first)
        hip.call("hipStreamWaitEvent", second, event, 0)
    hip.launch(module.function("set_flag"), 1, 1, [at[2], 1], stream=second)
    time.sleep(0.05)
    early = words[2]
    words[0] = 1
    hip.call("hipStreamSynchronize", second)
    for stream in {first.value, second.value}:
        hip.call("hipStreamDestroy", ctypes.c_void_p(stream))
    return early, words[2]


@pytest.mark.parametrize("how", ["barrier bit", "event"])
def test_later_packet_waits(gpu, kernels, how):
    assert gpu.call(hold_back, kernels, how).value == (0, 1)


def overtake_in_one_queue(kernels):
    module, (words, at) = hip.Module(kernels), pinned_words()
    for name, arguments in (("await_flag", [at[0], at[1]]), ("set_flag", [at[0], 9])):
        parameters, any_order = hip.parameters(arguments), 1
        shape = (*[1] * 6, ctypes.c_size_t(0))
        hip.call("hipExtModuleLaunchKernel", module.function(name), *shape, None, parameters, *[None] * 3, any_order)
    hip.synchronize()
    return words[1]


def test_packets_without_the_barrier_bit_overlap(gpu, kernels):
    assert gpu.call(overtake_in_one_queue, kernels).value == 9


def launch_many(kernels, count):
    function, values = hip.Module(kernels).function("add"), hip.Buffer(ZEROS)
    for _ in range(count):
        hip.launch(function, 1, 1, [values, 1])
    return values.read()[0]


def test_ring_wraps_around(kernels):
    gpu = Gpu(rocm=7, shim=False, ROC_AQL_QUEUE_SIZE=256)
    assert gpu.call(launch_many, kernels, 1000).value == 1000


def grow_scratch(kernels):
    names = ("small_scratch", "large_scratch", "small_scratch", "large_scratch")
    return [hip.run(kernels, name, 2, 32, [ZEROS, 16])[0] for name in names]


@pytest.mark.parametrize(
    ("target", "rocm"), [("gfx1100", 6), ("gfx1030", 6), ("gfx942", 6), ("gfx1201", 7), ("gfx950", 7)]
)
def test_scratch_grows_and_is_lent(target, rocm):
    results = Gpu(target, rocm=rocm, shim=False).call(grow_scratch, compiler.kernel(SOURCE, target)).value
    expected = [(np.arange(64)[:, None] + np.arange(0, words, 16)).sum(1) for words in (64, 2048)]
    assert np.array_equal(results, expected * 2)


def meet_cooperatively(kernels, groups):
    arrived = hip.Buffer(ZEROS)
    shape = (groups, 1, 1, 1, 1, 1, 0)
    function = hip.Module(kernels).function("meet")
    hip.call("hipModuleLaunchCooperativeKernel", function, *shape, None, hip.parameters([arrived, groups]))
    hip.synchronize()
    return arrived.read()[0]


def test_cooperative_workgroups_are_all_resident(gpu, kernels):
    assert gpu.call(meet_cooperatively, kernels, 200).value == 200


def time_a_wait(kernels):
    function, (words, at) = hip.Module(kernels).function("await_flag"), pinned_words()
    events = hip.get("hipEventCreate"), hip.get("hipEventCreate")
    began = time.monotonic()
    hip.call("hipEventRecord", events[0], None)
    hip.call("hipEventSynchronize", events[0])
    hip.launch(function, 1, 1, [at[0], at[1]])
    hip.call("hipEventRecord", events[1], None)
    time.sleep(0.05)
    words[0] = 1
    hip.synchronize()
    return hip.get("hipEventElapsedTime", *events, kind=ctypes.c_float).value, (time.monotonic() - began) * 1000


def test_event_time_lies_between_what_the_host_saw(gpu, kernels):
    measured, outer = gpu.call(time_a_wait, kernels).value
    assert 49 <= measured <= outer + 1


def simulator_wakeups():
    total = 0
    for task in Path("/proc/self/task").iterdir():
        if (task / "comm").read_text().startswith("rocsim"):
            total += sum(map(int, re.findall(r"ctxt_switches:\s*(\d+)", (task / "status").read_text())))
    return total


def idle_then_launch(kernels):
    launch_many(kernels, 1)
    if not any("userfaultfd" in os.readlink(path) for path in Path("/proc/self/fd").iterdir() if path.exists()):
        return None
    for _ in range(100):
        before = simulator_wakeups()
        time.sleep(0.1)
        if simulator_wakeups() == before:
            return before > 0, launch_many(kernels, 3)
    return False, None


def test_idle_threads_sleep_until_the_doorbell_rings(gpu, kernels):
    result = gpu.call(idle_then_launch, kernels).value
    if result is None:
        pytest.skip("this system forbids userfaultfd")
    assert result == (True, 3)


def launch_after_pauses(kernels):
    return [launch_many(kernels, 2) for pause in (0, 0.001, 0.05) if not time.sleep(pause)]


def test_queues_are_polled_where_userfaultfd_is_forbidden(kernels):
    source = """#define _GNU_SOURCE
        #include <linux/filter.h>
        #include <linux/seccomp.h>
        #include <stdlib.h>
        #include <sys/prctl.h>
        #include <sys/syscall.h>
        __attribute__((constructor)) static void forbid(void) {
            struct sock_filter steps[] = {
                BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0), BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_userfaultfd, 0, 1),
                BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | 1), BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)};
            if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) ||
                prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){4, steps}))
                abort();
        }"""
    forbid = compiler.clang(source, ("-x", "c", "-shared", "-fPIC"), ".so")
    gpu = Gpu(rocm=7, shim=False)
    gpu.settings["LD_PRELOAD"] = f"{gpu.environment()['LD_PRELOAD']} {forbid}"
    assert gpu.call(launch_after_pauses, kernels).value == [2, 2, 2]
    assert gpu.call(idle_then_launch, kernels).value is None


def run_in_script(gpu, function, *arguments):
    code = f"from tests.sim.test_driver_queues import *; {function.__name__}(*{arguments!r})"
    no_core = "import resource; resource.setrlimit(resource.RLIMIT_CORE, (0, 0)); "
    return gpu.run(sys.executable, "-c", no_core + code, check=False, timeout=120)


def commit_fault(kernels, name, lds):
    arguments = [ctypes.c_void_p(0x1230), 1] if name == "add" else []
    hip.launch(hip.Module(Path(kernels)).function(name), 1, 1, arguments, lds=lds)
    hip.synchronize()
    print("survived")


@pytest.mark.parametrize(
    ("name", "lds", "ours", "runtimes"),
    [
        (
            "add",
            0,
            r"memory fault in kernel add at offset 0x\w+ .*`global_load_b32 .*0x1230",
            "Memory access fault|IllegalAddress",
        ),
        ("trap", 0, r"trap in kernel trap at offset 0x\w+ .*`s_trap 2", "HSA_STATUS_ERROR_EXCEPTION"),
        ("unknown_instruction", 0, r"in kernel unknown_instruction at offset .*bfff0000", "ILLEGAL_INSTRUCTION"),
        ("trap", 40000, r"in kernel trap: .* 40000 bytes of LDS, and the GPU has 32768", "INVALID_ALLOCATION"),
    ],
)
@pytest.mark.parametrize("rocm", ROCM_VERSIONS)
def test_fault_is_named_and_reaches_the_program(kernels, rocm, name, lds, ours, runtimes):
    outcome = run_in_script(Gpu(rocm=rocm, shim=False, ROCSIM_LDS="32K"), commit_fault, str(kernels), name, lds)
    assert re.search(ours, outcome.log), outcome.log
    assert re.search(runtimes, outcome.log), outcome.log
    assert outcome.status in (1, -signal.SIGABRT)
    assert "survived" not in outcome.value


def exit_while_running(kernels, how):
    function, (_, at) = hip.Module(Path(kernels)).function("await_flag"), pinned_words()
    hip.launch(function, 1, 1, [at[0], at[1]], stream=new_stream())
    time.sleep(0.02)
    getattr(ctypes.CDLL(None), how)(7)


@pytest.mark.parametrize("how", ["exit", "_exit"])
def test_process_can_end_with_a_kernel_running(gpu, kernels, how):
    assert run_in_script(gpu, exit_while_running, str(kernels), how).status == 7


def copy_through_hsa():
    """Starts ROCr, copies through device memory with its kernels, and shuts it down."""
    hsa, handle, found = ctypes.CDLL("libhsa-runtime64.so.1"), ctypes.c_uint64, []
    collect = ctypes.CFUNCTYPE(ctypes.c_int, handle, ctypes.c_void_p)(lambda each, _: found.append(each) or 0)
    assert hsa.hsa_init() == hsa.hsa_iterate_agents(collect, None) == 0
    first_pool = len(found)
    assert hsa.hsa_amd_agent_iterate_memory_pools(handle(found[-1]), collect, None) == 0
    size, device, back = ctypes.c_size_t(5), ctypes.c_void_p(), ctypes.create_string_buffer(5)
    assert hsa.hsa_amd_memory_pool_allocate(handle(found[first_pool]), size, 0, ctypes.byref(device)) == 0
    assert hsa.hsa_memory_copy(device, b"hello", size) == hsa.hsa_memory_copy(back, device, size) == 0
    assert hsa.hsa_shut_down() == 0
    return back.raw


def restart_and_fork():
    results = [copy_through_hsa(), copy_through_hsa()]
    if (child := os.fork()) == 0:
        try:
            os._exit(copy_through_hsa() != b"hello")
        finally:
            os._exit(2)
    return results, os.waitpid(child, 0)[1]


def test_runtime_starts_again_also_in_a_forked_child(gpu):
    assert gpu.call_fresh(restart_and_fork).value == ([b"hello"] * 2, 0)


def test_device_printf_interrupts_the_host(gpu):
    source = '#include <hip/hip_runtime.h>\nextern "C" __global__ void say(int n) { printf("%d apples\\n", n); }'
    code = compiler.kernel(source, "gfx1100", headers=True)
    assert "12 apples" in gpu.call_fresh(hip.run, code, "say", 1, 1, [12]).log


def test_simulator_may_come_before_the_shim(kernels):
    gpu = Gpu(rocm=7, LD_PRELOAD=f"{paths.SIM} {paths.SHIM}")
    assert set(gpu.call_fresh(hip.run, kernels, "add", 1, 64, [ZEROS, 5], lds=96 << 10).value[0]) == {5}


def fork_and_go_on(kernels):
    values, function = hip.Buffer(ZEROS), hip.Module(kernels).function("add")
    hip.launch(function, 1, 64, [values, 3])
    child = os.fork()
    if child == 0:
        holds_memory = any(
            "rocsim-memory" in os.readlink(path) for path in Path("/proc/self/fd").iterdir() if path.exists()
        )
        os._exit(int(holds_memory))
    status = os.waitpid(child, 0)[1]
    hip.launch(function, 1, 64, [values, 4])
    return status, set(values.read())


def test_forked_child_holds_nothing_and_parent_goes_on(gpu, kernels):
    assert gpu.call_fresh(fork_and_go_on, kernels).value == (0, {7})


@pytest.mark.parametrize("rocm", ROCM_VERSIONS)
def test_execute_off_skips_kernels_but_not_copies(kernels, rocm):
    ramp = np.arange(64, dtype=np.int32)
    outcome = Gpu(rocm=rocm, shim=False, ROCSIM_EXECUTE="Off").call(hip.run, kernels, "add", 1, 64, [ramp, 5])
    assert np.array_equal(outcome.value[0], ramp)
    assert [record["instructions"] for record in outcome.dispatches("add")] == [0]


def test_stats_name_each_dispatch(gpu, kernels):
    (record,) = gpu.call(hip.run, kernels, "add", 2, 32, [ZEROS, 5]).dispatches("add")
    assert (record["global_instructions"], record["global_bytes"], record["lds_instructions"]) == (4, 512, 0)
    assert (record["gpu"], record["internal"]) == (0, False)
    assert record["instructions"] > 10
