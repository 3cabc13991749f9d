"""Who may touch which cells, and how waves hand them over. This is what keeps a kernel free of races.

All waves meet between two phases: at a barrier, or by flags or a counter in LDS or global memory. The result of each
phase is the same in whatever order the waves run.
"""

import contextlib
import re

from tests.emu.differential.assembly.code import DELIVERED, STORED
from tests.emu.differential.assembly.plan import RECORD_FLAG

COUNTER, LOCK, TICKETS, SERVED, LATEST = range(64, 84, 4)  # among the flags, after one for each wave
PATIENCE = 5000  # turns of a spin, after which the wave traps: a wrong rewrite must not hang the test
RECORDS = 16


class Phases:
    def __init__(self, plan, code, accesses, statements):
        self.plan, self.code, self.accesses, self.statements = plan, code, accesses, statements
        self.random, self.lanes = plan.random, plan.machine.lanes
        self.meeting = self.random.choice(("flags", "counter", "global flags"))
        self.value, self.address = plan.temporaries

    # Meetings.

    def barrier(self):
        """Loads may stay outstanding, since LDS serves all waves in one order."""
        code = self.code
        code.need([STORED, DELIVERED, *(cell for counter, cell in code.pending if counter == "flat")])
        if self.random.random() < 0.5:
            code.wait("lds", 0)
        code.step("s_barrier_signal -1\ns_barrier_wait -1" if code.generation == 12 else "s_barrier", "barrier")

    def release(self, in_lds=True):
        """Before a flag in LDS the wait is optional, and LLVM leaves it out of a fence that is for LDS alone."""
        code = self.code
        code.need([DELIVERED, *(cell for counter, cell in code.pending if counter == "flat")])
        if not in_lds or self.random.random() < 0.6:
            code.wait("lds", 0)

    @contextlib.contextmanager
    def in_first_lanes(self, count):
        plan, code = self.plan, self.code
        code.on_masks("mov", plan.saved_masks[0], code.exec)
        code.on_masks("mov", code.exec, (1 << count) - 1)
        with code.hiding(self.value, self.address, plan.copy, plan.patience, code.vcc):
            yield
        code.on_masks("mov", code.exec, plan.saved_masks[0])

    @contextlib.contextmanager
    def spinning(self):
        """Repeats until the body clears VCC."""
        code, patience = self.code, self.plan.patience
        code.scalar("s_mov_b32", patience, PATIENCE)
        with code.repeat_while("vccnz"):
            code.scalar("s_sub_u32", patience, patience, 1)
            with code.unless("scc0"):
                code.step("s_trap 2", "trap")
            code.step("s_sleep 1", "sleep")
            yield

    def point_at_flags(self):
        """Returns the offset that an access must add."""
        offset = self.random.choice((0, min(self.plan.flags, 0xFF00)))
        if self.random.random() < 0.5:
            self.code.vector("v_mov_b32", self.address, self.plan.flags - offset)
        else:
            self.code.vector("v_mov_b32", self.address, self.plan.zero)
            self.code.vector("v_add_u32", self.address, self.plan.flags - offset, self.address)
        return offset

    def meet_at_counter(self):
        plan, code, ds = self.plan, self.code, self.accesses.ds
        code.scalar("s_add_u32", plan.epoch, plan.epoch, plan.waves)
        with self.in_first_lanes(1):
            place = (self.point_at_flags() + COUNTER,)
            code.vector("v_mov_b32", self.value, 1)
            self.release()
            ds("ds_add_u32", self.address, place, data=self.value)
            with self.spinning():
                ds("ds_read_b32", self.address, place, self.value)
                code.vector("v_cmp_gt_u32", code.vcc, plan.epoch, self.value)

    def meet_at_flags(self):
        """Each wave raises its own flag, and each of its first lanes watches one."""
        plan, code, accesses = self.plan, self.code, self.accesses
        in_lds = self.meeting == "flags"
        scope = {12: "scope:SCOPE_SE"}.get(code.generation, "sc0" if accesses.has_sc_bits else "glc")

        def point_at_flag(index):
            code.vector("v_mul_u32_u24", plan.copy, 4 if in_lds else plan.record, index)
            if in_lds:
                offset = self.point_at_flags()
                code.vector("v_add_u32", plan.copy, self.address, plan.copy)
                return (offset,)

        code.scalar("s_add_u32", plan.epoch, plan.epoch, 1)
        with self.in_first_lanes(1):
            code.vector("v_mov_b32", self.value, plan.wave)
            place = point_at_flag(self.value)
            code.vector("v_mov_b32", self.value, plan.epoch)
            self.release(in_lds)
            if in_lds:
                accesses.ds("ds_write_b32", plan.copy, place, data=self.value)
            else:
                accesses.store_global(self.value, RECORD_FLAG, plan.copy, scope * (scope != "glc"))
        with self.in_first_lanes(plan.waves):
            code.vector("v_and_b32", self.value, self.lanes - 1, plan.slot)
            place = point_at_flag(self.value)
            with self.spinning():
                if in_lds:
                    accesses.ds("ds_read_b32", plan.copy, place, self.value)
                else:
                    accesses.load_global(self.value, plan.target, RECORD_FLAG, plan.copy, scope)
                code.vector("v_cmp_gt_u32", code.vcc, plan.epoch, self.value)

    def meet(self):
        if "flags" not in self.plan.traits or self.random.random() < 0.1:
            self.barrier()
        elif self.meeting == "counter":
            self.meet_at_counter()
        else:
            self.meet_at_flags()

    # Phases.

    def use_every_lane(self):
        """That is, each that the kernel ever uses."""
        if "unlaunched" in self.plan.traits:
            self.code.on_masks("mov", self.code.exec, -1)

    def begin(self, allows, exclusive):
        """Chooses each lane's cell: one that is its own, among those of one wave, or else any."""
        plan, code, chance, accesses = self.plan, self.code, self.random, self.accesses
        self.use_every_lane()
        if not exclusive:
            code.vector("v_bfe_u32", plan.index, accesses.varying(), chance.randrange(4), plan.slots.bit_length() - 1)
            if plan.waves == 3:
                code.vector("v_add_u32", plan.index, self.lanes, plan.index)
        elif plan.waves in (3, 7):
            code.vector("v_add_u32", plan.index, self.lanes * chance.randrange(plan.waves), plan.slot)
            code.vector("v_subrev_u32", self.value, plan.slots, plan.index)
            code.vector("v_min_u32", plan.index, self.value, plan.index)
        else:
            code.vector("v_xor_b32", plan.index, self.lanes * chance.randrange(plan.waves), plan.slot)
        if "m0" in plan.traits:
            code.vector("v_readfirstlane_b32", plan.turn, plan.index)
            code.scalar("s_lshr_b32", plan.turn, plan.turn, self.lanes.bit_length() - 1)
        accesses.allows = allows
        accesses.pointers = [accesses.new_pointer(each) for each in plan.pointers[: chance.randint(1, 2)]]
        for pointer in accesses.pointers:
            accesses.aim(pointer)
        narrows = "unlaunched" in plan.traits and chance.random() < 0.6
        if narrows:
            code.on_masks("mov", code.exec, plan.launched)
        self.statements.has_every_lane = plan.threads == plan.slots or ("unlaunched" in plan.traits and not narrows)

    def exclusive(self):
        self.begin(lambda form: True, exclusive=True)
        self.statements.some(3, 6)
        if self.random.random() < 0.4:  # which is then outstanding at the meeting
            self.accesses.single(self.random.choice([form for form in self.accesses.forms["plain"] if form.stores]))

    def writing(self):
        self.begin(lambda form: not form.loads and not form.update, exclusive=True)
        self.statements.some(2, 4)

    def reading(self):
        self.begin(lambda form: not form.stores, exclusive=False)
        self.statements.some(2, 4)

    def contended(self):
        """All apply one atomic whose order does not matter."""
        commutes = re.compile(r"ds_(add|sub|min|max|and|or|xor)_[biu]\d+")
        chosen = self.random.choice(
            [each for each in self.accesses.forms["integer_atomics"] if commutes.match(each.name)]
        )
        self.begin(lambda form: form is chosen, exclusive=False)
        for _ in range(self.random.randint(1, 3)):
            self.accesses.single(chosen)
        self.statements.some(0, 2)

    def point_at_shared(self, stride):
        """Lane n of every wave gets the same address."""
        plan, code = self.plan, self.code
        start = self.random.choice(plan.rows)
        start += 16 * self.random.randrange((plan.row_bytes - self.lanes * 4 * RECORDS) // 16 + 1)
        code.vector("v_and_b32", plan.passing_pointer, self.lanes - 1, plan.slot)
        code.vector("v_mul_u32_u24", plan.passing_pointer, stride, plan.passing_pointer)
        code.vector("v_add_u32", plan.passing_pointer, start, plan.passing_pointer)
        return plan.passing_pointer

    def take_lock(self, kind):
        plan, code, ds = self.plan, self.code, self.accesses.ds
        with self.in_first_lanes(1):
            offset = self.point_at_flags()
            code.vector("v_mov_b32", plan.copy, 1)
            if kind == "ticket":
                ds("ds_add_rtn_u32", self.address, (offset + TICKETS,), plan.copy, plan.copy)
            with self.spinning():
                if kind == "ticket":
                    ds("ds_read_b32", self.address, (offset + SERVED,), self.value)
                elif kind == "exchange":
                    ds("ds_wrxchg_rtn_b32", self.address, (offset + LOCK,), self.value, plan.copy)
                else:
                    code.vector("v_mov_b32", self.value, 0)
                    name = f"ds_{'cmpstore' if code.generation >= 11 else 'cmpst'}_rtn_b32"
                    ds(name, self.address, (offset + LOCK,), self.value, plan.copy, self.value)
                code.vector("v_cmp_ne_u32", code.vcc, plan.copy if kind == "ticket" else 0, self.value)

    def locked(self):
        """Each wave adds to shared words with a plain load and store, under a lock."""
        plan, code, ds = self.plan, self.code, self.accesses.ds
        kind, words = self.random.choice(("ticket", "exchange", "compare")), self.random.choice((1, 2, 4))
        shared, data = self.point_at_shared(4 * words), self.accesses.tuple_of(plan.data, words)
        with self.statements.counting(plan.counters[0]):
            self.take_lock(kind)
            with code.hiding(data):
                ds(f"ds_read_b{32 * words}", shared, result=data)
                for part in data.parts():
                    code.vector("v_add_u32", part, plan.hash, part)
                ds(f"ds_write_b{32 * words}", shared, data=data)
            with self.in_first_lanes(1):
                place = (self.point_at_flags() + (SERVED if kind == "ticket" else LOCK),)
                code.vector("v_mov_b32", self.value, int(kind == "ticket"))
                self.release()
                ds("ds_add_u32" if kind == "ticket" else "ds_write_b32", self.address, place, data=self.value)

    def by_role(self, first_wave, other_waves):
        """Parts the waves by SCC, VCC or EXEC, in one if-else or in two ifs."""
        plan, code, way = self.plan, self.code, self.random.choice(("scc", "vcc", "exec"))

        def test(for_first):
            """Returns the condition under which a wave is not meant."""
            if way == "scc":
                code.scalar("s_cmp_eq_u32", None, plan.wave, 0)
                return "scc0" if for_first else "scc1"
            code.vector("v_cmp_gt_u32" if for_first else "v_cmp_le_u32", code.vcc, self.lanes, plan.slot)
            if way == "exec":
                code.on_masks("and_saveexec", plan.saved_masks[0], code.vcc)
            return f"{way}z"

        if way != "exec" and self.random.random() < 0.6:
            code.if_else(test(True), first_wave, other_waves)
            return
        for for_first, body in (True, first_wave), (False, other_waves):
            with code.unless(test(for_first)):
                body()
            if way == "exec":
                code.on_masks("or", code.exec, code.exec, plan.saved_masks[0])

    def mailbox(self):
        """The first wave writes numbered records and publishes each number. The others read the latest record, and
        keep how far it is from what that number calls for. No branch depends on the number."""
        plan, code, ds, chance = self.plan, self.code, self.accesses.ds, self.random
        records, step, size = self.point_at_shared(4), chance.randrange(1, 1 << 20), 4 * self.lanes
        dawdles = chance.random() < 0.6  # so that the readers look in between
        meets_apart = chance.random() < 0.25  # each role has a barrier instruction of its own

        def publish(numbers):
            place = (self.point_at_flags() + LATEST,)
            for number in numbers:
                code.vector("v_add_u32", self.value, number * step, records)
                ds("ds_write_b32", records, (number * size,), data=self.value)
                code.vector("v_mov_b32", self.value, number)
                self.release()
                ds("ds_write_b32", self.address, place, data=self.value)
                if dawdles:
                    code.step("s_sleep 1", "sleep")

        def write():
            if meets_apart:
                self.barrier()
            publish(range(1, chance.choice((4, 8, RECORDS))))

        def read():
            if meets_apart:
                self.barrier()
            with self.statements.counting(plan.counters[0]), code.hiding(self.value, plan.copy):
                place = (self.point_at_flags() + LATEST,)
                for _ in range(chance.randint(2, 3)):
                    ds("ds_read_b32", self.address, place, self.value)
                    code.vector("v_and_b32", self.value, RECORDS - 1, self.value)
                    code.vector("v_lshl_add_u32", plan.copy, self.value, size.bit_length() - 1, records)
                    ds("ds_read_b32", plan.copy, result=plan.copy)
                    code.vector("v_mul_u32_u24", self.value, step, self.value)
                    code.vector("v_sub_u32", plan.copy, plan.copy, self.value)
                    code.fold(plan.copy.first)
                    if dawdles:
                        code.step("s_sleep 1", "sleep")

        self.by_role(lambda: publish([0]), lambda: None)
        if not meets_apart:
            self.meet()
        self.by_role(write, read)

    def some(self):
        """Ends in an exclusive phase, whose cells each lane may then report."""
        plan, chance = self.plan, self.random
        kinds = (self.exclusive, self.reading, self.writing, self.contended)
        phases = chance.choices(kinds, (3, 3, 2, 1), k=chance.randint(0, 2))
        phases += [self.locked] * ("locks" in plan.traits) + [self.mailbox] * ("mailbox" in plan.traits)
        chance.shuffle(phases)
        repeats = phases and chance.random() < 0.15
        with self.statements.counting(plan.counters[-1]) if repeats else contextlib.nullcontext():
            for phase in phases:
                self.meet()
                phase()
        self.meet()
        self.exclusive()
        if chance.random() < 0.15:  # some waves leave, and the others pass a barrier without them
            self.code.scalar("s_cmp_lt_u32", None, plan.wave, chance.randint(1, plan.waves))
            with self.code.unless(chance.choice(("scc0", "scc1"))):
                self.barrier()
                self.statements.some()
