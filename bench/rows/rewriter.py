"""The cost of rewriting one kernel with a spill, in CPU time of fresh processes.

Against llvm-objdump each time is the least of several. The two sizes of one kernel take turns, and the median turn
counts. Linear means within a quarter of the factor between the sizes.

llvm-objdump takes longer to start than to disassemble most kernels, so a second row charges it only for disassembling:
it gets the file many times in one command, and its time for one file is subtracted.
"""

import os
import re
import statistics
import subprocess
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from bench.row import Row
from tests.corpus.cases import CASES
from tests.emu.spill.configurations import native
from tests.support import compiler, paths

LARGEST = ("bwd_fp16_64x64_d128_w4s3", "gfx1100")
RUNS, TURNS, COPIES, LINEAR = 5, 21, 10, 1.25
DISASSEMBLED_BYTES = 400 << 10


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
    seconds, peak_bytes, instructions = subprocess.check_output(
        [paths.BUILD / "bench/rewriter", image, str(lds)]
    ).split()
    return Cost(float(seconds), int(peak_bytes), int(instructions))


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


def against_objdump(image: Path, lds: int) -> tuple[float, float]:
    """The rewrite's time over that of the whole command, and over that of its disassembling."""
    more = DISASSEMBLED_BYTES // image.stat().st_size + 1
    once, many = objdump_seconds("-d", image), objdump_seconds("-d", *[image] * (1 + more))
    seconds = min(rewrite(image, lds).seconds for _ in range(RUNS))
    return seconds / once, seconds / ((many - once) / more)


def spread(ratios: Sequence[float]) -> str:
    return f"x{statistics.geometric_mean(ratios):.2f} geometric mean, x{max(ratios):.2f} worst"


def measure() -> Iterable[Row]:
    everything = [(target, case.compile(target)) for case in CASES.values() for target in case.targets]
    pairs = [against_objdump(each.image, each.lds) for target, each in everything if each.lds > native(target).chip_lds]
    whole, net = zip(*pairs, strict=True)
    what = f"Rewriting a kernel (the corpus's {len(pairs)} that spill)"
    yield Row(what, "`llvm-objdump -d`", "faster", spread(whole), max(whole) < 1)
    yield Row("The same", "that command less its start-up", "report", spread(net), None)

    largest = CASES[LARGEST[0]].compile(LARGEST[1])
    images = [repeated(largest.image, LARGEST[1], copies) for copies in (1, COPIES)]
    turns = [[rewrite(image, largest.lds) for image in images] for _ in range(TURNS)]
    one, many = sorted(turns, key=lambda turn: turn[1].seconds / turn[0].seconds)[TURNS // 2]
    time, memory = many.seconds / one.seconds, many.peak_bytes / one.peak_bytes
    yield Row(
        f"Rewriting {COPIES} times the largest kernel ({many.instructions:,} instructions)",
        f"that kernel: {one.seconds * 1e3:.0f} ms, {one.peak_bytes >> 20} MB",
        "linear",
        f"time x{time:.1f}, memory x{memory:.1f}",
        max(time, memory) <= COPIES * LINEAR,
    )
