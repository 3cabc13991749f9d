"""What a spill adds to the corpus's kernels, counted by the software GPU. These are counts, not times.

The unspilled run's counts by address give the bytes at the top, beyond the chip's own LDS; those of the best range of
that length; and the true share of the range that was spilled, which the log line estimates. The baseline for drains is
the same rewritten kernel with a wait for zero after each run of spilled accesses on one address register.
"""

import re
import statistics
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from bench.row import Row
from tests.corpus.cases import CASES
from tests.emu.spill import hot_parts, mutants
from tests.emu.spill.configurations import native
from tests.support import hip

Counts = dict[str, Any]
BIN = 256  # bytes of LDS for each of the simulator's counts by address
ESTIMATE = re.compile(r"Addresses (?P<start>\d+) to (?P<end>\d+) spill, with an estimated (?P<percent>\d+)%")
TARGETS = sorted({target for case in CASES.values() for target in case.targets})


@dataclass(frozen=True)
class Sample:
    name: str
    target: str
    is_matrix: bool  # attention or matmul
    unspilled: Counts
    spilled: Counts
    draining: Counts

    @property
    def instructions(self) -> float:
        return float(self.spilled["instructions"] / self.unspilled["instructions"])

    @property
    def at_top(self) -> int:
        return int(self.unspilled["lds_bytes_beyond_chip"])

    @property
    def over_best(self) -> float:
        bins = self.unspilled["lds_bytes_by_address"]
        ranges = np.convolve(bins, np.ones(len(bins) - native(self.target).chip_lds // BIN), "valid")
        return float(self.added("global_bytes") / ranges.min())

    @property
    def error(self) -> float:
        """Of the estimate, in percentage points."""
        below = np.cumsum([0, *self.unspilled["lds_bytes_by_address"]])
        start, end = np.interp([self.spilled["start"], self.spilled["end"]], BIN * np.arange(len(below)), below)
        return float(abs(self.spilled["percent"] - 100 * (end - start) / below[-1]))

    def added(self, field: str, counts: Counts | None = None) -> int:
        return int((counts or self.spilled)[field] - self.unspilled[field])


def launch(target: str, arguments: tuple[Any, ...], **settings: str) -> tuple[Any, Counts]:
    """The results, and the simulator's counts with the log line's numbers. The shim chooses the range."""
    gpu = native(target).gpu(ROCSHIM_LDS="256K", ROCSHIM_LDS_SPILL_FROM="auto", **settings)
    outcome = gpu.call(hip.run, *arguments)
    line = ESTIMATE.search(outcome.log)
    numbers = {name: int(text) for name, text in line.groupdict().items()} if line else {}
    return outcome.value, outcome.dispatches(arguments[1])[0] | numbers


def count(name: str, target: str, **settings: str) -> Counts:
    compiled = CASES[name].compile(target)
    results, counts = launch(target, compiled.launch(), **settings)
    assert compiled.error(results) <= compiled.case.tolerance
    return counts


def hot_part_samples(target: str) -> Iterable[Sample]:
    for part in (hot_parts.HotPart(target, place) for place in hot_parts.PLACES):
        for kernel in hot_parts.KERNELS:
            runs = [launch(target, part.launch(kernel), **settings) for settings in ({"ROCSIM_LDS": "256K"}, {})]
            assert all((results[0] == part.expected(kernel)).all() for results, _ in runs)
            yield Sample(f"{kernel}, hot {part.place}", target, False, runs[0][1], runs[1][1], {})


def spilling_cases(target: str) -> Iterable[str]:
    for name, case in CASES.items():
        if target in case.targets and case.compile(target).lds > native(target).chip_lds:
            yield name


def is_matrix(name: str) -> bool:
    return bool(CASES[name].kernel.startswith(("attn", "matmul")))


def samples(target: str) -> Iterable[Sample]:
    draining = mutants.settings("spill: access", "drain-every-run")
    for name in spilling_cases(target):
        runs = count(name, target, ROCSIM_LDS="256K"), count(name, target), count(name, target, **draining)
        yield Sample(name, target, is_matrix(name), *runs)


def worst(among: list[Sample], ratio: Callable[[Sample], float]) -> tuple[float, str]:
    sample = max(among, key=ratio)
    return ratio(sample), f"x{ratio(sample):.2f} ({sample.name}, {sample.target})"


def range_rows(kernels: str, everything: list[Sample]) -> Iterable[Row]:
    for family in "RDNA", "CDNA":
        among = [sample for sample in everything if native(sample.target).is_cdna == (family == "CDNA")]
        mean = statistics.geometric_mean(sample.over_best for sample in among)
        ratio, text = worst(among, lambda sample: sample.over_best)
        yield Row(
            f"Bytes that a spill moves, {kernels}, {family}",
            "the best single range",
            "x1.1 mean, x2 worst",
            f"x{mean:.2f} mean of {len(among)}; {text} at worst",
            mean <= 1.1 and ratio <= 2,
        )
    furthest = max(everything, key=lambda sample: sample.error)
    yield Row(
        f"Error of the estimated share of LDS traffic that spills, {kernels}",
        "the share in the unspilled run",
        "report",
        f"{statistics.mean(sample.error for sample in everything):.1f} points mean; "
        f"{furthest.error:.0f} ({furthest.name}, {furthest.target}) at worst",
        None,
    )


def measure() -> Iterable[Row]:
    everything = [sample for target in TARGETS for sample in samples(target)]
    matrix = [sample for sample in everything if sample.is_matrix]
    for target in TARGETS:
        ratios = [sample.instructions for sample in matrix if sample.target == target]
        mean = statistics.geometric_mean(ratios)
        yield Row(
            f"Wave-instructions of spilled attention and matmul, {target}",
            "unspilled",
            "x1.10 mean, x1.25 worst",
            f"x{mean:.2f} mean of {len(ratios)}, x{max(ratios):.2f} worst",
            mean <= 1.10 and max(ratios) <= 1.25,
        )
    ratio, text = worst(everything, lambda sample: sample.instructions)
    yield Row("Wave-instructions of any spilled kernel", "unspilled", "x2", f"{text} at worst", ratio <= 2)

    moved = sum(sample.added("global_bytes") for sample in everything)
    ratio = moved / sum(sample.at_top for sample in everything)
    _, text = worst(everything, lambda sample: sample.added("global_bytes") / sample.at_top)
    yield Row(
        "Bytes that a spill moves", "bytes at the top of LDS", "x1.05", f"x{ratio:.3f}; {text} at worst", ratio <= 1.05
    )
    yield from range_rows("the corpus", everything)
    yield from range_rows("kernels with a hot part", [each for target in TARGETS for each in hot_part_samples(target)])

    # A kernel may drain less than it does unspilled, so this mean is arithmetic.
    shares = [max(each.added("full_drains"), 0) / each.added("full_drains", each.draining) for each in matrix]
    mean = statistics.mean(shares)
    yield Row(
        "Full drains that a spill adds to attention and matmul",
        "a drain after every spilled run",
        "x0.5",
        f"x{mean:.2f} mean, x{min(shares):.2f} to x{max(shares):.2f}",
        mean <= 0.5,
    )
