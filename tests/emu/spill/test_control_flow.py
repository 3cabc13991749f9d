"""Random divergent code whose addresses are set under one EXEC and used under another, against the CPU.

v0 to v3 always hold addresses, v4 to v11 data, and v12 and v13 count the turns of loops.
"""

import dataclasses
import random
from types import SimpleNamespace

import numpy as np

from tests.emu.spill import probe

PROGRAMS, TILE, MOST_LOOPS = 24, 2048, 2
MASKS, ENTRY_MASK = (0, 8, 10, 12), 14  # their first SGPRs; the former by depth
PRESSURE = probe.Pressure("entry mask", entry_mask=True)
DIVISIONS = {3: (0xAAAAAAAB, 1), 5: (0xCCCCCCCD, 2), 6: (0xAAAAAAAB, 2)}  # the reciprocal, and the shift after it


def run(code, wave):
    for action in code:
        action(wave)


def assign(register, value):
    return lambda wave: np.copyto(wave.v[register], value(wave), "unsafe", wave.exec)


class Program:
    """Each step writes its lines, and returns what they do to a wave."""

    def __init__(self, configuration, seed, index):
        self.configuration, self.random, self.index = configuration, random.Random(seed * PROGRAMS + index), index
        self.lines, self.depth, self.loops = [], 0, 0
        wide = configuration.lanes == 64
        self.b, self.exec, self.vcc = ("b64", "exec", "vcc") if wide else ("b32", "exec_lo", "vcc_lo")
        self.add = "v_add_u32" if configuration.is_cdna else "v_add_nc_u32"
        start, end = configuration.spilled
        self.tiles = [tile for tile in (0, start - TILE, start, end - 2 * TILE, end) if tile >= 0]
        self.tiles = [tile for tile in self.tiles if tile + 2 * TILE <= configuration.lds]
        self.code = [self.tile(to) for to in range(4)]
        for _ in range(2):
            address = self.random.randrange(4)
            self.code += [self.tile(address), *self.steps(), self.loop(), self.tile(address)]
            self.lines.append(f"s_mov_{self.b} {self.exec}, {self.mask(ENTRY_MASK)}")
            self.code += [lambda wave: wave.exec.fill(True), self.loads(address)]

    def steps(self):
        kinds = [self.tile, self.tile, self.ring, self.by_wave, self.loads, self.loads]
        if self.depth < len(MASKS):
            kinds += ([self.branch] * 2 + [self.loop] * 2 * (self.loops < MOST_LOOPS)) * (2 if self.depth < 2 else 1)
        return [self.random.choice(kinds)() for _ in range(self.random.randint(1, 3))]

    def data(self):
        return self.random.randrange(4, 12)

    def tile(self, to=None):
        to, source = self.random.randrange(4) if to is None else to, self.data()
        base = self.random.choice(self.tiles)
        self.lines += [f"v_and_b32 v{to}, {TILE - 16}, v{source}", f"{self.add} v{to}, {base}, v{to}"]
        return assign(to, lambda wave: (wave.v[source] & TILE - 16) + base)

    def around_an_edge(self, length):
        first = self.random.choice(self.configuration.spilled) - TILE * self.random.randrange(length // TILE + 1)
        return max(0, min(first, self.configuration.lds - length - TILE))

    def ring(self):
        """The dividend takes all 32 bits."""
        divisor, factor = self.random.choice(list(DIVISIONS)), self.random.getrandbits(32)
        to, base, (reciprocal, bits) = self.random.randrange(4), self.around_an_edge(divisor * TILE), DIVISIONS[divisor]
        self.lines += [f"s_mul_i32 s2, s6, {factor}", f"s_mul_hi_u32 s3, s2, {reciprocal}"]
        self.lines += [f"s_lshr_b32 s3, s3, {bits}", f"s_mul_i32 s3, s3, {divisor}", "s_sub_i32 s3, s2, s3"]
        self.lines += [f"s_mul_i32 s3, s3, {TILE}", f"s_add_i32 s3, s3, {base}"]
        self.lines += [f"v_and_b32 v{to}, {TILE - 64}, v15", f"{self.add} v{to}, s3, v{to}"]
        place = base + self.index * factor % (1 << 32) % divisor * TILE
        return assign(to, lambda wave: (wave.v[15] & TILE - 64) + place)

    def by_wave(self):
        to, base = self.random.randrange(4), self.around_an_edge(probe.RECORDS_BYTES)
        self.lines.append(f"{self.add} v{to}, {base}, v15")
        return assign(to, lambda wave: wave.v[15] + base)

    def loads(self, address=None):
        """Each is awaited and summed before the next, which is what gets issued early."""
        address = self.random.randrange(4) if address is None else address
        (to, total), code = self.random.sample(range(4, 12), 2), []
        for _ in range(self.random.randint(1, 3)):
            code += [*self.load(to, address), self.sum(total, to)]
        return lambda wave: run(code, wave)

    def load(self, to, address):
        offset, bits = 4 * self.random.randrange(TILE // 8), self.random.choice((0, 0, 16, 32))
        self.lines += [f"v_xor_b32 v{to}, {bits}, v{address}"] * bool(bits)
        self.lines.append(f"ds_read_b32 v{to}, v{to if bits else address} offset:{offset}")
        self.lines.append("s_wait_dscnt 0" if self.configuration.generation == 12 else "s_waitcnt lgkmcnt(0)")
        yield assign(to, lambda wave: wave.lds[((wave.v[address] ^ bits) + offset) // 4])

    def sum(self, total, loaded):
        """A run that takes in its loads' readers may end while CDNA's index mode is on."""
        if self.configuration.is_cdna and self.random.random() < 0.2:
            self.lines += ["s_set_gpr_idx_on 1, gpr_idx(DST)", f"v_mov_b32 v{total - 1}, v{loaded}"]
            self.lines.append("s_set_gpr_idx_off")
            return assign(total, lambda wave: wave.v[loaded])
        self.lines.append(f"{self.add} v{total}, v{loaded}, v{total}")
        return assign(total, lambda wave: wave.v[total] + wave.v[loaded])

    def mask(self, first):
        return f"s{first}" if self.b == "b32" else f"s[{first}:{first + 1}]"

    def label(self):
        return f"flow_{self.index}_{len(self.lines)}"

    def within(self):
        self.depth += 1
        code = self.steps()
        self.depth -= 1
        return code

    def end(self):
        """Now and then lanes stay off, or those of an outer construct come back too soon."""
        depth = self.random.choice([self.depth] * 6 + [None, self.random.randint(0, self.depth)])
        if depth is None:
            return lambda wave: None
        self.lines.append(f"s_or_{self.b} {self.exec}, {self.exec}, {self.mask(MASKS[depth])}")
        return lambda wave: np.logical_or(wave.exec, wave.masks[depth], wave.exec)

    def arm(self):
        label = self.label()
        self.lines.append(f"s_cbranch_execz {label}")
        code = self.within()
        self.lines.append(f"{label}:")
        return lambda wave: run(code * int(wave.exec.any()), wave)

    def branch(self):
        depth, mask, source, has_else = (
            self.depth,
            self.mask(MASKS[self.depth]),
            self.data(),
            self.random.random() < 0.4,
        )
        self.lines += [f"v_cmp_gt_i32 {self.vcc}, 0, v{source}", f"s_and_saveexec_{self.b} {mask}, {self.vcc}"]
        self.lines += [f"s_xor_{self.b} {mask}, {self.exec}, {mask}"] * has_else

        def enter(wave):
            taken = wave.exec & (wave.v[source] >= 1 << 31)
            wave.masks[depth], wave.exec = wave.exec ^ (taken & has_else), taken

        def swap(wave):
            wave.masks[depth], wave.exec = wave.exec, wave.masks[depth] & ~wave.exec

        code = [enter, self.arm()]
        if has_else:
            self.lines.append(f"s_andn2_saveexec_{self.b} {mask}, {mask}")
            code += [swap, self.arm()]
        code.append(self.end())
        return lambda wave: run(code, wave)

    def loop(self):
        depth, mask, source, counter = self.depth, self.mask(MASKS[self.depth]), self.data(), 12 + self.loops
        label = self.label()
        self.lines += [f"v_mov_b32 v{counter}, v{source}", f"s_mov_{self.b} {mask}, 0", f"{label}:"]
        self.loops += 1
        body = [*self.within(), assign(counter, lambda wave: wave.v[counter] + 1 & 3)]
        self.loops -= 1
        self.lines += [f"{self.add} v{counter}, 1, v{counter}", f"v_and_b32 v{counter}, 3, v{counter}"]
        self.lines += [f"v_cmp_eq_u32 {self.vcc}, 0, v{counter}", f"s_or_{self.b} {mask}, {self.vcc}, {mask}"]
        self.lines += [f"s_andn2_{self.b} {self.exec}, {self.exec}, {mask}", f"s_cbranch_execnz {label}"]

        def turns(wave):
            wave.masks[depth] = np.zeros_like(wave.exec)
            while True:
                run(body, wave)
                wave.masks[depth] |= wave.exec & (wave.v[counter] == 0)
                wave.exec &= ~wave.masks[depth]
                if not wave.exec.any():
                    return

        code = [assign(counter, lambda wave: wave.v[source]), turns, self.end()]
        return lambda wave: run(code, wave)


def check(configuration, seed):
    records, lanes = probe.RECORDS_BYTES // 4, configuration.lanes
    before = np.random.default_rng(seed).integers(0, 1 << 32, (PROGRAMS, records + configuration.lds // 4), np.uint32)
    before[:, 14:records:16], before[:, 15:records:16] = 0, probe.RECORD_BYTES * np.arange(probe.THREADS)
    after = before.copy()
    programs = [Program(configuration, seed, index) for index in range(PROGRAMS)]
    for program, memory in zip(programs, after, strict=True):
        for threads in np.split(memory[:records].reshape(-1, 16), range(lanes, probe.THREADS, lanes)):
            active = np.ones(len(threads), bool)
            run(program.code, SimpleNamespace(v=threads.T, lds=memory[records:], exec=active, masks={}))
    probe.check_programs(configuration, programs, PRESSURE, before, after)


def test_each_lane_reads_the_side_that_its_own_path_chose(configuration):
    check(configuration, seed=0)


def test_that_may_be_the_part_that_has_moved(configuration):
    check(dataclasses.replace(configuration, resident=None, start=16 << 10), seed=1)


def test_the_last_wave_may_be_partial(configuration, monkeypatch):
    monkeypatch.setattr(probe, "THREADS", 100)
    monkeypatch.setattr(probe, "RECORDS_BYTES", 100 * probe.RECORD_BYTES)
    check(configuration, seed=2)
