"""What a wave does between two meetings: accesses, arithmetic, EXEC masks, branches, loops and calls."""

import contextlib

from tests.emu.differential.assembly.code import M0, SCC

MOST_DEPTH = 3


class Statements:
    def __init__(self, plan, code, accesses):
        self.plan, self.code, self.accesses, self.random = plan, code, accesses, plan.random
        self.depth, self.in_call = 0, False
        self.has_every_lane = False
        has = plan.traits.__contains__
        simple = {
            lambda: accesses.any_of("plain"): 6,
            accesses.run: 4,
            self.both_sides: 3.5,
            lambda: accesses.any_of("integer_atomics"): 4 * has("atomics"),
            lambda: accesses.any_of("bouncing_atomics"): 3 * has("bouncing"),
            self.transpose: 3 * (has("bouncing") and plan.machine.target == "gfx950"),
            accesses.flat: 3 * has("flat"),
            accesses.through_m0: 1.5 * has("m0"),
            accesses.permute: 0.5,
            accesses.other_memory: 2,
            lambda: accesses.aim(self.random.choice(accesses.pointers)): 2,
            accesses.turn_ring: 1,
            accesses.swap_ring: 1.5,
            self.use_loaded: 3,
            self.arithmetic: 2,
            self.use_flags: 2,
            self.single_lane: 0.7,
        }
        nested = {self.masked: 6, self.scalar_if: 1.5, self.counted_loop: 1.5, self.lane_loop: 0.7, self.pipeline: 0.7}
        nested[self.call] = 3 * has("calls")
        self.choices = [(list(table), list(table.values())) for table in (simple | nested, simple)]

    def some(self, fewest=1, most=3):
        statements, weights = self.choices[self.depth >= MOST_DEPTH or self.random.random() < 0.25 * self.depth]
        for statement in self.random.choices(statements, weights, k=self.random.randint(fewest, most)):
            statement()

    @contextlib.contextmanager
    def deeper(self, has_every_lane=None):
        outer = self.has_every_lane
        self.depth, self.has_every_lane = self.depth + 1, outer if has_every_lane is None else has_every_lane
        yield
        self.depth, self.has_every_lane = self.depth - 1, outer

    def data(self):
        return self.accesses.tuple_of(self.plan.data, 1)

    def transpose(self):
        if self.has_every_lane and self.accesses.allows(self.accesses.forms["transposes"][0]):
            self.accesses.transpose()

    def use_loaded(self):
        """Oldest first, so that each needs a wait of its own."""
        pending = self.code.pending
        loaded = sorted((key for key in pending if key[1] >= 0), key=pending.get, reverse=True)
        for _, cell in loaded[: self.random.randint(1, 5)]:
            self.code.fold(cell)

    def both_sides(self):
        """Their waits lie in this block or the next."""
        self.accesses.one_of_each_side()
        with self.code.unless("execz") if self.random.random() < 0.5 else contextlib.nullcontext():
            self.use_loaded()

    def arithmetic(self):
        """The result may replace a value that nothing has read, which then lives on in the inactive lanes alone."""
        name = self.random.choice(("v_xor_b32", "v_add_u32", "v_sub_u32"))
        self.code.vector(name, self.data(), self.random.choice((self.data(), self.plan.loaded, 7)), self.plan.hash)

    def steering(self):
        return self.plan.hash if "steered" in self.plan.traits and self.random.random() < 0.7 else self.plan.slot

    def compare(self, result, prefix="v_cmp"):
        chance, bits = self.random, self.plan.temporaries[0]
        self.code.vector("v_and_b32", bits, chance.choice((1, 3, 7, 31, 33, 63, 96)), self.steering())
        self.code.vector(
            f"{prefix}_{chance.choice(('eq', 'ne', 'lt', 'gt'))}_u32", result, chance.choice((0, 1, 2, 5)), bits
        )

    def use_flags(self):
        """Sets or reads VCC, SCC or M0, which then stays live across whatever lies between."""
        plan, code, way = self.plan, self.code, self.random.randrange(6)
        if way == 0:
            self.compare(code.vcc)
        elif way == 1:
            code.vector("v_cndmask_b32", self.data(), self.data(), plan.hash, code.vcc)
        elif way == 2:
            code.scalar("s_cmp_lt_u32", None, plan.wave, self.random.randrange(3))
        elif way == 3 and "m0" in plan.traits:
            code.fold(M0.first)
        else:
            code.fold(SCC)

    def single_lane(self):
        """These ignore EXEC."""
        plan = self.plan
        lane = self.random.randrange(plan.machine.lanes // len(plan.halves))
        if self.random.random() < 0.5:
            self.code.vector("v_writelane_b32", self.data(), plan.loaded, lane)
        else:
            self.code.vector("v_readlane_b32", plan.loaded, self.data(), lane)
            self.code.unread.add(plan.loaded.first)

    def odd_mask(self):
        chance, lanes = self.random, self.plan.machine.lanes
        dense, one = chance.getrandbits(lanes), 1 << chance.randrange(lanes)
        bits = chance.choice((dense, dense, dense & chance.getrandbits(lanes), one, ~one, one - 1, -one, -1 << 32, 0))
        for index, part in enumerate(self.plan.condition.parts()):
            self.code.scalar("s_mov_b32", part, bits >> 32 * index & 0xFFFFFFFF)
        return self.plan.condition

    def maybe_skipped(self):
        with self.code.unless("execz") if self.random.random() < 0.4 else contextlib.nullcontext():
            self.some()

    def masked(self):
        plan, code, chance = self.plan, self.code, self.random
        saved = plan.saved_masks[self.depth]
        ways = ["odd", "odd", "if", "else", "cmpx", "half", "launched"]
        way = chance.choice(ways + ["all", "all", "all", "inverse", "any"] * ("unlaunched" in plan.traits))
        if way in ("if", "else"):
            self.compare(condition := chance.choice((code.vcc, plan.condition)))
            code.on_masks("and_saveexec", saved, condition)
        elif way == "odd":
            code.on_masks("and_saveexec", saved, self.odd_mask())
        elif way == "all":
            code.on_masks("or_saveexec", saved, -1)
        else:
            code.on_masks("mov", saved, code.exec)
        if way == "cmpx":
            self.compare(code.exec, "v_cmpx")
        elif way == "half":
            half = chance.choice(code.exec.parts())
            code.scalar("s_and_b32", half, half, chance.choice((0, 0xFFFF, chance.getrandbits(32))))
        elif way == "inverse":
            code.on_masks("not", code.exec, code.exec)
        elif way in ("launched", "any"):
            code.on_masks("mov", code.exec, plan.launched if way == "launched" else self.odd_mask())
        elif way == "else":
            code.on_masks("xor", saved, code.exec, saved)
        with self.deeper(has_every_lane=way == "all"):
            self.maybe_skipped()
            if way == "else":
                code.on_masks("andn2_saveexec", saved, saved)
                self.maybe_skipped()
        if way == "else" or (way in ("odd", "if", "cmpx", "half") and chance.random() < 0.6):
            code.on_masks("or", code.exec, code.exec, saved)
        else:
            code.on_masks("mov", code.exec, saved)

    def scalar_if(self):
        plan, chance = self.plan, self.random
        condition = chance.choice(("scc0", "scc1", "vccz", "vccnz"))
        if "steered" not in plan.traits or chance.random() < 0.5:
            if "scc" in condition:
                self.code.scalar("s_cmp_eq_u32", None, chance.choice((plan.wave, plan.zero)), chance.randrange(2))
            else:
                self.compare(self.code.vcc)
        with self.deeper():
            if chance.random() < 0.3:
                self.code.if_else(condition, self.some, self.some)
            else:
                with self.code.unless(condition):
                    self.some()

    @contextlib.contextmanager
    def counting(self, counter):
        code, turns = self.code, self.random.choice((2, 2, 3))
        code.scalar("s_add_u32", counter, self.random.choice((0, self.plan.zero)), turns)
        with code.repeat_while("scc1"):
            yield
            code.scalar("s_sub_u32", counter, counter, 1)
            code.scalar("s_cmp_lg_u32", None, counter, 0)

    def counted_loop(self):
        with self.counting(self.plan.counters[self.depth]), self.deeper():
            self.some()
            if self.random.random() < 0.5:
                self.accesses.turn_ring()
                self.accesses.aim(self.random.choice(self.accesses.pointers))

    def pipeline(self):
        """Each turn loads what the next one uses."""
        accesses, pointer = self.accesses, self.random.choice(self.accesses.pointers)
        if not accesses.allows(accesses.forms["plain"][0]):
            return
        results = accesses.tuple_of(self.plan.data, 4).parts(2)

        def prefetch():
            for index, result in enumerate(results):
                accesses.ds("ds_read_b64", pointer.register, (pointer.bias + 8 * index,), result)

        prefetch()
        with self.counting(self.plan.counters[self.depth]), self.deeper():
            for result in results:
                self.code.give_up(result.cells)
            self.some(0, 2)
            accesses.aim(pointer)
            prefetch()

    def lane_loop(self):
        """Lanes leave after different numbers of turns. Those that a statement turns on do not count."""
        plan, code = self.plan, self.code
        counter, saved = plan.lane_counters[self.depth], plan.saved_masks[self.depth]
        code.vector("v_bfe_u32", counter, self.steering(), self.random.randrange(4), 2)
        code.on_masks("mov", saved, code.exec)
        with code.repeat_while("execnz"), self.deeper(has_every_lane=False):
            self.some(1, 2)
            code.vector("v_add_u32", counter, -1, counter)
            code.vector("v_cmp_lt_i32", code.vcc, 0, counter)
            code.on_masks("and", code.exec, code.exec, code.vcc)
        code.on_masks("or", code.exec, code.exec, saved)

    def call(self):
        """The function lies in the middle of its caller, and loads stay outstanding on the way in and out."""
        code, link = self.code, self.plan.return_address
        if self.in_call:
            return
        function, after = code.new_label(), code.new_label()
        with code.hiding(link), self.deeper():
            code.settle(code.fresh)
            code.step(f"s_call_b64 {link}, {function}", "call", function)
            code.branch("", after)
            code.place(function)
            self.in_call = True
            self.some()
            self.in_call = False
            code.settle(code.fresh)
            code.step(f"s_setpc_b64 {link}", "go_back")
            code.place(after)
