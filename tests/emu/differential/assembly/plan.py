"""What is drawn once for a kernel: its launch, its LDS, its registers, and the traits that its code may have."""

import random

from tests.emu.differential.assembly.code import AGPR, VGPR, register

# Each kernel has only some, since one trait can hide a fault: a returning atomic, say, makes the rewriter careful.
TRAITS = {
    "unlaunched": 0.5,  # it turns on lanes that were never launched
    "steered": 0.5,  # branches and EXEC follow loaded data
    "atomics": 0.4,
    "bouncing": 0.25,  # atomics with no global twin, and transposing loads
    "flat": 0.3,
    "m0": 0.5,
    "unaligned": 0.4,
    "out of range": 0.3,
    "overwrites": 0.3,  # loads into a register that another is still loading
    "flags": 0.35,  # waves meet without a barrier
    "locks": 0.2,
    "mailbox": 0.2,
    "calls": 0.15,
    "dealloc": 0.3,  # it ends with the message that frees its VGPRs, which names M0
}
GRANULES = 5120  # a multiple of every chip's LDS granule
FLAG_BYTES = 128
# A lane's record in the output: a cell of its own, the scalar checksum, a flag; then its LDS cells and its registers.
RECORD_SUM, RECORD_FLAG, RECORD_CELLS = 64, 68, 80


def round_up(size, unit):
    return size + -size % unit


class Plan:
    def __init__(self, seed, machine, cut):
        self.random = chance = random.Random(seed)
        self.name, self.machine, self.cut = f"assembly_{seed}", machine, cut
        self.traits = {trait for trait, share in TRAITS.items() if chance.random() < share}
        if "mailbox" in self.traits and chance.random() < 0.5:  # nothing else shows that its waves signal
            self.traits -= {"steered", "atomics", "bouncing", "flat", "m0", "flags", "locks"}
        self.tight = chance.random() < 0.5
        self._choose_sizes()
        self._choose_launch()
        self._lay_out_lds()
        self._assign_vector_registers()
        self._assign_scalar_registers()
        self.record_registers = RECORD_CELLS + len(self.rows) * len(self.halves) * self.cell
        self.record = self.record_registers + 4 * (self.vgprs + self.agprs)
        self.group_bytes = self.slots * self.record

    def _choose_sizes(self):
        chance, machine = self.random, self.machine
        self.vgprs = chance.choice((36, 64, 128, 256, 256) if self.tight else (36, 36, 36, 40, 64, 96))
        self.agprs = chance.choice((0, 16, 16, self.vgprs)) * machine.is_cdna
        every_sgpr = 102 if machine.is_cdna else 106
        self.sgprs = chance.choice((40, every_sgpr - 2, every_sgpr, every_sgpr) if self.tight else (40, 40, 96))
        # Two documented refusals would take most of such kernels, and leave nothing to compare.
        if self.vgprs + self.agprs >= 128 and machine.target == "gfx90a":
            self.sgprs = min(self.sgprs, 88)
        no_home = self.vgprs + self.agprs >= 64 and self.sgprs == every_sgpr
        if no_home and self.traits & {"m0", "dealloc"}:
            self.traits.discard("bouncing")

    def _choose_launch(self):
        chance, lanes = self.random, self.machine.lanes
        roomy = self.vgprs + self.agprs <= 40
        self.waves = chance.choice((7, 16)) if roomy and chance.random() < 0.02 else chance.choice((1, 2, 2, 2, 3, 4))
        if self.waves == 1:
            self.traits -= {"flags", "locks", "mailbox"}
        fewest = 1 if "unlaunched" in self.traits else lanes // 2
        last = chance.choice((lanes, chance.randint(fewest, lanes), chance.randint(fewest, lanes)))
        self.slots, self.threads = self.waves * lanes, (self.waves - 1) * lanes + last
        # Where some lanes never run, those of the lower half fill and report the cells of the upper half too.
        self.halves = (0,) if last == lanes or "unlaunched" in self.traits else (0, lanes // 2)
        self.groups = 12 if roomy and self.waves <= 2 and chance.random() < 0.04 else chance.choice((1, 1, 1, 1, 2))
        self.launch_bound = max(self.threads, chance.choice((1, 256, 1024 if self.vgprs + self.agprs <= 128 else 1)))

    def _lay_out_lds(self):
        """Rows with a cell for each lane, one of them across the cut, and a few words for flags."""
        chance = self.random
        self.cell = chance.choice((32, 32, 32, 48, 64)) if self.waves <= 4 else 32
        self.row_bytes = self.slots * self.cell
        across = max(0, self.cut // 16 * 16 - 16 * chance.randrange(self.row_bytes // 16))
        self.stride = round_up(self.row_bytes, 512) + 512 * chance.choice(
            (0, chance.randrange(8), chance.randrange(64))
        )
        steps = chance.choice(((0,), (0, 1), (0, 1), (-1, 0), (-1, 0, 1), (-1, 0, 1), (0, 1, 2)))
        self.rows = [across + step * self.stride for step in steps if across + step * self.stride >= 0]
        if self.rows[0] < across and chance.random() < 0.3:
            self.rows[0] = chance.choice((0, FLAG_BYTES)) * (self.rows[0] >= FLAG_BYTES)
        below = self.rows[0] >= FLAG_BYTES and chance.random() < 0.6
        self.flags = self.rows[0] - FLAG_BYTES if below else self.rows[-1] + self.row_bytes
        self.size = max(self.flags + FLAG_BYTES, self.rows[-1] + self.row_bytes)
        self.limit = round_up(self.size, GRANULES)
        if below and self.rows[-1] > across and chance.random() < 0.3:
            self.size, self.rows[-1] = self.limit, self.limit - self.row_bytes
        self.static = chance.choice((0, 0, self.size, 16 * chance.randrange(self.size // 16)))

    def _assign_vector_registers(self):
        """Whatever has no role is loaded at the start and stored at the end."""
        chance = self.random
        start = 4 * chance.choice((0, chance.randrange(self.vgprs // 4 - 3)))
        self.data = register(VGPR + start, 16)
        free = [first for first in range(0, self.vgprs, 4) if not start <= first < start + 16]
        first = chance.choice([first for first in free if first])  # v0 is an input
        self.identity = register(VGPR + first, 4)
        self.slot, self.record_offset, self.index, self.hash = self.identity.parts()
        free.remove(first)
        pointers, temporaries, others = (register(VGPR + first, 4) for first in chance.sample(free, 3))
        *self.pointers, self.passing_pointer, self.row_starts = pointers.parts()
        self.generic, self.temporaries = temporaries.part(0, 2), temporaries.parts()[2:]
        self.copy, *self.lane_counters = others.parts()
        self.accumulators = self.agprs and register(AGPR + 4 * chance.randrange(self.agprs // 4 - 3), 16)

    def _assign_scalar_registers(self):
        chance, dwords = self.random, self.machine.lanes // 32
        kept = chance.sample(range(8, self.sgprs - 3, 4), 3)  # s0 to s7 are inputs
        rest = chance.sample([first for first in range(0, self.sgprs - 3, 4) if first not in kept], 5)
        self.arguments, fixed, sums, rings, counters, *masks = (register(first, 4) for first in kept + rest)
        self.target, self.source = self.arguments.parts(2)
        self.launched, self.wave, self.zero = fixed.part(0, dwords), fixed.part(2), fixed.part(3)
        self.sum, self.patience, self.scratch, self.epoch = sums.parts()
        self.unseen_by_vector_ops = {self.sum.first, self.patience.first}
        *self.rings, self.turn, self.loaded = rings.parts()
        self.counters = counters.parts()
        *pairs, self.return_address, self.pair = (pair for quad in masks for pair in quad.parts(2))
        self.saved_masks = [pair.part(0, dwords) for pair in pairs]
        self.condition = self.pair.part(0, dwords)
        self.unloaded_quads = kept
        self.spare_scalars = [fixed.part(1)] * (dwords == 1) + [self.patience]
