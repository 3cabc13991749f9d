"""How often a kernel is rewritten, who waits for that, and how a rewrite is traced back to its original."""

import ctypes
import re
import subprocess
import threading

import numpy as np
import pytest

from tests.shim import mirror
from tests.shim.mirror import THREADS, K
from tests.support import compiler, hip
from tests.support.rig import CHIP, ROCM_VERSIONS, Gpu, WorkerDied
from tests.support.waiting import eventually

both = pytest.mark.parametrize("rocm", ROCM_VERSIONS)

EXTRA = r"""
__device__ unsigned own_seed;

KERNEL with_global(unsigned *out, unsigned words, unsigned) { mirror_through(dynamic_lds, out, words, own_seed); }

KERNEL stray(unsigned *out, unsigned words, unsigned seed) {
    mirror_through(dynamic_lds, out, words, seed);
    if (seed)
        __builtin_trap();
    *(volatile unsigned short *)(16ul + words) = 1;
}

KERNEL stray_later(volatile unsigned *go) {
    while (!*go)
        __builtin_amdgcn_s_sleep(1);
    *(volatile unsigned short *)16 = 1;
}

KERNEL undecodable(unsigned *out, unsigned words, unsigned seed) {
    if (!seed)
        asm volatile(".long 0xffffffff");
    mirror_through(dynamic_lds, out, words, seed);
}
"""


@pytest.fixture(scope="module")
def image():
    return mirror.code(CHIP, EXTRA)


def with_seed(module, seed):
    address, size = ctypes.c_void_p(), ctypes.c_size_t()
    hip.call("hipModuleGetGlobal", ctypes.byref(address), ctypes.byref(size), module.handle, b"own_seed")
    hip.call("hipMemcpy", address, ctypes.byref(ctypes.c_uint(seed)), size, hip.HOST_TO_DEVICE)
    return module.function("with_global")


def racing_launches(image, other_image):
    """Eight threads on four GPUs, each with a module, a global and a stream of its own."""
    start, outs = threading.Barrier(8), {}

    def work(index):
        hip.call("hipSetDevice", index % 4)
        function, stream, out = with_seed(hip.Module(image), index), hip.get("hipStreamCreate"), mirror.output()
        start.wait()
        hip.launch(function, 1, THREADS, [out, 24 * K, 0], 96 * K, stream)
        hip.call("hipStreamSynchronize", stream)
        outs[index] = out.read()

    threads = [threading.Thread(target=work, args=(index,)) for index in range(8)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    for index in range(8):
        np.testing.assert_array_equal(outs[index], mirror.expected(1, index))
    counts = [mirror.counter("rewritten_kernels")]
    for code, size in ((image, 96 * K), (image, 128 * K), (other_image, 96 * K)):
        out, *_ = hip.run(code, "with_global", 1, THREADS, [np.zeros(mirror.SAMPLES, np.uint32), size // 4, 0], size)
        np.testing.assert_array_equal(out, mirror.expected(1, 9 * (code == other_image)))
        counts.append(mirror.counter("rewritten_kernels"))
    return counts


@both
def test_a_kernel_is_rewritten_once_for_each_recipe(rocm, image):
    other = mirror.code(CHIP, EXTRA.replace("words, own_seed)", "words, own_seed + 9)"))
    assert Gpu(f"{CHIP},{CHIP}", rocm=rocm).call_fresh(racing_launches, image, other).value == [1, 1, 2, 3]


# Stops a thread in its next reallocarray.
HOLD = r"""
#include <semaphore.h>
#include <stdlib.h>
static __thread int holds;
static sem_t go_on;
volatile int is_held;
void hold_next_rewrite(void) { sem_init(&go_on, 0, 0), holds = 1; }
void let_go(void) { sem_post(&go_on); }
void *reallocarray(void *old, size_t count, size_t size) {
    if (holds)
        holds = 0, is_held = 1, sem_wait(&go_on);
    return realloc(old, count * size);
}
"""


def launches_beside_a_rewrite(image):
    """All streams share one hardware queue. Once the object is parsed, only a rewrite calls reallocarray."""
    process, module = ctypes.CDLL(None), hip.Module(image)
    function, other = module.function("mirror"), module.function("with_global")
    outs, streams = [mirror.output() for _ in range(4)], [hip.get("hipStreamCreate") for _ in range(2)]
    for stream in streams:
        hip.launch(function, 1, THREADS, [outs[0], 24 * K, 5], 96 * K, stream)
    hip.synchronize()

    def held():
        process.hold_next_rewrite()
        hip.launch(function, 1, THREADS, [outs[0], 32 * K, 1], 128 * K, streams[0])

    def beside():
        hip.launch(function, 1, THREADS, [outs[1], K, 2], 4 * K, streams[1])
        hip.launch(function, 1, THREADS, [outs[2], 24 * K, 3], 96 * K, streams[1])
        hip.launch(other, 1, THREADS, [outs[3], 24 * K, 0], 96 * K, streams[1])

    first, second = threading.Thread(target=held), threading.Thread(target=beside)
    first.start()
    try:
        eventually(lambda: ctypes.c_int.in_dll(process, "is_held").value)
        second.start()
        eventually(lambda: not second.is_alive())
        assert first.is_alive() and mirror.counter("rewritten_kernels") == 2
    finally:
        process.let_go()
    first.join()
    hip.synchronize()
    for out, seed in zip(outs, (1, 2, 3, 0), strict=True):
        np.testing.assert_array_equal(out.read(), mirror.expected(1, seed))


def holding(rocm, extra="", **settings):
    preload = f"{mirror.library(HOLD + extra)} {Gpu(rocm=rocm).environment()['LD_PRELOAD']}"
    return Gpu(rocm=rocm, LD_PRELOAD=preload, **settings)


@both
def test_no_launch_waits_for_the_rewrite_of_another(rocm, image):
    holding(rocm, GPU_MAX_HW_QUEUES=1).call_fresh(launches_beside_a_rewrite, image)


def test_nor_does_one_on_a_queue_whose_threads_ring_for_each_other(image):
    gpu = holding(None)
    program = compiler.host_program(mirror.HERE / "unowned_client.c", gpu.runtime.hsa, "-Wl,--as-needed", rocm=gpu.rocm)
    gpu.run(program, image, timeout=120)


# The held thread goes on a while after the exit has begun, and the process lingers for it.
LINGER = r"""
#include <pthread.h>
#include <unistd.h>
static void *let_go_soon(void *unused) { return usleep(300000), let_go(), unused; }
static void start_timer(void) { pthread_create(&(pthread_t){0}, NULL, let_go_soon, NULL); }
void let_go_at_exit(void) { atexit(start_timer); }
__attribute__((destructor)) static void linger(void) { usleep(is_held * 600000); }
"""


def leave_a_thread_at_work(image, lds):
    """The second launch is of a kernel that is yet to be surveyed for atomics, or to be rewritten."""
    process, module, out = ctypes.CDLL(None), hip.Module(image), mirror.output()
    function, stream = module.function("with_global"), hip.get("hipStreamCreate")
    hip.launch(module.function("mirror"), 1, THREADS, [out, 24 * K, 5], 96 * K, stream)
    hip.synchronize()
    if lds < 64 * K:
        hip.get("hipHostMalloc", ctypes.c_size_t(4), 0)

    def held():
        process.hold_next_rewrite()
        hip.launch(function, 1, THREADS, [out, lds // 4, 0], lds, stream)

    threading.Thread(target=held, daemon=True).start()
    eventually(lambda: ctypes.c_int.in_dll(process, "is_held").value)
    process.let_go_at_exit()


@both
@pytest.mark.parametrize("lds", [4 * K, 96 * K])
def test_a_program_may_exit_while_a_thread_reads_a_kernel(rocm, lds):
    image = mirror.code("gfx1100", EXTRA)
    assert holding(rocm, LINGER, targets="gfx1100").call_fresh(leave_a_thread_at_work, image, lds).status == 0


def go_astray(image, lds, seed):
    hip.run(image, "stray", 1, THREADS, [np.zeros(mirror.SAMPLES, np.uint32), lds // 4, seed], lds)


def log_of_fault(gpu, *arguments, scenario=go_astray):
    with pytest.raises((WorkerDied, hip.HipError)) as caught:
        gpu.call_fresh(scenario, *arguments)
    return str(caught.value) + getattr(caught.value, "log", "")


@both
@pytest.mark.parametrize(("seed", "mnemonic"), [(0, "_store_"), (1, "s_trap")])
def test_a_fault_names_the_original_instruction(rocm, image, seed, mnemonic, tmp_path):
    gpu = Gpu("gfx1100", rocm=rocm, ROCSHIM_DUMP=tmp_path, HIP_SKIP_ABORT_ON_GPU_ERROR=0)
    plain, spilled = (log_of_fault(gpu, mirror.code("gfx1100", EXTRA), lds, seed) for lds in (4 * K, 96 * K))
    place = r"kernel stray at offset (0x\w+) \(\w+ in its code object\), (`.*?`)"
    offset, instruction = re.search(place + ":", plain).groups()
    assert mnemonic in instruction and "rewritten" not in plain
    new_offset, _, *origin = re.search(
        place + r", (?:inserted at )?the original's offset (0x\w+), (`.*?`):", spilled
    ).groups()
    assert origin == [offset, instruction]
    assert "kernel stray was running in rewritten form" in spilled
    (listing,) = tmp_path.glob("*stray.rewritten.txt")
    assert f"\n0x{int(new_offset, 16):04x}  0x{int(offset, 16):04x}  " in listing.read_text()


def wait_for_one_that_goes_astray(image):
    module, out, event = hip.Module(image), mirror.output(), hip.get("hipEventCreate")
    first, second = (hip.get("hipStreamCreateWithFlags", 1) for _ in range(2))
    go = ctypes.c_uint.from_address(hip.get("hipHostMalloc", ctypes.c_size_t(4), 0).value)
    go.value = 0
    hip.launch(module.function("mirror"), 1, THREADS, [out, 24 * K, 0], 96 * K, second)
    hip.synchronize()
    hip.launch(module.function("stray_later"), 1, 1, [ctypes.c_void_p(ctypes.addressof(go))], 0, first)
    hip.call("hipEventRecord", event, first)
    hip.call("hipStreamWaitEvent", second, event, 0)
    hip.launch(module.function("mirror"), 1, THREADS, [out, 24 * K, 0], 96 * K, second)
    go.value = 1
    hip.synchronize()


@both
def test_a_fault_names_no_kernel_that_was_waiting_for_its_turn(rocm, image):
    log = log_of_fault(Gpu(rocm=rocm, HIP_SKIP_ABORT_ON_GPU_ERROR=0), image, scenario=wait_for_one_that_goes_astray)
    assert "memory fault in kernel stray_later" in log and "kernel mirror needs" in log
    assert "was running" not in log


def rows(listing):
    return [line for line in listing.read_text().splitlines() if not line.startswith(";")]


def spill_and_refuse(image):
    function, out = hip.Module(image).function("undecodable"), mirror.output()
    mirror.run(image, 4 * K)
    mirror.run(image, 96 * K)
    return mirror.launch_status(function, out, 96 * K)


@both
def test_the_dump_keeps_both_objects_and_their_listings(rocm, image, tmp_path):
    folder = tmp_path / "new" / "100%"
    gpu = Gpu(rocm=rocm, ROCSHIM_DUMP=f"{folder}%")
    assert gpu.call_fresh(spill_and_refuse, image).value == "hipErrorNotSupported"
    files = {path.name.split("-", 1)[1]: path for path in folder.iterdir()}
    assert sorted(files) == [
        *("1.1-mirror.original.txt", "1.1-mirror.rewritten.hsaco", "1.1-mirror.rewritten.txt", "1.original.hsaco"),
        *("2.1-undecodable.original.txt", "2.original.hsaco"),
    ]
    assert files["1.original.hsaco"].read_bytes() == image.read_bytes()
    assert "; refused: " in files["2.1-undecodable.original.txt"].read_text()

    original = dict(row.split(maxsplit=1) for row in rows(files["1.1-mirror.original.txt"]))
    rewritten = [(row[8:14], row[16:24].strip(), row[25:]) for row in rows(files["1.1-mirror.rewritten.txt"])]
    for origin, inserted_by, text in rewritten:
        assert inserted_by or "branch" in text or original[origin] == text
    assert {original[origin][:3] for origin, _, text in rewritten if re.match("global_(load|store)", text)} >= {"ds_"}
    code = subprocess.check_output(["llvm-objdump-22", "-d", files["1.1-mirror.rewritten.hsaco"]], text=True)
    mnemonics = re.findall(r"^\t(\w+)", code, re.MULTILINE)
    assert mnemonics[: len(rewritten)] == [text.split()[0] for *_, text in rewritten]


HOSTILE = "../../a/%p\x1b[2J\n" + "x" * 300


def spill_by_name(image, name):
    out, *_ = hip.run(image, name, 1, THREADS, [np.zeros(mirror.SAMPLES, np.uint32), 24 * K, 5], 96 * K)
    np.testing.assert_array_equal(out, mirror.expected(1, 5))


def test_a_kernel_name_is_only_text_in_the_dump(tmp_path):
    stand_in, folder = "q" * len(HOSTILE), tmp_path / "a" / "b" / "dump"
    source = f"KERNEL {stand_in}(unsigned *o, unsigned w, unsigned s) {{ mirror_through(dynamic_lds, o, w, s); }}"
    image = mirror.code(CHIP, source).read_bytes().replace(stand_in.encode(), HOSTILE.encode())
    Gpu(ROCSHIM_DUMP=folder).call_fresh(spill_by_name, image, HOSTILE)
    files = [path for path in tmp_path.rglob("*") if path.is_file()]
    assert len(files) == 4 and all(path.parent == folder and re.fullmatch(r"[\w.-]+", path.name) for path in files)
    (listing,) = folder.glob("*.original.txt")
    assert listing.read_text().startswith("; kernel ../../a/%p\\x1b[2J\\x0axxx")


@pytest.mark.parametrize("inside", ["", "/x"])
def test_a_bad_folder_gets_one_warning_and_harms_nothing(image, tmp_path, inside):
    (file := tmp_path / "file").write_text("precious")
    log = Gpu(ROCSHIM_DUMP=f"{file}{inside}").call_fresh(spill_by_name, image, "mirror").log
    assert log.count("ROCSHIM_DUMP") == 1 and f"{file}{inside}: Not a directory" in log
    assert file.read_text() == "precious"
