"""Runs batches of random kernels unspilled and spilled, and compares the bits.

    python -m tests.emu.differential.run [--first BATCH] [--batches N] [--kernels N]
    python -m tests.emu.differential.run --first BATCH --show KERNEL

A batch's number decides its machine, its cut and its kernels. `--show` prints one of them, for a closer look.
"""

import argparse
import random
import sys
from dataclasses import dataclass, field

import numpy as np

from tests.emu.differential.generator import INPUT_WORDS, OUTPUT_WORDS, Generator, Machine
from tests.support import compiler, hip, rig

# Neighbours share a target, and so the process that runs them unspilled.
MACHINES = (
    *(Machine("gfx1100", 32), Machine("gfx1100", 64, cu_mode=True), Machine("gfx942", 64), Machine("gfx942", 64)),
    *(Machine("gfx1201", 32), Machine("gfx1201", 64, cu_mode=True), Machine("gfx90a", 64), Machine("gfx950", 64)),
    *(Machine("gfx1030", 32, cu_mode=True), Machine("gfx1030", 64)),
    *(Machine("gfx1151", 32, cu_mode=True), Machine("gfx1151", 64), Machine("gfx1200", 32, cu_mode=True)),
    *(Machine("gfx1200", 64), Machine("gfx1036", 32), Machine("gfx1036", 64, cu_mode=True), Machine("gfx1102", 32)),
)
SEEDS_PER_BATCH = 1000


def launch_all(image, launches):
    """Each kernel's output, or the name of the error that its launch gave."""
    module, results = hip.Module(image), []
    source = hip.Buffer(np.random.default_rng(0).integers(0, 2**32, INPUT_WORDS, np.uint32))
    sizes = [groups * threads * OUTPUT_WORDS for _, groups, threads, _ in launches]
    starts = np.cumsum([0, *sizes])
    output = hip.Buffer(np.zeros(starts[-1], np.uint32))
    for (name, groups, threads, lds), start in zip(launches, starts, strict=False):
        try:
            hip.launch(
                module.function(name),
                groups,
                threads,
                [np.uint64(output.pointer.value + 4 * int(start)), source, 0],
                lds,
            )
            results.append(None)
        except hip.HipError as error:
            results.append(str(error))
    hip.synchronize()
    words = np.split(output.read(), starts[1:-1])
    source.free(), output.free(), module.unload()
    return [error or part for error, part in zip(results, words, strict=True)]


@dataclass
class Tally:
    same: int = 0
    refused: list = field(default_factory=list)
    wrong: list = field(default_factory=list)


class Batch:
    def __init__(self, number, size):
        chance = random.Random(f"batch {number}")
        self.number, self.machine = number, MACHINES[number % len(MACHINES)]
        chip = (160 if self.machine.target == "gfx950" else 64) << 10
        self.cut = chance.choice((0, chip, chip, 16 * chance.randrange(512), 4 * chance.randrange(chip // 4), 4096))
        self.pointer_calls = chance.random() < 0.5
        self.optimisation = chance.choice(("-O1", "-O1", "-O2"))
        seeds = range(number * SEEDS_PER_BATCH, number * SEEDS_PER_BATCH + size)
        self.kernels = [Generator(seed, self.machine, self.cut, self.pointer_calls).kernel() for seed in seeds]

    def __str__(self):
        return f"batch {self.number} ({self.machine}, cut {self.cut})"

    def compile(self, kernels):
        source = "\n".join(('#include "tests/emu/differential/prelude.h"', *(kernel.source for kernel in kernels)))
        flags = (*self.machine.flags, *compiler.LARGE_STATIC_LDS, "-w", *["-DPOINTER_CALLS"] * self.pointer_calls)
        return compiler.kernel(source, self.machine.target, self.optimisation, *flags)

    def gpu(self, **settings):
        rocm = 6 if self.machine.target != "gfx950" else 7
        return rig.Gpu(self.machine.target, rocm, ROCSHIM_LDS="256K", ROCSHIM_GPUS="off", **settings)

    def run(self, tally):
        image = self.compile(self.kernels)
        launches = [(kernel.name, kernel.groups, kernel.threads, kernel.dynamic_lds) for kernel in self.kernels]
        plain = self.gpu(ROCSIM_LDS="256K").call(launch_all, image, launches)
        spilled = self.gpu(ROCSHIM_LDS_RESIDENT=self.cut, ROCSIM_SEED=self.number).call_fresh(
            launch_all, image, launches
        )
        assert "spilling" not in plain.log, plain.log
        for kernel, expected, got in zip(self.kernels, plain.value, spilled.value, strict=True):
            assert not isinstance(expected, str) and expected[::OUTPUT_WORDS].any(), f"{kernel.name} did not run"
            if isinstance(got, str):
                reason = next(
                    (line for line in spilled.log.splitlines() if f"refused kernel {kernel.name}" in line), got
                )
                tally.refused.append(f"{self}: {reason}")
            elif np.array_equal(got, expected) and f"kernel {kernel.name} needs" in spilled.log:
                tally.same += 1
            else:
                tally.wrong.append(f"{self}: {kernel.name} differs in {np.count_nonzero(got != expected)} words")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--first", type=int, default=0)
    parser.add_argument("--batches", type=int, default=len(MACHINES))
    parser.add_argument("--kernels", type=int, default=200, help=f"in each batch, at most {SEEDS_PER_BATCH}")
    parser.add_argument("--show", metavar="KERNEL")
    options = parser.parse_args()
    if options.show:
        batch = Batch(options.first, SEEDS_PER_BATCH)
        kernel = next(kernel for kernel in batch.kernels if kernel.name == options.show)
        print(f"// {batch}: {kernel.groups} groups of {kernel.threads}, {batch.compile([kernel])}\n{kernel.source}")
        return 0
    tally = Tally()
    for number in range(options.first, options.first + options.batches):
        batch = Batch(number, min(options.kernels, SEEDS_PER_BATCH))
        try:
            batch.run(tally)
        except (rig.WorkerDied, hip.HipError) as error:
            log = getattr(error, "log", str(error))
            tally.wrong.append(f"{batch}: " + "\n".join(line for line in log.splitlines() if "spilling" not in line))
        print(
            f"{batch}: so far {tally.same} the same, {len(tally.refused)} refused, {len(tally.wrong)} wrong", flush=True
        )
    print("\n".join(tally.refused + tally.wrong))
    return int(bool(tally.wrong) or len(tally.refused) > tally.same / 100)


if __name__ == "__main__":
    sys.exit(main())
