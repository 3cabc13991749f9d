"""Runs a kernel's steps on the CPU, as a GPU with enough LDS would. It shares no code with the software GPU.

Every access takes effect at once, and a wave runs until it sleeps, ends or comes to a barrier.
"""

import operator

import numpy as np

from tests.emu.differential.assembly.code import M0, VGPR, Register

INPUT, OUTPUT, LDS = 1, 2, 3  # the high halves of addresses
BYTES = np.arange(16)
WORD = 0xFFFFFFFF


def _signed(value):
    return (value & WORD ^ 0x80000000) - 0x80000000


def _low24(value):
    return (value << np.uint32(8)).view(np.int32) >> 8


VECTOR = {
    "mov_b32": lambda a: a,
    "accvgpr_read_b32": lambda a: a,
    "accvgpr_write_b32": lambda a: a,
    "add_u32": operator.add,
    "sub_u32": operator.sub,
    "subrev_u32": lambda a, b: b - a,
    "and_b32": operator.and_,
    "or_b32": operator.or_,
    "xor_b32": operator.xor,
    "min_u32": np.minimum,
    "min_i32": lambda a, b: np.minimum(a.view(np.int32), b.view(np.int32)),
    "max_i32": lambda a, b: np.maximum(a.view(np.int32), b.view(np.int32)),
    "ashrrev_i32": lambda a, b: b.view(np.int32) >> int(a),
    "lshlrev_b32": lambda a, b: b << a,
    "lshl_add_u32": lambda a, b, c: (a << b) + c,
    "xad_u32": lambda a, b, c: (a ^ b) + c,
    "bfe_u32": lambda a, b, c: a >> b & (1 << int(c)) - 1,
    "mul_u32_u24": lambda a, b: (a & 0xFFFFFF) * (b & 0xFFFFFF),
    "mul_i32_i24": lambda a, b: _low24(a) * _low24(b),
    "mad_u32_u24": lambda a, b, c: (a & 0xFFFFFF) * (b & 0xFFFFFF) + c,
}
RELATIONS = {name: getattr(operator, name) for name in ("eq", "ne", "lt", "le", "gt")} | {"lg": operator.ne}
BITWISE = {"and": operator.and_, "or": operator.or_, "xor": operator.xor, "andn2": lambda a, b: a & ~b}
BITWISE |= {"not": operator.invert, "lshr": operator.rshift}


class Trap(Exception):
    """A wave ran out of patience."""


class Wave:
    """Has a method for each kind of step. One that returns something ends the wave's turn."""

    def __init__(self, model, group, index):
        plan = model.plan
        self.model, self.group, self.lanes, self.is_cdna = model, group, plan.machine.lanes, plan.machine.is_cdna
        self.v, self.s, self.scc = np.zeros((512, self.lanes), np.uint32), [0] * 128, False
        self.v[0] = index * self.lanes + np.arange(self.lanes)
        self.exec, self.vcc = model.code.exec, model.code.vcc
        self.set(self.exec, (1 << min(plan.threads - index * self.lanes, self.lanes)) - 1)
        self.next = self.caller = 0

    def take_turn(self):
        steps = self.model.steps
        while True:
            method, operands = steps[self.next]
            self.next += 1
            if stop := method(self, *operands):
                return stop

    # Registers.

    def get(self, operand):
        if not isinstance(operand, Register):
            return LDS << 32 if operand == "src_shared_base" else operand
        return self.s[operand.first] | (self.s[operand.first + 1] << 32 if operand.size == 2 else 0)

    def set(self, register, value):
        self.s[register.first] = value & WORD
        if register.size == 2:
            self.s[register.first + 1] = value >> 32 & WORD
        if register.first >= self.exec.first:
            self.active = self.lanes_of(self.exec)

    def lanes_of(self, mask):
        bits = np.frombuffer(self.get(mask).to_bytes(self.lanes // 8, "little"), np.uint8)
        return np.unpackbits(bits, bitorder="little").view(bool)

    def read(self, operand):
        if not isinstance(operand, Register):
            return np.uint32(operand & WORD)
        return self.v[operand.first - VGPR] if operand.first >= VGPR else np.uint32(self.s[operand.first])

    def rows(self, register):
        return self.v[register.first - VGPR : register.first - VGPR + register.size]

    def write(self, register, value):
        np.copyto(self.v[register.first - VGPR], value, "unsafe", self.active)

    # Arithmetic.

    def scalar(self, name, result, *sources):
        operation, ones = name.partition("_")[0], (1 << 32 * (result.size if result else 1)) - 1
        values = [self.get(source) & ones for source in sources]
        if operation == "cmp":
            self.scc = RELATIONS[name[4:6]](*(map(_signed, values) if name.endswith("i32") else values))
            return
        if operation in BITWISE:
            value = BITWISE[operation](*values) & ones
            self.scc = value != 0
        elif operation in ("add", "addc", "sub"):
            value = values[0] - values[1] if operation == "sub" else sum(values) + (self.scc and operation == "addc")
            self.scc = not 0 <= value <= WORD
        elif operation == "mul":
            value = values[0] * values[1]
        else:
            value = values[{"mov": 0, "cselect": not self.scc}[operation]]
        self.set(result, value)

    def saveexec(self, name, result, source):
        before = self.get(self.exec)
        self.scalar(name, self.exec, source, self.exec)
        self.set(result, before)

    def add_up(self, total, registers):
        value = self.get(total)
        for register in registers:
            self.scc, value = divmod(value + self.s[register.first] + self.scc, 1 << 32)
        self.set(total, value)

    def vector(self, name, result, *sources):
        if name.startswith("mbcnt"):  # of a full mask
            below = np.clip(np.arange(self.lanes) - 32 * ("hi" in name), 0, 32)
            self.write(result, below + self.read(sources[1]))
        else:
            self.write(result, VECTOR[name](*map(self.read, sources)))

    def compare(self, name, result, *sources):
        values = [self.read(source).view(np.int32 if name.endswith("i32") else np.uint32) for source in sources]
        bits = np.packbits(RELATIONS[name[4:6]](*values) & self.active, bitorder="little")
        self.set(result, int.from_bytes(bits.tobytes(), "little"))

    def cndmask_b32(self, _, result, if_clear, if_set, mask):
        self.write(result, np.where(self.lanes_of(mask), self.read(if_set), self.read(if_clear)))

    def mad_u64_u32(self, _, result, carry, left, right, addend):
        total = self.read(left).astype(np.int64) * right + self.get(addend)
        self.write(result, total & WORD)
        self.write(result.part(1), total >> 32)
        self.set(carry, 0)

    def readlane_b32(self, _, result, source, lane):
        self.set(result, int(self.read(source)[lane]))

    def readfirstlane_b32(self, name, result, source):
        self.readlane_b32(name, result, source, self.active.argmax())

    def writelane_b32(self, _, result, source, lane):
        self.read(result)[lane] = self.get(source)

    def permute(self, result, lane, data):
        span = 32 if self.model.plan.machine.generation in (10, 11) else self.lanes
        chosen = np.arange(self.lanes) // span * span + self.read(lane) // 4 % span
        self.write(result, (self.read(data) * self.active)[chosen])

    # Control flow.

    def branch(self, condition, label):
        flag = self.scc if "scc" in condition else self.get(self.vcc if "vcc" in condition else self.exec)
        if not condition or bool(flag) == condition.endswith(("1", "nz")):
            self.next = self.model.code.labels[label]

    def call(self, label):
        self.caller, self.next = self.next, self.model.code.labels[label]

    def go_back(self):
        self.next = self.caller

    def sleep(self):
        return "asleep"

    def barrier(self):
        return "at a barrier"

    def end(self):
        return "ended"

    def trap(self):
        raise Trap(self.model.plan.name)

    # Memory.

    def arguments(self, pointers, zero, group):
        self.s[pointers.first : pointers.first + 4] = 0, OUTPUT, 0, INPUT
        self.set(zero, 0)
        self.set(group, self.group)

    def load_scalar(self, result, base, offset):
        start = self.s[base.first] + offset
        self.s[result.first : result.first + result.size] = self.model.words[INPUT][start // 4 :][
            : result.size
        ].tolist()

    def _record_words(self, quads, address, base):
        """For all of these registers at once: their rows, and the index of each lane's word in memory."""
        rows, words = np.array([(quad.first - VGPR, offset // 4) for quad, offset in quads]).T[:, :, None] + BYTES[:4]
        return rows.ravel(), words.reshape(-1, 1) + (self.s[base.first] + self.read(address)[self.active]) // 4

    def load_registers(self, quads, address, base):
        rows, words = self._record_words(quads, address, base)
        self.v[rows, : words.shape[1]] = self.model.words[INPUT][words]  # the active lanes are the first ones

    def store_registers(self, quads, address, base):
        rows, words = self._record_words(quads, address, base)
        self.model.words[OUTPUT][words] = self.v[rows, : words.shape[1]]

    def _load(self, space, addresses, form):
        """A row of dwords for each address."""
        raw = self.model.memories[space][addresses[:, None] + BYTES[: form.size]]
        if space == LDS:
            self.model.note_load(addresses, raw)
        if form.size >= 4:
            return raw.view(np.uint32)
        signed = any(word in form.name for word in ("_i8", "_i16", "sshort", "sbyte"))
        return raw.view(f"{'ui'[signed]}{form.size}").astype(np.uint32)

    def _store(self, space, addresses, values, size):
        raw = np.ascontiguousarray(values).view(np.uint8)[:, :size]
        self.model.memories[space][addresses[:, None] + BYTES[:size]] = raw

    def _update(self, space, addresses, form, data, data2):
        memory = self.model.memories[space].view(f"u{form.size}")
        data, data2 = (np.ascontiguousarray(each).view(memory.dtype)[:, 0].tolist() for each in (data, data2))
        olds, ones = [], (1 << 8 * form.size) - 1
        for index, first, second in zip((addresses // form.size).tolist(), data, data2, strict=True):
            olds.append(memory.item(index))
            memory[index] = form.update(olds[-1], first, second) & ones
        return np.array(olds, memory.dtype).view(np.uint32).reshape(-1, form.dwords)

    def _addresses(self, access):
        """Each lane's space, and its address there before the instruction's offset."""
        if access.form.uses_m0:
            return LDS, self.s[M0.first] + access.form.lane_stride * np.arange(self.lanes)
        addresses = self.read(access.address).astype(np.int64)
        if access.base:
            return self.s[access.base.first + 1], addresses + self.s[access.base.first]
        return self.read(access.address.part(1)).copy() if access.address.size == 2 else LDS, addresses

    def _transfer(self, access, index, space, addresses, lanes):
        """What those lanes get from one of the instruction's addresses."""
        form, addresses = access.form, addresses[lanes]
        if form.addressing == "direct":
            sources = self.read(access.address)[lanes].astype(np.int64) + self.s[access.base.first] + access.offsets[0]
            return self._store(LDS, addresses, self._load(INPUT, sources, form), 4 * form.dwords)
        if not form.stores:
            return self._load(space, addresses, form)
        if form.addressing == "counter":
            old = self._load(LDS, addresses[:1], form)
            self._store(LDS, addresses[:1], form.update(old, np.uint32(len(addresses))), form.size)
            return old
        data = self.rows((access.data, access.data2)[index]).T[lanes]
        if form.update:
            return self._update(space, addresses, form, data, self.rows(access.data2 or access.data).T[lanes])
        return self._store(space, addresses, data >> 16 if form.name.endswith("_hi") else data, form.size)

    def access(self, access):
        form, (spaces, bases) = access.form, self._addresses(access)
        loaded = np.zeros((self.lanes, access.result.size), np.uint32) if access.result else None
        for index, offset in enumerate(access.offsets):
            addresses = bases + offset & WORD
            for space in (spaces,) if isinstance(spaces, int) else (OUTPUT, LDS):
                lanes = self.active & (addresses <= len(self.model.memories[space]) - form.size) & (spaces == space)
                if lanes.any() and (values := self._transfer(access, index, space, addresses, lanes)) is not None:
                    if access.result:
                        loaded[lanes, index * form.dwords : (index + 1) * form.dwords] = values
        if not access.result:
            return
        if form.addressing == "transpose":  # each 16 lanes hold 4 rows of 16 halves, and each lane gets a column
            loaded = loaded.view(np.uint16).reshape(-1, 4, 16).transpose(0, 2, 1).reshape(-1, 4).copy().view(np.uint32)
        if "d16" in form.name:
            other = self.rows(access.result).T * np.uint32(not self.is_cdna)
            loaded = other & 0xFFFF | loaded << 16 if form.name.endswith("_hi") else other >> 16 << 16 | loaded & 0xFFFF
        np.copyto(self.rows(access.result), loaded.T, where=self.active)


class Model:
    """`output` is the kernel's, and `spilled_loads` the number of times that a wave read from above the cut.

    The one of those with the number `spoil` gets wrong data. With `backwards`, waves take turns in the other order.
    """

    def __init__(self, kernel, source, spoil=None, backwards=False):
        self.plan, self.code, self.spoil, self.spilled_loads = kernel.plan, kernel.code, spoil, 0
        self.steps = [(getattr(Wave, kind), operands) for kind, *operands in kernel.code.steps]
        self.output = np.zeros(kernel.words, np.uint32)
        self.words = {INPUT: source, OUTPUT: self.output}
        self.memories = {space: words.view(np.uint8) for space, words in self.words.items()}
        with np.errstate(all="ignore"):
            for group in range(kernel.groups):
                self.memories[LDS] = np.zeros(self.plan.limit, np.uint8)
                self._run([Wave(self, group, index) for index in range(self.plan.waves)][:: -1 if backwards else 1])

    def note_load(self, addresses, raw):
        if addresses.max() >= self.plan.cut:
            if self.spilled_loads == self.spoil:
                raw[addresses >= self.plan.cut] += 1
            self.spilled_loads += 1

    @staticmethod
    def _run(waves):
        waiting = []
        while waves:
            stops = [(wave, wave.take_turn()) for wave in waves]
            waiting += [wave for wave, stop in stops if stop == "at a barrier"]
            waves = [wave for wave, stop in stops if stop == "asleep"]
            if not waves:
                waves, waiting = waiting, []
