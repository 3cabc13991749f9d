"""What the shim costs a program on the host, under the tests' ROCm 7 with `ROCSIM_EXECUTE=0`.

Times are the CPU time of the program's own threads. A machine's speed drifts by more than the shim costs, so runs with
and without it take turns, and the figure is the median of the ratios between neighbours. One process differs from the
next as well, so there are many, and the figure comes with the margin that holds their median with 95% confidence.
"""

import contextlib
import statistics
import subprocess
from collections.abc import Iterable, Iterator
from pathlib import Path

from bench.row import Row
from tests.shim import mirror
from tests.support import compiler
from tests.support.rig import Gpu

HERE = Path(__file__).parent
ROCM, PROCESSES, LAUNCHERS, TURNS = 7, 41, 161, 11
PLAIN, SPILLED = 4 << 10, 96 << 10
KERNELS, KERNEL_BYTES = 1000, 100 << 10
NO_SHIM = "without the shim"

Pairs = list[tuple[float, float]]  # without the shim, and with it


def side(shim: bool, **settings: str) -> Gpu:
    return Gpu(rocm=ROCM, shim=shim, ROCSIM_EXECUTE=0, ROCSIM_STATS="", ROCSHIM_LOG="off", **settings)


def ratio(pairs: Pairs) -> float:
    return statistics.median(after / before for before, after in pairs)


def ratio_text(pairs: Pairs) -> str:
    ratios = sorted(after / before for before, after in pairs)
    outside = max(int(len(ratios) / 2 - 0.98 * len(ratios) ** 0.5) - 1, 0)
    return f"x{ratio(pairs):.3f} ± {(ratios[-1 - outside] - ratios[outside]) / 2:.3f}"


def baseline(pairs: Pairs) -> float:
    return statistics.median(before for before, _ in pairs)


@contextlib.contextmanager
def launcher(gpu: Gpu, image: Path, lds: int, threads: int) -> Iterator[Iterator[float]]:
    """A process that times some launches each time it is asked."""
    program = compiler.host_program(mirror.HERE / "launch_cost.c", rocm=ROCM)
    command, pipe = gpu.command([program, image, lds, threads]), subprocess.PIPE
    with subprocess.Popen(command, env=gpu.environment(), stdin=pipe, stdout=pipe, stderr=pipe, bufsize=0) as process:

        def times() -> Iterator[float]:
            assert process.stdin and process.stdout
            while process.stdin.write(b"\n"):
                yield float(process.stdout.readline())

        yield times()
        process.communicate()


def launch_row(what: str, image: Path, lds: int, threads: int, goal: float) -> Row:
    pairs: Pairs = []
    for _ in range(LAUNCHERS):
        with (
            launcher(side(False), image, PLAIN, threads) as without,
            launcher(side(True), image, lds, threads) as with_shim,
        ):
            turns = sorted(((next(without), next(with_shim)) for _ in range(TURNS)), key=lambda pair: ratio([pair]))
        pairs.append(turns[TURNS // 2])
    added = set(mirror.calls_of_launches(image, lds, threads, ROCM))
    forbidden = "allocation or system call" if lds == SPILLED else "lock, allocation or system call"
    if lds == SPILLED:
        added -= {"pthread_mutex_lock", "pthread_mutex_unlock"}
    measured = f"{ratio_text(pairs)} of {baseline(pairs):.0f} ns; {', '.join(sorted(added)) or 'none'}"
    return Row(
        what, f"a plain launch {NO_SHIM}", f"x{goal}; no {forbidden}", measured, ratio(pairs) <= goal and not added
    )


def start_row(what: str, *arguments: Path) -> Row:
    program = compiler.host_program(HERE / "shim_start.c", rocm=ROCM)
    sides = [side(shim, ROCSHIM_GPUS="off") for shim in (False, True)]
    runs = [[gpu.run(program, *arguments).value.split() for gpu in sides] for _ in range(PROCESSES)]
    pairs = [(float(before[0]), float(after[0])) for before, after in runs]
    megabytes = statistics.median(int(after[1]) - int(before[1]) for before, after in runs) / 1024
    measured = f"{ratio_text(pairs)} of {baseline(pairs) * 1e3:.0f} ms; {megabytes:+.1f} MB"
    return Row(what, NO_SHIM, "x1.03; +5 MB", measured, ratio(pairs) <= 1.03 and megabytes <= 5)


def large_library() -> Path:
    """Each kernel ends at once, and is padded with no-ops."""
    body = f'asm volatile("s_endpgm\\n.fill {KERNEL_BYTES // 4}, 4, 0xbf800000");'
    source = "".join(f"KERNEL kernel{index}() {{ {body} }}\n" for index in range(KERNELS))
    return Path(compiler.kernel(source, "gfx1100"))


def size_reader() -> Path:
    size = "((const unsigned *)__builtin_amdgcn_implicitarg_ptr())[30]"
    source = (mirror.HERE / "kernels.hip").read_text().replace("out, words, seed);", f"out, {size} / 4, seed);")
    return Path(compiler.kernel(source, "gfx1100"))


def measure() -> Iterable[Row]:
    image = mirror.code()
    yield launch_row("A launch that needs no emulation, 1 thread", image, PLAIN, 1, 1.05)
    yield launch_row("A launch that needs no emulation, 2 threads", image, PLAIN, 2, 1.05)
    yield launch_row("A repeated spilled launch, host side", image, SPILLED, 1, 1.25)
    yield launch_row("The same, if the kernel reads `hidden_dynamic_lds_size`", size_reader(), SPILLED, 1, 1.25)
    yield start_row("Start-up to the first stream, `ROCSHIM_GPUS=off`")
    yield start_row("Loading a 100 MB library of kernels and launching one", large_library())
