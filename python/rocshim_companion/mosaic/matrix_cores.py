"""One product of 16 x 16 results on a chip's matrix cores, in a wave of 64, over 32 bytes of depth.

Hardware lane `16 * group + slot` supplies row `slot` of both operands. The four groups each hold two of a row's eight
words, in any order that is the same in both operands; on gfx11 every lane holds all eight. The lane gets the results
for its row of the second operand and four rows of the first.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from ..amdgpu import Unserved, floats
from ..amdgpu.builder import Builder
from ..amdgpu.values import Value

Words = Sequence[Value]


@dataclass(frozen=True)
class Instruction:
    name: str
    operand: str  # its type
    words: int


def _mfma(name: str, operand: str, words: int) -> Instruction:
    return Instruction(f"llvm.amdgcn.mfma.{name}", operand, words)


def _wmma(name: str, operand: str, words: int) -> Instruction:
    return Instruction(f"llvm.amdgcn.wmma.{name}", operand, words)


_GFX908 = {
    "f16": _mfma("f32.16x16x16f16", "<4 x half>", 2),
    "s8": _mfma("i32.16x16x16i8", "i32", 1),
    "tf32": _mfma("f32.16x16x4f32", "float", 1),
}
_GFX90A = _GFX908 | {"bf16": _mfma("f32.16x16x16bf16.1k", "<4 x i16>", 2)}
_GFX942 = _GFX90A | {"s8": _mfma("i32.16x16x32.i8", "i64", 2)}

# By the start of the chip's name. The 8-bit floats of gfx942 are not OCP's.
INSTRUCTIONS = {
    "gfx908": _GFX908,
    "gfx90a": _GFX90A,
    "gfx942": _GFX942,
    "gfx950": _GFX942
    | {"e4m3": _mfma("f32.16x16x32.fp8.fp8", "i64", 2), "e5m2": _mfma("f32.16x16x32.bf8.bf8", "i64", 2)},
    "gfx11": {
        "f16": _wmma("f32.16x16x16.f16.v4f32.v16f16", "<16 x half>", 8),
        "bf16": _wmma("f32.16x16x16.bf16.v4f32.v16i16", "<16 x i16>", 8),
        "s8": _wmma("i32.16x16x16.iu8.v4i32.v4i32", "<4 x i32>", 4),
    },
    "gfx120": {
        "f16": _wmma("f32.16x16x16.f16.v4f32.v4f16", "<4 x half>", 2),
        "bf16": _wmma("f32.16x16x16.bf16.v4f32.v4i16", "<4 x i16>", 2),
        "s8": _wmma("i32.16x16x16.iu8.v4i32.i32", "i32", 1),
        "e4m3": _wmma("f32.16x16x16.fp8.fp8.v4f32.i32", "i32", 1),
        "e5m2": _wmma("f32.16x16x16.bf8.bf8.v4f32.i32", "i32", 1),
    },
}
_TF32_BITS = 0xFFFFE000


def holds_whole_rows(chip: str) -> bool:
    return chip.startswith("gfx11")


def home_of(chip: str, slot: Value) -> tuple[Value, Value]:
    """The group of lanes that gets the results of the first operand's row `slot`, and which of its four they are."""
    if holds_whole_rows(chip):
        return slot & 3, slot >> 2
    return (slot >> 3 | (slot >> 1) & 2 if chip.startswith("gfx12") else slot >> 2), slot & 3


def _as_halves(builder: Builder, word: Value, format: str) -> list[Value]:
    halves = [floats.from_byte(builder, byte, format) for byte in builder.unpack(word, "i8")]
    return [builder.pack(halves[:2]), builder.pack(halves[2:])]


def _as_two_bf16(builder: Builder, word: Value, is_first: bool) -> list[Value]:
    """A TF32 number is exactly `high + low`. The four products leave out an infinity but for `high * high`."""
    is_finite = builder.compare("ne", word & 0x7F800000, 0x7F800000)
    value, high = (builder.bitcast(word & mask, "float") for mask in (_TF32_BITS, 0xFFFF0000))
    low = builder.select(is_finite, builder.as_integer(builder.binary("fsub", value, high)) >> 16, 0)
    finite = builder.select(is_finite, word >> 16, 0)
    if is_first:
        return [word >> 16 | low << 16, finite | low << 16]
    return [word >> 16 | finite << 16, low | low << 16]


class Product:
    def __init__(self, builder: Builder, chip: str, format: str) -> None:
        self.builder = builder
        served = next((table for start, table in INSTRUCTIONS.items() if chip.startswith(start)), {})
        self.widen: Callable[[Value, bool], list[Value]] = lambda word, _: [
            word & _TF32_BITS if format == "tf32" else word
        ]
        native = format
        if format not in served and format in floats.BYTE_FORMATS:
            native, self.widen = "f16", lambda word, _: _as_halves(builder, word, format)
        elif format not in served and format == "tf32":
            native, self.widen = "bf16", lambda word, is_first: _as_two_bf16(builder, word, is_first)
        if native not in served:
            raise Unserved(f"a matrix product of {format} on {chip}, which has no matrix instruction for it")
        self.instruction = served[native]

    def operand(self, words: Words, is_first: bool) -> list[Value]:
        """One for each instruction of the product."""
        words, step = [each for word in words for each in self.widen(word, is_first)], self.instruction.words
        return [self.builder.pack(words[at : at + step], self.instruction.operand) for at in range(0, len(words), step)]

    def add(self, sums: Value, first: Sequence[Value], second: Sequence[Value]) -> Value:
        builder, name = self.builder, self.instruction.name
        is_signed, saturates, plain = builder.constant("i1", 1), builder.constant("i1", 0), builder.constant("i32", 0)
        for a, b in zip(first, second, strict=True):
            if ".mfma." in name:
                sums = builder.call(sums.type, name, a, b, sums, plain, plain, plain)
            elif ".iu8." in name:
                sums = builder.call(sums.type, name, is_signed, a, is_signed, b, sums, saturates)
            else:
                sums = builder.call(sums.type, name, a, b, sums)
        return sums
