"""Random straight code whose loads are issued early, renamed and given their addresses anew, against the CPU."""

import dataclasses
import random

import numpy as np
import pytest

from tests.emu.spill import probe

PROGRAMS, STEPS, REGISTERS = 24, 90, 14
TILE = 4096  # bytes that nothing writes. Each thread has 64 of its own, which it does write, in the 8K that follow.
LOADS = {1: "ds_read_b32", 2: "ds_read_b64", 4: "ds_read_b128"}


class Program:
    """Writes the code and runs it for all threads. An address has its tile's start in `bases`."""

    def __init__(self, configuration, seed, memory):
        self.random, self.lines, self.loading, self.bases = random.Random(seed), [], [], {}
        self.v = memory[: probe.RECORDS_BYTES // 4].reshape(probe.THREADS, -1).T
        self.lds = memory[probe.RECORDS_BYTES // 4 :]
        self.generation, self.has_duals = configuration.generation, configuration.generation > 10
        self.has_duals &= configuration.lanes == 32
        self.add = "v_add_u32" if configuration.is_cdna else "v_add_nc_u32"
        start, end = configuration.spilled
        self.own = start + 2 * TILE
        self.tiles = [start] * 4 + [end - 2 * TILE]
        self.tiles += [0] * (start >= 2 * TILE) + [end] * (end + 2 * TILE <= configuration.lds)
        self.v[14], self.v[15] = 0, probe.RECORD_BYTES * np.arange(probe.THREADS)
        for _ in range(STEPS):
            self.random.choice(self.steps())()

    def steps(self):
        return [self.address, self.shift, self.shift, self.load, self.load, self.use, self.use, self.store]

    def emit(self, text, reads=(), writes=()):
        """First waits, as a compiler would, for the latest access that loads a register of the instruction."""
        needed = [index for index, loaded in enumerate(self.loading) if loaded & {*reads, *writes}]
        if needed:
            self.loading = self.loading[needed[-1] + 1 :][-14:]
            count = len(self.loading)
            self.lines.append(f"s_wait_dscnt {count}" if self.generation == 12 else f"s_waitcnt lgkmcnt({count})")
        self.lines.append(text)
        for register in writes:
            self.bases.pop(register, None)

    def register(self):
        return self.random.randrange(self.random.choice((2, REGISTERS)))

    def address(self):
        to, source, base = self.register(), self.random.choice((15, self.register())), self.random.choice(self.tiles)
        self.emit(f"v_and_b32 v{to}, {TILE - 16}, v{source}", [source], [to])
        self.emit(f"{self.add} v{to}, {base}, v{to}")
        self.v[to], self.bases[to] = (self.v[source] & TILE - 16) + base, base

    def shift(self):
        if not self.bases:
            return
        to, (source, base) = self.register(), self.random.choice(list(self.bases.items()))
        bits, other = 16 << self.random.randrange(3), to ^ 1
        if self.has_duals and bits == 16:
            text = f"v_dual_mov_b32 v{other}, 7 :: v_dual_and_b32 v{to}, -32, v{source}"
            self.emit(text, [source], [to, other])
            self.v[to], self.v[other] = self.v[source] & ~np.uint32(31), 7
        else:
            self.emit(f"v_xor_b32 v{to}, {bits}, v{source}", [source], [to])
            self.v[to] = self.v[source] ^ bits
        self.bases[to] = base

    def load(self):
        if not self.bases:
            return
        address, dwords = self.random.choice(list(self.bases)), self.random.choice((1, 1, 2, 4))
        first = min(self.register(), REGISTERS - dwords) & -min(dwords, 2)
        loaded, offset = range(first, first + dwords), 16 * self.random.randrange(64)
        text, places = f"{LOADS[dwords]} v[{first}:{loaded[-1]}], v{address} offset:{offset}", np.arange(dwords)
        if dwords == 2 and self.random.random() < 0.5:
            text = f"ds_read2_b32 v[{first}:{first + 1}], v{address} offset0:{offset // 4} offset1:1"
            places[1] = 1 - offset // 4
        self.emit(text, [address], loaded)
        self.v[loaded] = self.lds[(self.v[address] + offset) // 4 + places[:, None]]
        self.loading.append(set(loaded))

    def use(self):
        to, one, other = (self.register() for _ in range(3))
        one = min(self.loading[-1], default=one) if self.loading else one
        self.emit(f"v_add3_u32 v{to}, v{one}, v{other}, v13", [one, other, 13], [to])
        self.v[to] = self.v[one] + self.v[other] + self.v[13]

    def store(self):
        """Or a load of what such a store may have written."""
        address, data = self.random.sample(range(REGISTERS), 2)
        offset = 4 * self.random.randrange(2)
        place = (self.v[15] + self.own + offset) // 4
        self.emit(f"{self.add} v{address}, {self.own}, v15", [], [address])
        self.v[address] = self.v[15] + self.own
        if self.random.random() < 0.5:
            self.emit(f"ds_write_b32 v{address}, v{data} offset:{offset}", [data])
            self.lds[place] = self.v[data]
            self.loading.append(set())
        else:
            self.emit(f"ds_read_b32 v{data}, v{address} offset:{offset}", [], [data])
            self.v[data] = self.lds[place]
            self.loading.append({data})


class BusyProgram(Program):
    """Also counts loads from global memory, computes addresses from those and from a scalar, and passes barriers."""

    def __init__(self, configuration, seed, memory):
        self.records, self.fetching = memory[: probe.RECORDS_BYTES // 4].reshape(probe.THREADS, -1).T.copy(), []
        super().__init__(configuration, seed, memory)

    def steps(self):
        return [*super().steps() * 2, self.fetch, self.fetch, self.scale, self.scale, self.scale, self.barrier]

    def emit(self, text, reads=(), writes=()):
        needed = [index for index, fetched in enumerate(self.fetching) if fetched in {*reads, *writes}]
        if needed:
            self.fetching = self.fetching[needed[-1] + 1 :]
            count = len(self.fetching)
            self.lines.append(f"s_wait_loadcnt {count}" if self.generation == 12 else f"s_waitcnt vmcnt({count})")
        super().emit(text, reads, writes)

    def fetch(self):
        to, dword = self.register(), self.random.randrange(REGISTERS)
        self.emit(f"global_load_dword v{to}, v15, s[4:5] offset:{4 * dword}", [], [to])
        self.v[to] = self.records[dword]
        self.fetching.append(to)

    def scale(self):
        """s7 is the probe's, so it changes again before the load."""
        to, source, base = self.register(), self.register(), self.random.choice(self.tiles)
        self.emit(f"v_and_b32 v{to}, {TILE // 16 - 1}, v{source}", [source], [to])
        self.lines += [f"s_mov_b32 s7, {base}", f"v_lshl_add_u32 v{to}, v{to}, 4, s7", "s_mov_b32 s7, s6"]
        self.v[to], self.bases[to] = (self.v[source] & TILE // 16 - 1) * 16 + base, base

    def barrier(self):
        self.lines.append("s_barrier_signal -1\ns_barrier_wait -1" if self.generation == 12 else "s_barrier")


def check(configuration, pressure, seed=0, writer=Program):
    shape = PROGRAMS, (probe.RECORDS_BYTES + configuration.lds) // 4
    before = np.random.default_rng(seed).integers(0, 1 << 32, shape, np.uint32)
    after = before.copy()
    programs = [writer(configuration, seed * PROGRAMS + index, memory) for index, memory in enumerate(after)]
    before[:, 14 : probe.RECORDS_BYTES // 4 : 16] = 0
    before[:, 15 : probe.RECORDS_BYTES // 4 : 16] = programs[0].v[15]
    probe.check_programs(configuration, programs, pressure, before, after)


@pytest.mark.parametrize("pressure", (probe.ROOMY, *probe.PRESSURES[1:]), ids=str)
def test_results_are_the_same_whatever_registers_are_free(configuration, pressure):
    if configuration.target == "gfx90a" and pressure.vgprs and pressure.sgprs:
        pytest.skip("such a kernel is refused: its scratch needs an address register")
    check(configuration, pressure)


def test_an_address_may_also_reach_what_has_moved(configuration):
    check(dataclasses.replace(configuration, resident=None, start=16 << 10), probe.ROOMY, seed=1)


@pytest.mark.parametrize("pressure", (probe.ROOMY, probe.PRESSURES[2]), ids=str)
def test_they_share_the_counter_with_the_programs_own_loads(configuration, pressure):
    check(configuration, pressure, seed=2, writer=BusyProgram)
