"""Batches of random kernels from either generator. A batch's number decides its machine, its cut and its kernels."""

import functools
import random
import re
from dataclasses import dataclass, field

import numpy as np

from tests.emu.differential.assembly import kernel as assembly
from tests.emu.differential.assembly.model import Model
from tests.emu.differential.generator import OUTPUT_WORDS, Generator, Machine
from tests.emu.differential.launch import launch_all, source_words
from tests.emu.spill.configurations import Configuration
from tests.support import compiler, hip, rig

SEEDS_PER_BATCH = 1000


@dataclass
class Tally:
    same: int = 0
    refused: list = field(default_factory=list)
    wrong: list = field(default_factory=list)
    below_top: int = 0  # of those that are the same, how many spilled another range than the top


class Batch:
    """A kernel is named PREFIX_SEED, and a seed divided by SEEDS_PER_BATCH is its batch's number."""

    def __init__(self, number, indices):
        self.number, self.machine = number, self.MACHINES[number % len(self.MACHINES)]
        self.chip = (160 if self.machine.target == "gfx950" else 64) << 10
        self.settings = {"ROCSHIM_LDS_SPILL_FROM": "top"}  # of the spilled run
        chance = random.Random(f"batch {number}")
        self.draw(chance)
        # The data lies around the cut, so just below that both edges of the range go through it.
        lower = [max(self.cut - 16 * chance.randint(1, reach), 0) for reach in (64, 512, self.cut // 12 + 1)]
        self.other_starts = lower * (self.cut >= 16) + ["auto"] * (self.cut == self.chip)
        self.kernels = [self.kernel(number * SEEDS_PER_BATCH + index) for index in indices]

    def __str__(self):
        return f"{self.PREFIX} batch {self.number} ({self.machine}, cut {self.cut})"

    def gpu(self, **settings):
        rocm = 6 if self.machine.target != "gfx950" else 7
        return rig.Gpu(self.machine.target, rocm, ROCSHIM_GPUS="off", **self.COMMON_SETTINGS | settings)

    @functools.cached_property
    def _job(self):
        launches = [(each.name, each.groups, each.threads, each.dynamic_lds, each.words) for each in self.kernels]
        return launch_all, self.build(), launches

    @functools.cached_property
    def _unspilled(self):
        """For each kernel its output, and why that is no yardstick, if so."""
        plain = self.gpu(ROCSIM_LDS=self.COMMON_SETTINGS["ROCSHIM_LDS"]).call(*self._job)
        assert "spilling" not in plain.log, plain.log
        return [
            (output, f"gave {output}" if isinstance(output, str) else self.flaw(kernel, output))
            for kernel, output in zip(self.kernels, plain.value, strict=True)
        ]

    def _compare(self, tally, settings):
        unspilled = self._unspilled
        spilled = self.gpu(**{"ROCSIM_SEED": self.number} | self.settings | settings).call_fresh(*self._job)
        for kernel, (expected, flaw), got in zip(self.kernels, unspilled, spilled.value, strict=True):
            if flaw:
                tally.wrong.append(f"{self}: unspilled, {kernel.name} {flaw}")
            elif isinstance(got, str):
                lines = (line for line in spilled.log.splitlines() if f"refused kernel {kernel.name}" in line)
                tally.refused.append(f"{self}: {next(lines, f'{kernel.name} gave {got}')}")
            elif f"kernel {kernel.name} needs" not in spilled.log:
                tally.wrong.append(f"{self}: {kernel.name} was not spilled")
            elif not np.array_equal(got, expected):
                tally.wrong.append(f"{self}: {kernel.name} {self.difference(kernel, got, expected)}")
            else:
                tally.same += 1
                line = re.search(rf"kernel {kernel.name} needs (\d+) .* to (\d+) spill", spilled.log)
                tally.below_top += int(line[2]) < int(line[1])

    def run(self, tally, **settings):
        """`settings` are for the spilled run. A GPU fault ends the batch, and counts as one wrong kernel."""
        try:
            self._compare(tally, settings)
        except (rig.WorkerDied, hip.HipError) as error:
            lines = f"{error}\n{getattr(error, 'log', '')}".splitlines()
            cause = [line for line in lines if line and "spilling" not in line and "refused kernel" not in line]
            tally.wrong.append(f"{self}: " + "\n".join(cause))
        return tally

    def run_other_ranges(self, tally):
        for start in dict.fromkeys(self.other_starts):
            known = len(tally.wrong)
            self.run(tally, ROCSHIM_LDS_SPILL_FROM=start)
            tally.wrong[known:] = [f"spilled from {start}, {text}" for text in tally.wrong[known:]]
        return tally

    def difference(self, kernel, got, expected):
        return f"differs in {np.count_nonzero(got != expected)} words"


class CompiledBatch(Batch):
    PREFIX, COMMON_SETTINGS = "random", {"ROCSHIM_LDS": "256K"}
    # Neighbours share a target, and so the process that runs them unspilled.
    MACHINES = (
        *(Machine("gfx1100", 32), Machine("gfx1100", 64, cu_mode=True), Machine("gfx942", 64), Machine("gfx942", 64)),
        *(Machine("gfx1201", 32), Machine("gfx1201", 64, cu_mode=True), Machine("gfx90a", 64), Machine("gfx950", 64)),
        *(Machine("gfx1030", 32, cu_mode=True), Machine("gfx1030", 64)),
        *(Machine("gfx1151", 32, cu_mode=True), Machine("gfx1151", 64), Machine("gfx1200", 32, cu_mode=True)),
        *(Machine("gfx1200", 64), Machine("gfx1036", 32), Machine("gfx1036", 64, cu_mode=True), Machine("gfx1102", 32)),
    )

    def draw(self, chance):
        chip = self.chip
        self.cut = chance.choice((0, chip, chip, 16 * chance.randrange(512), 4 * chance.randrange(chip // 4), 4096))
        self.settings["ROCSHIM_LDS_RESIDENT"] = self.cut
        self.pointer_calls = chance.random() < 0.5
        self.optimisation = chance.choice(("-O1", "-O1", "-O2"))

    def kernel(self, seed):
        return Generator(seed, self.machine, self.cut, self.pointer_calls).kernel()

    def build(self):
        source = "\n".join(('#include "tests/emu/differential/prelude.h"', *(each.source for each in self.kernels)))
        flags = (*self.machine.flags, *compiler.LARGE_STATIC_LDS, "-w", *["-DPOINTER_CALLS"] * self.pointer_calls)
        return compiler.kernel(source, self.machine.target, self.optimisation, *flags)

    def flaw(self, kernel, output):
        return None if output[::OUTPUT_WORDS].any() else "did not run"


class AssemblyBatch(Batch):
    PREFIX, COMMON_SETTINGS = "assembly", {"ROCSHIM_LDS": "1M", "ROCSIM_XNACK_RULES": 1, "ROCSIM_THREADS": 1}
    MODELLED = 30  # kernels of each batch: the model costs half as much as all the other steps
    MACHINES = (
        *(
            Configuration(target, lanes, cu_mode)
            for target in ("gfx1030", "gfx1100", "gfx1201")
            for lanes in (32, 64)
            for cu_mode in (False, True)
        ),
        *(Configuration("gfx1151", 32, cu_mode=True), Configuration("gfx1151", 64)),
        *(Configuration(target, 64) for target in ("gfx90a", "gfx942", "gfx950") for _ in range(2)),
    )

    def draw(self, chance):
        """The kinds of cut take turns, so that each machine has had them all after five rounds."""
        kind = ("chip", "small", "large", "any", "none")[(self.number + self.number // len(self.MACHINES)) % 5]
        if kind == "large":
            self.cut = self.settings["ROCSIM_LDS"] = chance.choice((128, 256, 512, 512, 768)) << 10
        elif kind == "chip":
            self.cut = self.chip
        else:
            self.cut = 16 * chance.randrange({"small": 512, "any": self.chip // 16, "none": 1}[kind])
            self.settings["ROCSHIM_LDS_RESIDENT"] = self.cut

    def kernel(self, seed):
        return assembly.Kernel(seed, self.machine, self.cut)

    def build(self):
        source = assembly.source_of(self.kernels, self.machine.target)
        return compiler.assemble(source, self.machine.target, "-mcode-object-version=5", *self.machine.flags)

    def flaw(self, kernel, output):
        if kernel not in self.kernels[: self.MODELLED]:
            return None if np.count_nonzero(output) > len(output) / 8 else "reports next to nothing"
        model = Model(kernel, source_words())
        if not np.array_equal(output, model.output):
            return f"is not as on the CPU: it {self.difference(kernel, output, model.output)}"
        return None if model.spilled_loads else "reads nothing above the cut"

    def difference(self, kernel, got, expected):
        first = kernel.describe_word(int((got != expected).argmax()))
        return f"{super().difference(kernel, got, expected)}, first in {first}"


GENERATORS = {"compiled": CompiledBatch, "assembly": AssemblyBatch}
