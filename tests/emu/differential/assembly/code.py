"""A kernel's instructions, as text for the assembler and as steps for the model.

It adds what a careful author would: for each loaded register the weakest wait that covers it, the no-ops that hazards
need, and an instruction that folds a value into a checksum before it is overwritten.
"""

import contextlib
import functools

SCC, VGPR, AGPR = 128, 256, 512  # where each file starts among the cells; SGPRs start at 0
STORED, DELIVERED = -1, -2  # cells that stand for the data of LDS stores, and of loads straight into LDS
SPECIAL = {(106, 1): "vcc_lo", (107, 1): "vcc_hi", (106, 2): "vcc", (124, 1): "m0"}
SPECIAL |= {(126, 1): "exec_lo", (127, 1): "exec_hi", (126, 2): "exec"}
LEAVE_SCC = ("s_mov", "s_mul", "s_cselect")
WAIT_STATES = 5  # CDNA's most, after a vector op has written a scalar register


class Register(str):
    """Its text, and its `cells`."""

    def part(self, index, size=1):
        return register(self.first + index, size)

    def parts(self, size=1):
        return [self.part(index, size) for index in range(0, self.size, size)]


@functools.cache
def register(first, size=1):
    letter, index = "sva"[first // 256], first % 256
    text = f"{letter}{index}" if size == 1 else f"{letter}[{index}:{index + size - 1}]"
    result = Register(SPECIAL.get((first, size), text))
    result.first, result.size, result.cells = first, size, tuple(range(first, first + size))
    return result


M0 = register(124)


def cells_of(operands):
    return [cell for operand in operands if isinstance(operand, Register) for cell in operand.cells]


class Code:
    def __init__(self, plan):
        self.plan, self.random, self.machine = plan, plan.random, plan.machine
        self.generation, self.is_cdna = self.machine.generation, self.machine.is_cdna
        dwords = self.machine.lanes // 32
        self.exec, self.vcc, self.mask = register(126, dwords), register(106, dwords), f"b{32 * dwords}"
        self.lines, self.steps, self.labels = [], [], {}
        self.pending = {}  # (counter, cell): the operations on that counter since the load
        self.unread = set()  # cells with loaded data that no checksum has yet
        self.disposable = set(range(AGPR + 256))  # cells that may be overwritten as they are
        self.hidden = set()  # cells that no checksum may see
        self.fresh = {}  # scalar cell: the line that wrote it, while that is a hazard
        self.has_scalar_copies = self.generation == 12 or (self.generation == 11 and dwords == 2)
        self.last_memory_line = None

    def text(self, line):
        self.lines.append(line)

    def step(self, text, *step):
        self.lines.append(text)
        self.steps.append(step)

    # Waits.

    def wait(self, counter, count):
        """Scalar and flat loads return in any order, so their count is 0."""
        if counter == "flat":
            return self.drain()
        count = min(count, 15 if self.is_cdna and counter == "lds" else 63)
        if self.generation == 12:
            self.text(f"s_wait_{dict(lds='ds', load='load', scalar='km')[counter]}cnt {count}")
        else:
            name = "vmcnt" if counter == "load" else "lgkmcnt"
            alone = not self.is_cdna and self.random.random() < 0.1
            self.text(f"s_waitcnt_{name} null, {count}" if alone else f"s_waitcnt {name}({count})")
        self.pending = {key: age for key, age in self.pending.items() if key[0] != counter or age < count}

    def drain(self):
        if self.generation == 12:
            self.text("s_wait_loadcnt_dscnt 0\ns_wait_storecnt 0\ns_wait_kmcnt 0")
        else:
            self.text("s_waitcnt vmcnt(0) lgkmcnt(0)" + "\ns_waitcnt_vscnt null, 0" * (not self.is_cdna))
        self.pending = {}

    def need(self, cells):
        for counter in ("flat", "scalar", "lds", "load") if self.pending else ():
            if ages := [self.pending[counter, cell] for cell in cells if (counter, cell) in self.pending]:
                self.wait(counter, min(ages))

    def forget_lds_loads(self, cells):
        """LDS answers in order, so a second load into the same lanes of a register need not wait for the first."""
        self.pending = {key: age for key, age in self.pending.items() if key[0] != "lds" or key[1] not in cells}
        self.disposable.update(cells)

    def issued(self, counter, cells):
        if counter in ("lds", "load"):
            self.pending = {key: age + (key[0] == counter) for key, age in self.pending.items()}
        self.pending.update(((counter, cell), 0) for cell in cells)

    # Hazards.

    def settle(self, cells):
        """Makes these scalar registers safe to read."""
        written = [self.fresh[cell] for cell in cells if cell in self.fresh]
        if not written:
            return
        if not self.is_cdna:
            self.text("s_wait_alu 0" if self.generation == 12 else "s_waitcnt_depctr 0")
            self.fresh = {}
        elif (missing := WAIT_STATES - (len(self.lines) - max(written) - 1)) > 0:
            self.text(f"s_nop {missing - 1}")

    def wrote(self, cells, by_vector):
        if self.has_scalar_copies or (self.is_cdna and by_vector):
            unseen = self.plan.unseen_by_vector_ops
            self.fresh.update((cell, len(self.lines) - 1) for cell in cells if cell < SCC and cell not in unseen)
        if self.is_cdna and M0.first in cells:
            self.text("s_nop 0")
        if self.generation == 11 and self.has_scalar_copies and not by_vector and {126, 127} & set(cells):
            self.text("s_waitcnt_depctr 0xfff")

    # Checksums.

    def fold(self, cell):
        plan = self.plan
        if cell >= AGPR:
            self.vector("v_accvgpr_read_b32", plan.copy, register(cell))
            self.fold(plan.copy.first)
        elif cell >= VGPR:
            self.vector("v_xad_u32", plan.hash, plan.hash, register(cell), plan.slot)
        else:
            self.scalar("s_addc_u32", plan.sum, plan.sum, 45 if cell == SCC else register(cell))
        self.unread.discard(cell)

    def give_up(self, cells):
        """Call it before cells are overwritten. In a tight kernel every value is used, so no register is dead."""
        for cell in cells:
            if cell in self.hidden or cell in self.disposable:
                continue
            if cell in self.unread or (self.plan.tight and cell not in (126, 127)):
                self.fold(cell)
                self.disposable.add(cell)

    @contextlib.contextmanager
    def hiding(self, *registers):
        """For registers that will hold a pointer, or something that depends on the order of the waves."""
        cells = [*cells_of(registers), SCC]
        self.give_up(cells)
        self.hidden.update(cells)
        yield
        for cell in cells[:-1]:
            (self.vector if cell >= VGPR else self.scalar)(f"{'sv'[cell >= VGPR]}_mov_b32", register(cell), cell % 61)
        self.scalar("s_cmp_eq_u32", None, self.plan.zero, self.random.randrange(2))
        self.hidden.difference_update(cells)

    # Instructions.

    def prepare(self, reads, writes):
        self.give_up([cell for cell in writes if cell not in reads])
        self.need(reads + writes)
        self.disposable.difference_update(writes)

    def scalar(self, name, result, *sources):
        reads, writes = cells_of(sources), cells_of([result])
        sets_scc = not name.startswith(LEAVE_SCC)
        self.prepare(reads + [SCC] * name.startswith("s_addc"), writes + [SCC] * sets_scc)
        if not self.is_cdna:
            self.settle(reads)
        operands = ", ".join(map(str, (result, *sources) if result else sources))
        kind = "saveexec" if "saveexec" in name else "scalar"
        self.step(f"{name} {operands}", kind, name[2:].replace("_saveexec", "").removesuffix("_b64"), result, *sources)
        self.wrote(writes + [126] * (kind == "saveexec"), by_vector=False)

    def on_masks(self, operation, result, *sources):
        self.scalar(f"s_{operation}_{self.mask}", result, *sources)

    def vector(self, name, result, *sources, carry=None):
        reads, writes = cells_of(sources), cells_of([result, carry])
        on_lanes = "lane" in name
        self.prepare(reads + writes * (name == "v_writelane_b32"), writes)
        self.settle(reads + [126] * on_lanes)
        if on_lanes and self.is_cdna:
            self.text("s_nop 0")
        spelling, operands = name, [result, *[carry] * bool(carry), *sources]
        if name in ("v_add_u32", "v_sub_u32", "v_subrev_u32") and not self.is_cdna:
            spelling = name.replace("_u32", "_nc_u32")
        if name.startswith("v_cmpx"):
            spelling, operands = f"{name}_e64", operands[not self.is_cdna :]
        kind = "compare" if name.startswith("v_cmp") else name[2:] if on_lanes or carry or "mask" in name else "vector"
        step = (name[2:].replace("cmpx", "cmp"), result, *[carry] * bool(carry), *sources)
        self.step(f"{spelling} {', '.join(map(str, operands))}", kind, *step)
        self.wrote(writes, by_vector=True)

    def memory(self, text, counter, step, reads, result=None, marks=(), after=()):
        """`marks` are cells that stay pending as the result does, and `after` those that must be complete first."""
        reads, writes = cells_of(reads), cells_of([result])
        if counter == "lds" and "overwrites" in self.plan.traits and "d16" not in text and self.random.random() < 0.3:
            self.need(reads)
            self.forget_lds_loads(writes)
        self.prepare(reads, writes)
        self.need(after)
        if counter != "lds":
            self.settle([*reads, 126])
            if self.is_cdna and self.last_memory_line == len(self.lines):
                self.text("s_nop 0")
        self.step(text, *step)
        if counter != "lds":
            self.last_memory_line = len(self.lines)
        if self.is_cdna and counter != "lds" and ("store_dwordx" in text or "_x2" in text):
            self.text("s_nop 1")
        self.issued("load" if counter == "store" and self.is_cdna else counter, [*writes, *marks])
        self.unread.update(writes)

    # Control flow.

    def new_label(self):
        label = f".L{self.plan.name}_{len(self.labels)}"
        self.labels[label] = None
        return label

    def place(self, label):
        self.settle(self.fresh)
        self.labels[label] = len(self.steps)
        self.text(f"{label}:")
        if self.last_memory_line == len(self.lines) - 1:  # a label ends no run of memory instructions
            self.last_memory_line += 1

    def branch(self, condition, label):
        self.settle(self.fresh)
        self.step(f"s_cbranch_{condition} {label}" if condition else f"s_branch {label}", "branch", condition, label)

    @contextlib.contextmanager
    def unless(self, condition):
        """Loads stay outstanding along both paths."""
        label, skipped = self.new_label(), dict(self.pending)
        self.branch(condition, label)
        yield
        self.join(label, skipped)

    def if_else(self, condition_for_else, then, otherwise):
        label = self.new_label()
        with self.unless(condition_for_else):
            then()
            taken, self.pending = self.pending, {}
            self.branch("", label)
        otherwise()
        self.join(label, taken)

    def join(self, label, pending):
        self.place(label)
        for key, age in pending.items():
            self.pending[key] = min(age, self.pending.get(key, age))

    @contextlib.contextmanager
    def repeat_while(self, condition):
        """A load stays outstanding on the way back if the waits in the body, made for the first turn, cover it."""
        label, first_turn = self.new_label(), dict(self.pending)
        self.place(label)
        yield
        self.need([key[1] for key, age in self.pending.items() if age < first_turn.get(key, age + 1)])
        self.branch(condition, label)
