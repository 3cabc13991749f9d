"""The full drains that a spill adds, counted by the software GPU. These are counts, not times.

A full drain is a wait for zero on a vector-memory counter with something outstanding. Added ones are those beyond the
same kernel's with enough LDS. The released shim is built from git, and runs on today's software GPU.
"""

import statistics
import subprocess
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from bench.row import Row
from bench.rows import mosaic, spill
from tests.emu.spill.configurations import native
from tests.support import compiler, hip, paths, rig

RELEASE = "d235dd4"
CHIPS = {"RDNA": ("gfx1030", "gfx1100", "gfx1201"), "CDNA": ("gfx90a", "gfx942", "gfx950")}
WITH_64K = {family: [chip for chip in chips if native(chip).chip_lds == 64 << 10] for family, chips in CHIPS.items()}
THREADS, WORDS, HEADER = 256, 24 << 10, 64  # as in drains.hip
ADDITIONS = ("leave", "branch", "atomic")
MOSAIC_WAVES, MOSAIC_STAGES = 2, (2, 3, 4)


def problems() -> Iterator[tuple[str, list[Any], Any]]:
    """Each kernel of drains.hip, its arguments but the last, and the CPU's value for the first."""
    random = np.random.default_rng(0)
    words = random.integers(0, 4, WORDS).astype(np.float32)
    words[0] = 0
    yield "sweep", [np.zeros(THREADS, np.float32), words, 16], 16 * words.reshape(-1, THREADS).sum(0)
    a, b = random.integers(-2, 3, (2, 2 * 96, 128)).astype(np.float32)
    yield "matmul", [np.zeros((128, 128), np.float32), a, b, 2], a.T @ b
    queries, keys, values = (random.standard_normal((rows, 32), np.float32) / 2 for rows in (THREADS, 768, 768))
    weights = np.exp2(queries @ keys.T)
    yield "attention", [queries, keys, values, 2], weights @ values / weights.sum(1, keepdims=True)


def added_drains(chip: str, kernel: str, arguments: list[Any], expected: Any) -> int:
    image = compiler.kernel(Path(__file__).with_name("drains.hip"), chip, "-std=c++20")
    drains = []
    for gpu in rig.Gpu(chip), rig.Gpu(chip, ROCSIM_LDS="256K"):
        outcome = gpu.call(hip.run, image, kernel, 1, THREADS, [*arguments, 0], 4 * (HEADER + WORDS))
        np.testing.assert_allclose(outcome.value[0], expected, atol=1e-4)
        drains.append(int(outcome.dispatches(kernel)[0]["full_drains"]))
    return drains[0] - drains[1]


def with_an_addition(family: str) -> Row:
    ratios = {}
    for chip in WITH_64K[family]:
        for name, *problem in problems():
            plain = added_drains(chip, f"{name}_plain", *problem)
            for addition in ADDITIONS:
                drains = added_drains(chip, f"{name}_{addition}", *problem)
                ratios[f"{name}, {addition}, {chip}"] = drains / plain
    worst = max(ratios, key=ratios.__getitem__)
    what = f"Added full drains with an `if` on LDS or an LDS atomic in each round, {family}"
    measured = f"x{ratios[worst]:.2f} worst of {len(ratios)} ({worst})"
    return Row(what, "the kernel without", "x1.25", measured, ratios[worst] <= 1.25)


def released_shim() -> Path:
    folder = paths.BUILD / "bench" / RELEASE
    folder.mkdir(parents=True, exist_ok=True)
    source = subprocess.run(["git", "archive", RELEASE], cwd=paths.ROOT, check=True, stdout=subprocess.PIPE).stdout
    subprocess.run(["tar", "-x"], cwd=folder, input=source, check=True)
    subprocess.run(["make", "-s", "BUILD=build", "build/librocshim.so"], cwd=folder, check=True, stdout=subprocess.PIPE)
    return Path(paths.preloadable(folder / "build"), "librocshim.so")


def against_the_release(family: str, shim: Path) -> Row:
    """The mean is arithmetic, and a kernel that drains less than it does unspilled counts as 0."""
    ratios = {}
    settings: list[dict[str, str]] = [{"ROCSIM_LDS": "256K"}, {"LD_PRELOAD": f"{shim} {paths.SIM}"}, {}]
    for chip in CHIPS[family]:
        for name in filter(spill.is_matrix, spill.spilling_cases(chip)):
            unspilled, then, now = (
                spill.count(name, chip, ROCSIM_THREADS="1", **each)["full_drains"] for each in settings
            )
            ratios[f"{name}, {chip}"] = max(now - unspilled, 0) / (then - unspilled)
    mean, worst = statistics.mean(ratios.values()), max(ratios, key=ratios.__getitem__)
    measured = f"x{mean:.2f} mean of {len(ratios)}, x{ratios[worst]:.2f} worst ({worst})"
    what = f"Added full drains of the corpus's attention and matmul, {family}"
    return Row(what, f"{RELEASE}'s", "x0.5 mean, none worse", measured, mean <= 0.5 and ratios[worst] <= 1)


def for_each_barrier_wait(chip: str) -> Row:
    """Each wave waits for one barrier object in each step of the pipeline. Its waits at `s_barrier` are not counted."""
    figures = []
    for stages in MOSAIC_STAGES:
        program = "matmul", mosaic.SIDE, mosaic.DEPTH, stages
        steps, spilled = mosaic.run_program(chip, *program)
        _, unspilled = mosaic.run_program(chip, *program, ROCSIM_LDS="256K")
        figures.append((spilled["full_drains"] - unspilled["full_drains"]) / (steps * MOSAIC_WAVES))
    measured = ", ".join(f"{figure:.2f}" for figure in figures) + f" with {', '.join(map(str, MOSAIC_STAGES))} stages"
    what = f"Added full drains for each barrier wait of a pipelined Mosaic matmul, {chip}"
    return Row(what, "unspilled", "2", measured, max(figures) <= 2)


def measure() -> Iterable[Row]:
    yield from map(with_an_addition, CHIPS)
    shim = released_shim()
    yield from (against_the_release(family, shim) for family in CHIPS)
    yield from map(for_each_barrier_wait, ("gfx1100", "gfx1201", "gfx942"))
