"""What a spill adds to the corpus's kernels, counted by the software GPU. These are counts, not times.

The bytes above the cut are those that the unspilled run accessed beyond the chip's own LDS. The baseline for drains is
the same rewritten kernel with a wait for zero after each run of spilled accesses on one address register.
"""

import statistics
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from bench.row import Row
from tests.corpus.cases import CASES
from tests.emu.spill import mutants
from tests.emu.spill.configurations import native
from tests.support import hip

Counts = dict[str, int]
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
        return self.spilled["instructions"] / self.unspilled["instructions"]

    @property
    def above_cut(self) -> int:
        return self.unspilled["lds_bytes_beyond_chip"]

    def added(self, field: str, counts: Counts | None = None) -> int:
        return (counts or self.spilled)[field] - self.unspilled[field]


def count(name: str, target: str, **settings: str) -> Counts:
    compiled = CASES[name].compile(target)
    outcome = native(target).gpu(ROCSHIM_LDS="256K", **settings).call(hip.run, *compiled.launch())
    assert compiled.error(outcome.value) <= compiled.case.tolerance
    counts: Counts = outcome.dispatches(compiled.case.kernel)[0]
    return counts


def samples(target: str) -> Iterable[Sample]:
    draining = mutants.settings("spill: access", "drain-every-run")
    for name, case in CASES.items():
        if target in case.targets and case.compile(target).lds > native(target).chip_lds:
            runs = count(name, target, ROCSIM_LDS="256K"), count(name, target), count(name, target, **draining)
            yield Sample(name, target, case.kernel.startswith(("attn", "matmul")), *runs)


def worst(among: list[Sample], ratio: Callable[[Sample], float]) -> tuple[float, str]:
    sample = max(among, key=ratio)
    return ratio(sample), f"x{ratio(sample):.2f} ({sample.name}, {sample.target})"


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
    ratio = moved / sum(sample.above_cut for sample in everything)
    _, text = worst(everything, lambda sample: sample.added("global_bytes") / sample.above_cut)
    yield Row(
        "Bytes that a spill moves", "bytes above the cut", "x1.05", f"x{ratio:.3f}; {text} at worst", ratio <= 1.05
    )

    shares = [sample.added("full_drains") / sample.added("full_drains", sample.draining) for sample in matrix]
    mean = statistics.geometric_mean(shares)
    yield Row(
        "Full drains that a spill adds to attention and matmul",
        "a drain after every spilled run",
        "x0.5",
        f"x{mean:.2f} mean, x{min(shares):.2f} to x{max(shares):.2f}",
        mean <= 0.5,
    )
