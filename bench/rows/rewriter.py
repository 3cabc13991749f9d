"""The cost of rewriting one kernel with a spill. Each time is the least CPU time of several fresh processes.

llvm-objdump is charged only for disassembling: the time that it takes to start is subtracted. It gets each file several
times, because its start-up varies by more than a small kernel takes.
"""

import os
import re
import statistics
import subprocess
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from bench.row import Row
from tests.corpus.cases import CASES
from tests.support import compiler, paths

LARGEST = ("bwd_fp16_64x64_d128_w4s3", "gfx1100")
KERNELS = (
    LARGEST,
    ("bwd_fp16_64x64_d128_w4s3", "gfx942"),
    ("fwd_fp16_64x64_d128_w8s3", "gfx1100"),
    ("fwd_fp16_64x64_d128_w8s3", "gfx1201"),
    ("mm_fp16_128x128x64_w4s4_ieee", "gfx1100"),
    ("mm_fp16_128x128x64_w4s4_ieee", "gfx90a"),
)
RUNS, COPIES, LINEAR = 5, 10, 1.25


@dataclass(frozen=True)
class Cost:
    seconds: float
    peak_bytes: int
    instructions: int


def process_seconds(*command: object) -> float:
    with subprocess.Popen(list(map(str, command)), stdout=subprocess.DEVNULL) as process:
        usage = os.wait4(process.pid, 0)[2]
    return usage.ru_utime + usage.ru_stime


def objdump_seconds(*arguments: object) -> float:
    return min(process_seconds("llvm-objdump-22", *arguments) for _ in range(RUNS))


def rewrite(image: Path, lds: int) -> Cost:
    command = [str(paths.BUILD / "bench/rewriter"), str(image), str(lds)]
    runs = [subprocess.run(command, stdout=subprocess.PIPE, check=True, text=True).stdout.split() for _ in range(RUNS)]
    return Cost(min(float(run[0]) for run in runs), int(runs[0][1]), int(runs[0][2]))


def repeated(image: Path, target: str, copies: int) -> Path:
    """A kernel that branches to one of several copies of the original's code, and has its descriptor."""
    table = subprocess.run(["llvm-readelf-22", "-SW", image], stdout=subprocess.PIPE, check=True, text=True).stdout

    def bytes_of(section: str) -> tuple[int, int]:
        found = re.search(rf"{section} +PROGBITS +\w+ (\w+) (\w+)", table)
        assert found
        return int(found[1], 16), int(found[2], 16)

    (code, size), (descriptor, _) = bytes_of(".text"), bytes_of(".rodata")
    jump = "s_getpc_b64 s[98:99]\n1: s_add_u32 s98, s98, 2f - 1b\ns_addc_u32 s99, s99, 0\ns_setpc_b64 s[98:99]"
    copy = f's_cbranch_vccz 3f\n{jump}\n3: .incbin "{image}", {code}, {size}\n2:'
    source = f""".text\n.globl k\n.protected k\n.p2align 8\nk:\n.rept {copies}\n{copy}\n.endr\ns_endpgm
.rodata\n.globl k.kd\n.protected k.kd\n.type k.kd, @object\n.p2align 6
k.kd: .incbin "{image}", {descriptor}, 16\n.quad k@rel64 + 16\n.incbin "{image}", {descriptor + 24}, 40\n"""
    return Path(compiler.assemble(source, target))


def measure() -> Iterable[Row]:
    starting = objdump_seconds("--version")
    ratios = []
    for name, target in KERNELS:
        compiled = CASES[name].compile(target)
        disassembling = (objdump_seconds("-d", *[compiled.image] * COPIES) - starting) / COPIES
        ratios.append(rewrite(compiled.image, compiled.lds).seconds / disassembling)
    measured = f"x{statistics.geometric_mean(ratios):.2f} geometric mean, x{max(ratios):.2f} worst"
    yield Row(
        f"Rewriting a kernel ({len(ratios)} of the corpus)", "`llvm-objdump -d`", "faster", measured, max(ratios) < 1
    )

    largest = CASES[LARGEST[0]].compile(LARGEST[1])
    one, many = (rewrite(repeated(largest.image, LARGEST[1], copies), largest.lds) for copies in (1, COPIES))
    time, memory = many.seconds / one.seconds, many.peak_bytes / one.peak_bytes
    yield Row(
        f"Rewriting {COPIES} times the largest kernel ({many.instructions:,} instructions)",
        f"that kernel: {one.seconds * 1e3:.0f} ms, {one.peak_bytes >> 20} MB",
        "linear",
        f"time x{time:.1f}, memory x{memory:.1f}",
        max(time, memory) <= COPIES * LINEAR,
    )
