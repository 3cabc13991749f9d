"""PTX's `cvt`."""

from collections.abc import Callable

from ..amdgpu import floats
from ..amdgpu.builder import Builder
from ..amdgpu.values import Value, intrinsic_suffix
from .syntax import Instruction, Operand
from .types import TYPES, Type

_TO_INTEGRAL = {"rni": "roundeven", "rzi": "trunc", "rmi": "floor", "rpi": "ceil"}


def _element(builder: Builder, value: Value, source: Type, target: Type, modifiers: set[str]) -> Value | None:
    is_signed, integral = source.kind == "s", next((_TO_INTEGRAL[each] for each in modifiers & {*_TO_INTEGRAL}), None)
    if source.kind in floats.BYTE_FORMATS:
        is_served = modifiers == {"rn"} and target.element == "half"
        return floats.from_byte(builder, value, source.kind) if is_served else None
    if source.kind == "f" and target.kind in floats.BYTE_FORMATS and modifiers == {"rn", "satfinite"}:
        return floats.to_byte(builder, builder.resize(value, "float"), target.kind)
    if source.kind == "f" and target.kind == "f" and modifiers <= {"rn"}:
        return builder.resize(value, target.element)
    if source.kind == "f" and integral and len(modifiers - {"sat"} if target.kind != "f" else modifiers) == 1:
        value = floats.function(builder, integral, builder.resize(value, "float") if value.bits == 16 else value)
        if target.kind == "f":
            return builder.resize(value, target.element)
        if target.kind in ("s", "u"):
            name = f"llvm.fpto{target.kind}i.sat.{target.element}.{intrinsic_suffix(value.type)}"
            return builder.call(target.element, name, value)
    if source.kind in ("s", "u") and target.kind == "f" and modifiers == {"rn"}:
        return builder.convert("sitofp" if is_signed else "uitofp", value, target.element)
    if source.kind in ("s", "u") and target.kind in ("s", "u") and not modifiers:
        return builder.resize(value, target.element, is_signed)
    return None


def convert(builder: Builder, instruction: Instruction, read: Callable[[Operand, str], Value]) -> Value:
    """Of two sources, the first becomes the upper half."""
    words, operands = instruction.words, instruction.operands[:0:-1]
    if len(words) < 3 or words[-1] not in TYPES or words[-2] not in TYPES:
        raise instruction.refusal()
    target, source = TYPES[words[-2]], TYPES[words[-1]]
    values = [each for operand in operands for each in builder.unpack(read(operand, source.whole), source.element)]
    converted = [_element(builder, value, source, target, set(words[1:-2])) for value in values]
    if len(converted) != target.count or None in converted:
        raise instruction.refusal()
    result = builder.pack([each for each in converted if each], target.whole)
    # A signed result fills a wider register with its sign.
    return builder.resize(result, "i64", True) if target.kind == "s" and target.count == 1 else result
