"""Makes inputs for the probe, and works out on the CPU what a GPU with enough LDS would make of them."""

import random

import numpy as np

from tests.emu.spill.forms import ADDRESS, DATA2
from tests.emu.spill.probe import RECORD_BYTES, RECORDS_BYTES, THREADS

PLACEMENTS = ("low", "high", "anywhere", "across")
ACTIVE, OWN_OFFSET = 14, 15
NO_INFINITY = 0xBFFFBFFF  # keeps every float of every width finite


class Workgroup:
    """One workgroup's memory: a view into a larger array."""

    def __init__(self, configuration, form, memory):
        self.configuration, self.form = configuration, form
        self.registers = memory[:RECORDS_BYTES].view("u4").reshape(THREADS, RECORD_BYTES // 4)
        self.lds = memory[RECORDS_BYTES:]

    def bases(self):
        """Each thread's address before the instruction's offset."""
        form, lanes, given = self.form, self.configuration.lanes, self.registers[:, ADDRESS].tolist()
        if form.uses_m0:
            return [given[thread - thread % lanes] + thread % lanes * form.lane_stride for thread in range(THREADS)]
        return [address & form.mask for address in given]

    def place(self, placement, rng):
        """Chooses addresses. A lane that would write where another does becomes inactive."""
        form, (cut, resume), limit = self.form, self.configuration.spilled, len(self.lds)
        span = self.configuration.lanes * form.lane_stride + 4 if form.uses_m0 else form.size
        alignment = 4 if form.uses_m0 else 16 if form.size == 12 else form.size
        first, end = {"low": (0, max(cut, 4096)), "high": (cut, resume)}.get(placement, (0, limit))
        unaligned = placement == "across" and form.addressing in ("ds", "flat") and not form.update
        addresses = [rng.randint(first, end - span) & -(1 if unaligned else alignment) for _ in range(THREADS)]
        if placement == "low" and resume < limit:  # whole waves above the spilled range
            addresses[64:] = [rng.randint(resume, limit - span) & -alignment for _ in addresses[64:]]
        if placement == "anywhere" and form.addressing == "ds":
            overhang = form.size if form.update else rng.randrange(1, max(form.size, 2))
            addresses[3:8] = limit, limit + 4096, 1 << 31, -16, limit - overhang
        edges = {leader: edge for leader, edge in ((0, cut), (64, resume)) if 0 < edge < limit}
        for leader, edge in edges.items() if placement == "across" else ():
            for thread in (leader, *(rng.sample(range(THREADS), 8) if not form.stores else ())):
                addresses[thread] = edge - rng.randrange(span) & -(1 if unaligned else alignment)
        offset = rng.choice(form.offsets)
        bases = [address - offset for address in addresses]
        if form.addressing not in ("ds", "transpose"):
            # The hardware takes 16 bits of M0 for these; a spilled counter gets all of it.
            narrow = form.addressing == "lane" or (form.addressing == "counter" and cut > 0x10000)
            bases = [max(base, 0) & (0xFFFF if narrow else -1) for base in bases]
        self.registers[:, ADDRESS] = [base % 2**32 for base in bases]
        self.registers[:, OWN_OFFSET] = RECORD_BYTES * np.arange(THREADS)
        self._choose_lanes(rng)

    def _choose_lanes(self, rng):
        form, written = self.form, set()
        for thread, base in enumerate(self.bases()):
            touched = {(base + offset + i) % 2**32 for offset in form.offsets for i in range(4 * form.dwords)}
            collides = form.stores and touched & written and form.addressing != "counter"
            active = not collides and (thread == 0 or form.addressing == "transpose" or rng.random() < 0.85)
            self.registers[thread, ACTIVE] = active
            written |= touched if active else set()
            if "cmps" in form.name and thread % 2:
                expected = self.read(base + form.offsets[0], form.size)
                self.set(thread, self._second_data(), expected, form.dwords)

    def _second_data(self):
        return self.form.data + self.form.dwords if self.form.addressing == "flat" else DATA2

    def _in_range(self, address, size, unit):
        """How many bytes of an access count. Only gfx12 goes by units, where the others take all or nothing."""
        room = max(len(self.lds) - address, 0)
        return size if size <= room else room // unit * unit * (self.configuration.generation == 12)

    def read(self, address, size):
        address %= 2**32
        return int.from_bytes(self.lds[address : address + self._in_range(address, size, 4)].tobytes(), "little")

    def write(self, address, size, value):
        address %= 2**32
        size = self._in_range(address, size, 1)
        self.lds[address : address + size] = np.frombuffer((value % 256**size).to_bytes(size, "little"), "u1")

    def get(self, thread, first, dwords):
        return int.from_bytes(self.registers[thread, first : first + dwords].tobytes(), "little")

    def set(self, thread, first, value, dwords):
        self.registers[thread, first : first + dwords] = [value >> 32 * i & 0xFFFFFFFF for i in range(dwords)]

    def _extended(self, value):
        bits = 8 * self.form.size
        signed = any(word in self.form.name for word in ("_i8", "_i16", "sshort"))
        return value - (value >> bits - 1 << bits) * signed

    def _loaded(self, thread, value):
        name, value = self.form.name, self._extended(value)
        if "d16" not in name:
            return value
        other = 0 if self.configuration.is_cdna else self.get(thread, self.form.result, 1)
        return other & 0xFFFF | value << 16 if name.endswith("_hi") else other & 0xFFFF0000 | value & 0xFFFF

    def _run_lane(self, thread, base):
        form = self.form
        data = [self.get(thread, first, form.dwords) for first in (form.data, self._second_data())]
        for index, offset in enumerate(form.offsets):
            old = self.read(base + offset, form.size)
            if form.addressing == "direct":
                self.write(base + offset, 4 * form.dwords, self._extended(data[0] % 256**form.size))
            elif form.update:
                self.write(base + offset, form.size, form.update(old, data[index], data[1]))
            elif form.stores:
                self.write(base + offset, form.size, data[index] >> 16 * form.name.endswith("_hi"))
            if form.loads:
                self.set(thread, form.result + index * form.dwords, self._loaded(thread, old), form.dwords)

    def _run_counter(self, bases):
        form, lanes = self.form, self.configuration.lanes
        for first in range(0, THREADS, lanes):
            wave, address = self.registers[first : first + lanes], bases[first] + form.offsets[0]
            old = self.read(address, 4)
            self.write(address, 4, form.update(old, int(wave[:, ACTIVE].sum())))
            wave[wave[:, ACTIVE] == 1, form.result] = old

    def run(self):
        form, bases = self.form, self.bases()
        if form.mask != -1:
            self.registers[:, ADDRESS] = bases
        if form.addressing == "counter":
            return self._run_counter(bases)
        for thread, base in enumerate(bases):
            if self.registers[thread, ACTIVE]:
                self._run_lane(thread, base)
        if form.addressing == "transpose":  # each 16 lanes hold 4 rows of 16 halves, and each lane gets a column
            result = self.registers[:, form.result : form.result + 2]
            rows = result.copy().view("u2").reshape(-1, 4, 16)
            result[:] = rows.transpose(0, 2, 1).copy().reshape(THREADS, 4).view("u4")


def workgroups(configuration, forms, memory):
    return [Workgroup(configuration, forms[index // len(PLACEMENTS)], row) for index, row in enumerate(memory)]


def problem(configuration, forms, seed=0):
    """The probe's memory before and after, a row for each form and placement."""
    shape = len(forms) * len(PLACEMENTS), (RECORDS_BYTES + configuration.lds) // 4
    before = (np.random.default_rng(seed).integers(0, 2**32, shape, np.uint32) & NO_INFINITY).view("u1")
    rng = random.Random(seed)
    for index, workgroup in enumerate(workgroups(configuration, forms, before)):
        workgroup.place(PLACEMENTS[index % len(PLACEMENTS)], rng)
    after = before.copy()
    with np.errstate(all="ignore"):
        for workgroup in workgroups(configuration, forms, after):
            workgroup.run()
    return before, after
