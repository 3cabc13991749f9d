"""Accesses to LDS in every form, and the pointers that they go through.

A pointer register holds, in each lane, the address of one cell in any row. No two lanes share a cell unless the phase
lets them. That stays true under any EXEC and along any path, so any access may come anywhere.
"""

import functools
from dataclasses import dataclass, replace

from tests.emu.differential.assembly.code import DELIVERED, M0, STORED, Register, cells_of
from tests.emu.spill import forms
from tests.emu.spill.model import NO_INFINITY

MOST_OFFSET = 0xFFFF
JITTER = 16  # a pointer that is not aligned to this lies up to so far into its cell
SUFFIXES = {4: "dword", 8: "dwordx2", 16: "dwordx4"}


@dataclass
class Access:
    form: forms.Form
    address: Register = None
    offsets: tuple = (0,)
    result: Register = None
    data: Register = None
    data2: Register = None
    base: Register = None  # of a global address


@dataclass
class Pointer:
    register: Register
    bias: int  # what each access must add
    key: int  # lanes trade cells by it
    grain: int  # its alignment
    wild: bool  # some lanes may be out of range


def is_float(form):
    return bool(form.update) and "f" in form.name.rpartition("_")[2]


@functools.cache
def catalogue(machine):
    """The spill's table of forms, by the name of each group, with each instruction once."""
    return {
        group.__name__: list({(form.name, form.loads): form for form in group(machine)}.values())
        for group in forms.GROUPS
    }


@functools.cache
def named(machine, name):
    return next(form for group in catalogue(machine).values() for form in group if form.name == name)


@functools.cache
def global_form(size, loads):
    return forms.Form(
        f"global_{'load' if loads else 'store'}_{SUFFIXES[size]}", size, loads, not loads, None, (0,), "global"
    )


class Accesses:
    def __init__(self, plan, code):
        self.plan, self.code, self.random, self.machine = plan, code, plan.random, plan.machine
        self.forms = catalogue(plan.machine)
        self.pointers = []
        self.allows = None  # the phase's test of a form

    # Instructions.

    def ds(self, form, address, offsets=(0,), result=None, data=None, data2=None):
        form = named(self.machine, form) if isinstance(form, str) else form
        stored = [data2, data] if "cmpst_" in form.name else [data, data2]
        if len(offsets) == 2:
            unit = form.size * (64 if "st64" in form.name else 1)
            modifiers = f"offset0:{offsets[0] // unit} offset1:{offsets[1] // unit}"
        else:
            modifiers = f"offset:{offsets[0]}"
        text = f"{form.name} {', '.join(filter(None, (result, address, *stored)))} {modifiers}"
        step = ("access", Access(form, address, offsets, result, data, data2))
        self.code.memory(text, "lds", step, [address, data, data2], result, [STORED] * form.stores, [DELIVERED])

    def load_global(self, result, base, offset, address=None, bits=""):
        access = Access(global_form(4 * result.size, True), address or self.plan.record_offset, (offset,), result)
        text = f"{access.form.name} {result}, {access.address}, {base} offset:{offset} {bits}"
        self.code.memory(text, "load", ("access", replace(access, base=base)), [access.address, base], result)

    def store_global(self, data, offset, address=None, bits=""):
        address, base = address or self.plan.record_offset, self.plan.target
        access = Access(global_form(4 * data.size, False), address, (offset,), data=data, base=base)
        text = f"{access.form.name} {address}, {data}, {base} offset:{offset} {bits}"
        self.code.memory(text, "store", ("access", access), [address, data, base])

    # Pointers.

    def varying(self):
        """A register with bits that differ from lane to lane."""
        return self.random.choice((self.plan.hash, self.plan.slot))

    def new_pointer(self, register, alignment=1, bias=None, tame=False):
        chance, traits = self.random, self.plan.traits
        if bias is None:
            near = min(chance.choice(self.plan.rows), MOST_OFFSET - 127)
            bias = chance.choice((0, 0, 16 * chance.randrange(56), 16 * chance.randrange(4090), near))
        grain = max(alignment, chance.choice((JITTER, 8, 4, 1, 1) if "unaligned" in traits else (JITTER,)))
        wild = "out of range" in traits and not tame and chance.random() < 0.4
        return Pointer(register, bias, chance.choice((0, 0, chance.randrange(self.machine.lanes))), grain, wild)

    def aim(self, pointer, row=None):
        """Gives the active lanes of a pointer a new row, in ways that tell the rewriter more or less about it."""
        plan, chance, vector = self.plan, self.random, self.code.vector
        result, index, temporary = pointer.register, plan.index, plan.temporaries[0]
        if pointer.key:
            vector("v_xor_b32", result, pointer.key, index)
            index = result
        way = (
            chance.choice(("constant", "constant", "ring", "ring", "bit", "select", "lanes"))
            if row is None
            else "constant"
        )
        row, other = chance.choice(plan.rows) if row is None else row, chance.choice(plan.rows)
        if pointer.wild and way != "constant" and chance.random() < 0.7:
            way, other = "select", chance.choice((plan.limit, plan.limit, 1 << 21, 1 << 31, -plan.row_bytes))
        if way == "lanes":
            vector("v_mad_u32_u24", result, index, plan.cell, plan.row_starts)
            vector("v_subrev_u32", result, pointer.bias, result)
        elif way == "ring":
            start = chance.choice(plan.rings)
            if pointer.bias:
                self.code.scalar("s_sub_u32", plan.scratch, start, pointer.bias)
                start = plan.scratch
            if plan.cell != 48 and chance.random() < 0.5:
                vector("v_lshl_add_u32", result, index, plan.cell.bit_length() - 1, start)
            else:
                vector("v_mad_u32_u24", result, index, plan.cell, start)
        else:
            vector("v_mul_u32_u24", result, plan.cell, index)
            if row != pointer.bias:
                vector("v_add_u32", result, row - pointer.bias, result)
        if way == "bit":
            vector("v_bfe_u32", temporary, self.varying(), chance.randrange(7), 1)
            vector("v_mul_i32_i24", temporary, other - row, temporary)
            vector("v_add_u32", result, temporary, result)
        elif way == "select":
            vector("v_add_u32", temporary, (other - row) % 2**32, result)
            vector("v_cndmask_b32", result, result, temporary, self.code.vcc)
        if pointer.grain < JITTER and chance.random() < 0.5:
            vector("v_add_u32", result, chance.randrange(JITTER) & -pointer.grain, result)
        elif pointer.grain < JITTER:
            vector("v_and_b32", temporary, JITTER - pointer.grain, self.varying())
            vector("v_add_u32", result, temporary, result)
        if chance.random() < 0.15:
            self.disguise(pointer)
        if plan.accumulators and chance.random() < 0.05:
            vector("v_accvgpr_write_b32", holder := self.tuple_of(plan.accumulators, 1), result)
            vector("v_accvgpr_read_b32", result, holder)

    def disguise(self, pointer):
        """Changes nothing, but the rewriter's analysis has to follow it."""
        number = self.random.getrandbits(self.random.choice((6, 12, 17, 32)))
        ways = [(("v_xor_b32", number),) * 2, (("v_sub_u32", number),) * 2]
        ways += [(("v_add_u32", number), ("v_subrev_u32", number)), (("v_or_b32", self.plan.zero),)]
        if not pointer.wild:
            ways += [(("v_lshlrev_b32", 11), ("v_ashrrev_i32", 11)), (("v_max_i32", -pointer.bias),)]
            ways += [(("v_min_i32", self.plan.size - pointer.bias),)]
        for name, operand in self.random.choice(ways):
            self.code.vector(name, pointer.register, operand, pointer.register)

    def turn_ring(self):
        """A ring register holds the start of any row."""
        plan, chance, scalar = self.plan, self.random, self.code.scalar
        ring, rows = chance.choice(plan.rings), plan.rows
        if rows == list(range(rows[0], rows[-1] + 1, plan.stride)) and chance.random() < 0.6:
            scalar("s_add_u32", ring, ring, plan.stride)
            scalar(
                chance.choice(("s_cmp_lt_u32", "s_cmp_lt_i32")), None, ring, rows[-1] + chance.choice((1, plan.stride))
            )
            scalar("s_cselect_b32", ring, ring, rows[0])
        elif chance.random() < 0.7:
            scalar("s_cselect_b32", ring, ring, chance.choice(rows))
        else:
            scalar("s_add_u32", ring, plan.zero, chance.choice(rows))

    def swap_ring(self):
        """So does each lane of one VGPR, as where a compiler keeps SGPRs. Here EXEC may change some of them too."""
        plan, chance, vector = self.plan, self.random, self.code.vector
        for way in chance.choices(range(4), (3, 1, 3, 1), k=2):
            ring, lane = chance.choice(plan.rings), chance.choice((0, 0, 1, self.machine.lanes // 2 - 1))
            if way == 0:
                vector("v_writelane_b32", plan.row_starts, ring, lane)
            elif way == 1:
                vector("v_mov_b32", plan.row_starts, chance.choice((ring, *plan.rows)))
            elif way == 2:
                vector("v_readlane_b32", ring, plan.row_starts, lane)
            else:
                vector("v_readfirstlane_b32", ring, plan.row_starts)

    def pointer_for(self, alignment, most_bias=MOST_OFFSET, tame=False):
        fit = [p for p in self.pointers if p.grain >= alignment and p.bias <= most_bias and not (tame and p.wild)]
        if fit and self.random.random() < 0.75:
            return self.random.choice(fit)
        bias = None if most_bias == MOST_OFFSET else 16 * self.random.randrange(most_bias // 16)
        pointer = self.new_pointer(self.plan.passing_pointer, alignment, bias, tame)
        self.aim(pointer)
        return pointer

    def places(self, pointer, form):
        """The offsets within a cell at which an access fits."""
        unaligned = "unaligned" in self.plan.traits and not form.update and len(form.offsets) == 1
        step = 1 if unaligned and self.random.random() < 0.5 else 16 if form.size == 12 else form.size
        return range(0, self.plan.cell - JITTER * (pointer.grain < JITTER) - form.size + 1, step)

    # Operands.

    def pool(self):
        accumulators = self.plan.accumulators
        return accumulators if accumulators and self.random.random() < 0.25 else self.plan.data

    def tuple_of(self, pool, size):
        return pool.part(self.random.randrange(0, pool.size - size + 1, 1 + (self.machine.is_cdna and size > 1)), size)

    def operands(self, form, pool):
        """The result, and both data."""
        count = len(form.offsets)
        takes_two = form.stores and (count == 2 or any(word in form.name for word in ("cmpst", "mskor", "wrap")))
        sizes = (form.loads * form.dwords * count, form.stores * form.dwords, takes_two * form.dwords)
        return [self.tuple_of(pool, size) if size else None for size in sizes]

    def choose(self, *groups):
        allowed = [form for group in groups for form in self.forms[group] if self.allows(form)]
        return self.random.choice(allowed) if allowed else None

    # Statements.

    def single(self, form, pointer=None):
        chance, vector = self.random, self.code.vector
        if "st64" in form.name:
            address, offsets = self.two_rows(form)
        else:
            count = len(form.offsets)
            alignment = form.size if form.update or count == 2 else 1
            pointer = pointer or self.pointer_for(alignment, 896 if count == 2 else MOST_OFFSET)
            address = pointer.register
            offsets = tuple(pointer.bias + place for place in chance.sample(self.places(pointer, form), count))
        if not offsets:
            return
        pool = self.plan.data if is_float(form) else self.pool()
        result, data, data2 = self.operands(form, pool)
        if is_float(form):
            data, data2 = pool.part(0, data.size), data2 and pool.part(4, data.size)
            self.make_finite(form, address, offsets, data)
        elif data and pool is self.plan.data and chance.random() < 0.5:
            vector("v_add_u32", data.part(0), self.plan.hash, data.part(0))
        if "cmpst" in form.name and (is_float(form) or chance.random() < 0.6):
            self.ds(f"ds_read_b{8 * form.size}", address, offsets, data2)
        elif pool is self.plan.data and not is_float(form) and chance.random() < 0.1:
            shared = chance.choice((result or data).parts())
            vector("v_mov_b32", shared, address)
            address = shared
        self.ds(form, address, offsets, result, data, data2)
        if data and not result and pool is self.plan.data:
            self.maybe_overwrite(data)

    def maybe_overwrite(self, stored):
        """LDS takes a store's data at once, where a global store on CDNA does not."""
        if self.random.random() < 0.3:
            self.code.vector("v_xor_b32", stored.part(0), self.plan.slot, stored.part(0))

    def one_of_each_side(self):
        """Two accesses that the analysis can settle. The second may load the same register as the first."""
        plan, chance = self.plan, self.random
        load = named(self.machine, chance.choice(("ds_read_b32", "ds_read_b64", "ds_read_b96", "ds_read_b128")))
        allowed = list(filter(self.allows, (load, named(self.machine, load.name.replace("read", "write")))))
        if not allowed:
            return
        forms = [allowed[0], chance.choice(allowed)]
        pointers = [self.pointers[0], self.new_pointer(plan.passing_pointer, tame=True)]
        for pointer, row in zip(pointers, chance.sample((plan.rows[0], plan.rows[-1]), 2), strict=True):
            self.aim(pointer, row)
        first, second = chance.sample(plan.data.parts(4), 2)
        overwrites = "overwrites" in plan.traits and forms[1] is load
        for form, pointer, quad in zip(forms, pointers, (first, first if overwrites else second), strict=True):
            operand = quad.part(0, form.dwords)
            if overwrites and pointer is pointers[1]:
                self.code.forget_lds_loads(operand.cells)
            self.ds(form, pointer.register, (pointer.bias,), *((operand,) if form.loads else (None, operand)))
            if form.stores:
                self.maybe_overwrite(operand)

    def make_finite(self, form, address, offsets, data):
        """The model knows no NaNs, nor which zero is the lesser."""
        for part in data.parts():
            self.code.vector("v_mov_b32", part, NO_INFINITY)
        self.ds(f"ds_and_b{8 * form.size}", address, offsets, data=data)
        for part in data.parts():
            self.code.vector("v_and_b32", part, self.plan.hash, part)
            self.code.vector("v_or_b32", part, 0x10001, part)

    def two_rows(self, form):
        unit, rows = 64 * form.size, self.plan.rows
        pairs = [(a, b) for a in rows for b in rows if (b - a) % unit == 0 and (not form.loads or form.stores) <= b - a]
        pairs = [(a, b) for a, b in pairs if b - a < 256 * unit]
        if not pairs:
            return None, ()
        low, high = self.random.choice(pairs)
        bias = unit * self.random.choice((0, self.random.randrange(256 - (high - low) // unit)))
        pointer = self.new_pointer(self.plan.passing_pointer, form.size, bias)
        self.aim(pointer, low)
        return pointer.register, (bias, bias + high - low)[:: self.random.choice((1, -1))]

    def any_of(self, group):
        if form := self.choose(group):
            self.single(form)

    def run(self):
        """Adjacent accesses through one pointer or two; now and then more than a counter holds."""
        chance, code = self.random, self.code
        length = chance.choice((18, 66)) if chance.random() < 0.02 else chance.randint(2, 5)
        fit = [form for form in self.forms["plain"] if self.allows(form) and "st64" not in form.name]
        fit = chance.choice(([form for form in fit if form.loads], [form for form in fit if form.stores], fit))
        if not fit:
            return
        pointers, pool, taken, queue = [self.pointer_for(1), chance.choice(self.pointers)], self.pool(), 0, []
        for form in chance.choices(fit, k=length):
            pointer, count = pointers[chance.random() < 0.15], len(form.offsets)
            if count == 2 and (pointer.bias > 896 or pointer.grain < form.size):
                continue
            offsets = tuple(pointer.bias + place for place in chance.sample(self.places(pointer, form), count))
            result, *data = self.operands(form, pool)
            if result:
                taken *= taken + result.size <= pool.size
                result = pool.part(taken, result.size)
                taken += result.size + result.size % 2 * self.machine.is_cdna
                code.give_up(result.cells)
            queue.append((form, pointer.register, offsets, result, *data))
        for access in queue:
            self.ds(*access)

    def flat(self):
        """In some lanes the address may be that of the lane's cell in global memory."""
        plan, code, chance = self.plan, self.code, self.random
        if not (form := self.choose("flat")):
            return
        pointer, (low, high) = self.pointer_for(form.size if form.update else 1, tame=True), plan.generic.parts()
        offset, pool, temporary = chance.choice(self.places(pointer, form)), self.pool(), plan.temporaries[1]
        result = self.tuple_of(pool, form.dwords) if form.loads else None
        stored = self.tuple_of(pool, form.dwords * (1 + ("cmpswap" in form.name))) if form.stores else None
        code.give_up(cells_of([result]))
        with code.hiding(plan.generic, temporary, plan.pair):
            mixed = chance.random() < 0.5
            if mixed:
                code.vector("v_mad_u64_u32", plan.generic, plan.record_offset, 1, plan.target, carry=plan.condition)
            code.scalar("s_mov_b64", plan.pair, "src_shared_base")
            for half, name, *sources in (
                (low, "v_add_u32", pointer.bias, pointer.register),
                (high, "v_mov_b32", plan.pair.part(1)),
            ):
                code.vector(name, temporary if mixed else half, *sources)
                if mixed:
                    code.vector("v_cndmask_b32", half, half, temporary, code.vcc)
            returns = {12: "th:TH_ATOMIC_RETURN"}.get(code.generation, "sc0" if self.has_sc_bits else "glc")
            text = f"{form.name} {', '.join(filter(None, (result, plan.generic, stored)))} offset:{offset} "
            data = stored.parts(form.dwords) if stored else ()
            step = ("access", Access(form, plan.generic, (offset,), result, *data))
            text += returns * bool(result and stored)
            code.memory(text, "flat", step, [plan.generic, stored], result, [STORED], [DELIVERED])

    @property
    def has_sc_bits(self):
        return self.machine.target in ("gfx942", "gfx950")

    def through_m0(self):
        """Somewhere in the part of a row that belongs to this wave."""
        plan, code, chance = self.plan, self.code, self.random
        if not (form := self.choose("through_m0")):
            return
        share, is_direct = self.machine.lanes * plan.cell, form.addressing == "direct"
        rows = [row for row in plan.rows if is_direct or row + plan.row_bytes <= 2 * MOST_OFFSET - 16]
        if not rows:
            return
        start = chance.choice(rows) + chance.randrange(
            0, share - self.machine.lanes * form.lane_stride, max(4, form.lane_stride)
        )
        least = 0 if is_direct else max(0, start + (plan.waves - 1) * share - MOST_OFFSET + 3) // 4
        offset = 4 * chance.randint(least, min(start, 1024 if is_direct else MOST_OFFSET) // 4)
        operand = self.tuple_of(plan.data, 1)
        code.scalar("s_mul_i32", plan.scratch, plan.turn, share)
        code.scalar("s_add_u32", M0, plan.scratch, start - offset)
        if is_direct:
            code.need([STORED])
            code.wait("lds", 0)
            text = (
                f"{form.name} {plan.record_offset}, {plan.source} offset:{offset}{' lds' * ('_lds_' not in form.name)}"
            )
            step = ("access", Access(form, plan.record_offset, (offset,), base=plan.source))
            code.memory(text, "load", step, [plan.record_offset, plan.source], None, [DELIVERED], [DELIVERED])
        else:
            self.ds(form, None, (offset,), *((operand,) if form.loads else (None, operand)))

    def transpose(self):
        """It needs every lane."""
        form = self.forms["transposes"][0]
        pointer, pool = self.pointer_for(form.size), self.pool()
        for first in range(0, 2 * self.random.randint(1, 3), 2):
            offset = pointer.bias + (self.random.choice(self.places(pointer, form)) & -form.size)
            self.ds(form, pointer.register, (offset,), pool.part(first, 2))

    def permute(self):
        """It uses no LDS, but takes its turn on the counter."""
        result, lane, data = (self.tuple_of(self.plan.data, 1) for _ in range(3))
        step = ("permute", result, lane, data)
        self.code.memory(f"ds_bpermute_b32 {result}, {lane}, {data}", "lds", step, [lane, data], result)

    def other_memory(self):
        """Shares the counters that spilled accesses use."""
        plan, chance = self.plan, self.random
        data, way = self.tuple_of(self.pool(), chance.choice((1, 1, 2, 4))), chance.randrange(5)
        if way == 0:
            self.store_global(data, 16 * chance.randrange(4))
        elif way == 1:
            self.load_scalar(plan.loaded, 4 * chance.randrange(64))
        else:
            self.load_global(data, chance.choice((plan.source, plan.source, plan.target)), 16 * chance.randrange(4))

    def load_scalar(self, result, offset):
        text = f"s_load_{SUFFIXES[4 * result.size]} {result}, {self.plan.source}, {offset}"
        self.code.memory(text, "scalar", ("load_scalar", result, self.plan.source, offset), [self.plan.source], result)
