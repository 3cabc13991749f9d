"""What the shim costs a program on the host, under ROCm 7.2.4 with `ROCSIM_EXECUTE=0`.

Times are the CPU time of the program's own threads. Runs with and without the shim take turns, and each side counts
with its best.
"""

from collections.abc import Callable, Iterable
from pathlib import Path

from bench.row import Row
from tests.shim import mirror
from tests.support import compiler
from tests.support.rig import Gpu

HERE = Path(__file__).parent
ROCM, ROUNDS, BATCHES = 7, 7, 200
PLAIN, SPILLED = 4 << 10, 96 << 10
KERNELS, KERNEL_BYTES = 1000, 100 << 10
NO_SHIM = "without the shim"

Figures = list[float]


def best_of_turns(run: Callable[[Gpu], str], **settings: str) -> tuple[Figures, Figures]:
    """The least of each figure that `run` prints, without the shim and with it."""
    sides = [Gpu(rocm=ROCM, shim=shim, ROCSIM_EXECUTE=0, ROCSIM_STATS="", **settings) for shim in (False, True)]
    rounds = [[[float(word) for word in run(gpu).split()] for gpu in sides] for _ in range(ROUNDS)]
    without, with_shim = ([min(figure) for figure in zip(*side, strict=True)] for side in zip(*rounds, strict=True))
    return without, with_shim


def launch_row(what: str, lds: int, threads: int, goal: float) -> Row:
    source, image = mirror.HERE / "launch_cost.c", mirror.code()
    timed = compiler.host_program(source, rocm=ROCM)
    counted = compiler.host_program(source, "-DCOUNT_CALLS", "-rdynamic", rocm=ROCM)
    (before, *_), (after, *_) = best_of_turns(
        lambda gpu: gpu.run(timed, image, lds if gpu.shim else PLAIN, threads, BATCHES).value
    )
    _, allocations, locks = Gpu(rocm=ROCM, ROCSIM_EXECUTE=0).run(counted, image, lds, threads, 2).value.split()
    forbidden = "allocation" if lds == SPILLED else "lock or allocation"
    added = int(allocations) + (0 if lds == SPILLED else int(locks))
    measured = f"x{after / before:.3f} ({after:.0f} ns against {before:.0f}); {added or 'none'}"
    return Row(
        what, f"a plain launch {NO_SHIM}", f"x{goal}; no {forbidden}", measured, after <= goal * before and not added
    )


def start_row(what: str, *arguments: Path) -> Row:
    program = compiler.host_program(HERE / "shim_start.c", rocm=ROCM)
    (before, small), (after, large) = best_of_turns(lambda gpu: gpu.run(program, *arguments).value, ROCSHIM_GPUS="off")
    megabytes = (large - small) / 1024
    measured = f"x{after / before:.3f} ({after * 1e3:.0f} ms against {before * 1e3:.0f}); {megabytes:+.1f} MB"
    return Row(what, NO_SHIM, "x1.03; +5 MB", measured, after <= 1.03 * before and megabytes <= 5)


def large_library() -> Path:
    """Each kernel ends at once, and is padded with no-ops."""
    body = f'asm volatile("s_endpgm\\n.fill {KERNEL_BYTES // 4}, 4, 0xbf800000");'
    return compiler.kernel("".join(f"KERNEL kernel{index}() {{ {body} }}\n" for index in range(KERNELS)), "gfx1100")


def measure() -> Iterable[Row]:
    yield launch_row("A launch that needs no emulation, 1 thread", PLAIN, 1, 1.05)
    yield launch_row("A launch that needs no emulation, 2 threads", PLAIN, 2, 1.05)
    yield launch_row("A repeated spilled launch, host side", SPILLED, 1, 1.25)
    yield start_row("Start-up to the first stream, `ROCSHIM_GPUS=off`")
    yield start_row("Loading a 100 MB library of kernels and launching one", large_library())
