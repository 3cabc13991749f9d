"""`wgmma` and `mma`, which are complete when they have been issued.

A thread's sums are those of rows `lane / 4` and 8 further in its warp's 16, and of columns `2 * (lane % 4)` and the
next in every 8. The matrix cores compute the transposed product, B times A, once for each of the two rows. With the
lanes of `lanes.py` a lane's row of A is then its thread's own, and B's columns are loaded in the order that gives it
its own columns too.
"""

import re
from collections.abc import Callable, Sequence

from ..amdgpu import Unserved
from ..amdgpu.values import Value, vector_of
from ..ptx.statement import Registers
from ..ptx.syntax import Instruction, Operand
from . import matrix_cores
from .shared import swizzled
from .translation import Translation

_FORMAT = "(f16|bf16|tf32|e4m3|e5m2|s8)"
_WGMMA = re.compile(rf"wgmma\.mma_async\.sync\.aligned\.m64n(\d+)k\d+\.(f32|f16|s32)\.{_FORMAT}\.\3")
_MMA = re.compile(rf"mma\.sync\.aligned\.m16n(8)k\d+\.row\.col\.(f32|f16|s32)\.{_FORMAT}\.\3\.\2")
_SUMS = {"f32": "float", "f16": "half", "s32": "i32"}

# A run of a row's words: its first byte, and how many.
Run = tuple[Value, int]


class _Tile:
    """An operand in shared memory. A transposed one has its rows side by side, and 16-bit elements."""

    def __init__(self, translation: Translation, descriptor: Value, is_transposed: bool) -> None:
        self.function, self.shared, self.is_transposed = translation.function, translation.shared, is_transposed
        dynamic, fields = descriptor.split()
        if dynamic.known is None and (dynamic.most is None or dynamic.most > 0x3FFF) or fields >> 49 & 7:
            raise Unserved("a wgmma descriptor whose layout is known only at run time")
        self.start = self.function.resize(dynamic, "i32") * 16 + (fields & 0x3FFF) * 16
        self.leading, self.stride = (fields >> 16 & 0x3FFF) * 16, (fields >> 32 & 0x3FFF) * 16
        self.swizzle = (16, 128, 64, 32)[fields >> 62 & 3]
        if self.swizzle == 16:
            raise Unserved("wgmma with no swizzle")

    def _offset(self, row: Value, byte: Value) -> Value:
        """Splits over a sum of rows or of bytes, if the terms have no bit in common."""
        if not self.is_transposed:
            return row // 8 * self.stride + row % 8 * self.swizzle + byte
        across = row * 2 // self.swizzle * self.leading + row * 2 % self.swizzle
        return across + byte // 16 * self.stride + byte // 2 % 8 * self.swizzle

    def _load(self, type: str, own: Value, row: int, byte: int) -> Value:
        function = self.function
        distance = own + self._offset(function.constant("i32", row), function.constant("i32", byte))
        return function.load(
            type, self.shared.data(swizzled(self.start, distance, self.swizzle)), function.constant(type, 0).bits // 8
        )

    def reader(self, own_row: Value, runs: Sequence[Run]) -> Callable[[int, int], list[list[Value]]]:
        """It gives the words of row `own_row + row`, and in a transposed tile those of the next too if asked for 2."""
        function = self.function
        starts = [(self._offset(own_row, first.split()[0]), first.split()[1], words) for first, words in runs]

        def read(row: int, rows: int) -> list[list[Value]]:
            if not self.is_transposed:
                loads = [self._load(vector_of(words, "i32"), own, row, byte) for own, byte, words in starts]
                return [[word for load in loads for word in function.unpack(load)]]
            places = [(own, byte + step) for own, byte, words in starts for step in range(0, 4 * words, 2)]
            loads = [self._load(f"i{16 * rows}", own, row, byte) for own, byte in places]
            pairs = list(zip(loads[::2], loads[1::2], strict=True))
            if rows == 1:
                return [[function.pack(pair) for pair in pairs]]
            picks = [function.constant("i32", each) for each in (0x05040100, 0x07060302)]
            return [[function.call("i32", "llvm.amdgcn.perm", b, a, pick) for a, b in pairs] for pick in picks]

        return read


class _Step:
    """What both instructions share."""

    def __init__(self, translation: Translation, instruction: Instruction, registers: Registers, form: re.Pattern[str]):
        if not (parts := form.fullmatch(instruction.name)):
            raise instruction.refusal()
        self.function, self.lanes, self.registers = translation.function, translation.lanes, registers
        self.columns, self.sum_type = int(parts[1]), _SUMS[parts[2]]
        self.product = matrix_cores.Product(self.function, self.lanes.chip, parts[3])
        self.has_whole_rows = matrix_cores.holds_whole_rows(self.lanes.chip)
        self.quarter = self.lanes.lane & 3
        self.group, self.place = matrix_cores.home_of(self.lanes.chip, self.lanes.hardware_lane & 15)

    def runs(self, as_in_registers: bool) -> list[Run]:
        if self.has_whole_rows:
            return [(self.function.constant("i32", byte), 4) for byte in (0, 16)]
        return [(self.quarter * 4 + byte, 1) for byte in (0, 16)] if as_in_registers else [(self.quarter * 8, 2)]

    def gather(self, words: Sequence[Value], first_lane: Value) -> list[Value]:
        """The row that the four threads from that lane hold."""
        quarters = range(4) if self.has_whole_rows else [self.quarter]
        return [self.lanes.shuffle(word, first_lane + quarter) for word in words for quarter in quarters]

    def rows_in_registers(self, operand: Operand) -> list[list[Value]]:
        words = [self.registers.read(each, "i32") for each in operand]
        rows = [words[0::2], words[1::2]]
        return [self.gather(row, self.lanes.lane & 28) for row in rows] if self.has_whole_rows else rows

    def read_sums(self, operand: Operand) -> list[Value]:
        if self.sum_type != "half":
            return [self.registers.read(each, self.sum_type) for each in operand]
        pairs = [self.function.unpack(self.registers.read(each, "i32"), "half") for each in operand]
        return [self.function.resize(half, "float") for pair in pairs for half in pair]

    def write_sums(self, operand: Operand, sums: list[Value]) -> None:
        if self.sum_type == "half":
            halves = [self.function.resize(each, "half") for each in sums]
            sums = [self.function.pack(halves[at : at + 2]) for at in range(0, len(halves), 2)]
        for register, value in zip(operand, sums, strict=True):
            self.registers.write(register, value)

    def accumulate(self, sums: list[Value], a: list[list[Value]], b: list[Value], columns: Sequence[int]) -> None:
        """`columns` are those of the thread's four results, less its `2 * (lane % 4)`. Any past the end are dropped."""
        function, first = self.function, self.product.operand(b, is_first=True)
        for row, second in enumerate(a):
            places = [column // 8 * 4 + 2 * row + column % 2 for column in columns if column < self.columns]
            before = [sums[place] for place in places] + [function.constant(sums[0].type, 0)] * (4 - len(places))
            after = self.product.add(function.pack(before, vector_of(4, sums[0].type)), first, second)
            if self.has_whole_rows:
                # LLVM would load all operands before the first product, and whole rows then go to scratch.
                after = function.emit(after.type, f'call {after.type} asm sideeffect "", "=v,0"({after})')
            for place, value in zip(places, function.unpack(after), strict=False):
                sums[place] = value


def wgmma(translation: Translation, instruction: Instruction, registers: Registers) -> None:
    step, lanes = _Step(translation, instruction, registers, _WGMMA), translation.lanes
    target, a, b, adds, *options = instruction.operands
    numbers = [registers.read(each, "i32").known for each in options]
    if registers.read(adds, "i1").known != 1 or numbers[:2] not in ([], [1, 1]) or None in numbers:
        raise Unserved("wgmma that negates an operand or drops the accumulator")
    transposes = [False, False, *map(bool, numbers[2:])]
    runs = step.runs(as_in_registers=isinstance(a, tuple))
    if isinstance(a, tuple):
        rows = step.rows_in_registers(a)
    else:
        own_row = (lanes.thread >> 5) % 4 * 16 + (lanes.lane >> 2)
        read = _Tile(translation, registers.read(a, "i64"), transposes[-2]).reader(own_row, runs)
        rows = read(0, 1) + read(8, 1)
    rows = [step.product.operand(row, is_first=False) for row in rows]

    sums, tile = step.read_sums(target), _Tile(translation, registers.read(b, "i64"), transposes[-1])
    # Neighbouring columns of a transposed tile come in one load, for two products.
    paired = step.columns // 32 * 32 if tile.is_transposed else 0
    read = tile.reader(step.place * 8 + step.group * 2, runs)
    for start in range(0, paired, 32):
        for odd, words in enumerate(read(start, 2)):
            step.accumulate(sums, rows, words, range(start + odd, start + 32, 8))
    for start in range(paired, step.columns, 16):
        upper = (step.place >> 1) * 8 * (start + 8 < step.columns)
        [words] = tile.reader(upper + step.group * 2 + (step.place & 1), runs)(start, 1)
        step.accumulate(sums, rows, words, [start, start + 1, start + 8, start + 9])
    step.write_sums(target, sums)


def mma(translation: Translation, instruction: Instruction, registers: Registers) -> None:
    translation.lanes.need_own_waves()  # each warp has a B of its own
    step = _Step(translation, instruction, registers, _MMA)
    target, a, b, source = instruction.operands
    if (len(a), len(b)) != (4, 2):
        raise instruction.refusal()
    rows = [step.product.operand(row, is_first=False) for row in step.rows_in_registers(a)]
    words = step.gather([registers.read(each, "i32") for each in b], (step.group * 2 + (step.place & 1)) * 4)
    sums = step.read_sums(source)
    step.accumulate(sums, rows, words, [0, 1, 8, 9])
    step.write_sums(target, sums)
