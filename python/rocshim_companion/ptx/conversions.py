"""PTX's `cvt`."""

from collections.abc import Callable

from ..amdgpu import floats
from ..amdgpu.builder import Builder
from ..amdgpu.values import Value, bits_of, intrinsic_suffix
from .syntax import Instruction, Operand
from .types import TYPES, Type

_TO_INTEGRAL = {"rni": "roundeven", "rzi": "trunc", "rmi": "floor", "rpi": "ceil"}
_LARGEST = {"half": 65504.0, "bfloat": float.fromhex("0x1.fep127"), "tf32": float.fromhex("0x1.ffcp127")}
_NIBBLES = "e2m1"


def saturated(builder: Builder, value: Value) -> Value:
    """To [0, 1], and a NaN to 0."""
    value = builder.select(builder.compare("ogt", value, 0.0), value, 0.0)
    return builder.select(builder.compare("olt", value, 1.0), value, 1.0)


def rectified(builder: Builder, value: Value) -> Value:
    return builder.select(builder.compare("ole", value, 0.0), builder.number(value.type, 0), value)


def _narrowed(builder: Builder, value: Value, type: str, rounding: str) -> Value:
    """The nearest number is the answer, or its neighbour is."""
    nearest = builder.resize(value, type)
    size, nearest_size = (
        floats.function(builder, "fabs", each) for each in (value, builder.resize(nearest, value.type))
    )
    bits = builder.as_integer(nearest)
    result = builder.select(builder.compare("ogt", nearest_size, size), bits - 1, bits)
    if rounding != "rz":
        outwards = builder.select(builder.compare("olt", nearest_size, size), bits + 1, bits)
        result = builder.select(builder.compare("olt" if rounding == "rm" else "ogt", value, 0.0), outwards, result)
    return builder.bitcast(result, type)


def _to_tf32(builder: Builder, value: Value, rounding: str) -> Value:
    bits = builder.as_integer(value)
    rounded = bits + 0x1000 if rounding == "rna" else bits + 0xFFF + (bits >> 13 & 1) if rounding == "rn" else bits
    return builder.select(builder.compare("ord", value, value), rounded, 0x7FFFFFFF) & ~0x1FFF


def _to_integer(builder: Builder, value: Value, target: Type) -> Value:
    """A NaN gives 0, or the top bit if either side has 64."""
    name = f"llvm.fpto{target.kind}i.sat.{target.element}.{intrinsic_suffix(value.type)}"
    result = builder.call(target.element, name, value)
    if 64 in (value.bits, result.bits):
        return builder.select(builder.compare("ord", value, value), result, 1 << result.bits - 1)
    return result


def _from_float(builder: Builder, value: Value, target: Type, modifiers: set[str]) -> Value | None:
    if "relu" in modifiers:
        value, modifiers = rectified(builder, value), modifiers - {"relu"}
    if "sat" in modifiers:  # a conversion to an integer always saturates
        value, modifiers = saturated(builder, value) if target.kind == "f" else value, modifiers - {"sat"}
    if target.kind in floats.BYTE_FORMATS:
        is_served = modifiers == {"rn", "satfinite"}
        return floats.to_byte(builder, builder.resize(value, "float"), target.kind) if is_served else None
    largest = _LARGEST.get(target.element if target.kind == "f" else target.kind)
    if "satfinite" in modifiers and largest and value.type == "float":
        for relation, bound in (("ule", largest), ("uge", -largest)):
            value = builder.select(builder.compare(relation, value, bound), value, bound)
        modifiers = modifiers - {"satfinite"}
    rounding = ".".join(modifiers)
    if rounding in _TO_INTEGRAL and target.kind in ("f", "s", "u"):
        value = builder.resize(value, "float") if value.bits == 16 else value
        value = floats.function(builder, _TO_INTEGRAL[rounding], value)
        return builder.resize(value, target.element) if target.kind == "f" else _to_integer(builder, value, target)
    if target.kind == "tf32" and value.type == "float" and rounding in ("rna", "rn", "rz"):
        return _to_tf32(builder, value, rounding)
    if target.kind == "f" and rounding in ("rz", "rm", "rp") and bits_of(target.element) < value.bits:
        return _narrowed(builder, value, target.element, rounding)
    return builder.resize(value, target.element) if target.kind == "f" and rounding in ("", "rn") else None


def _clamped(builder: Builder, value: Value, source: Type, target: Type) -> Value:
    """Into the range of `target`, but still of its own width."""
    largest = {each: (1 << each.bits - (each.kind == "s")) - 1 for each in (source, target)}
    if largest[target] < largest[source]:
        value = builder.intrinsic(f"{source.kind}min", value, largest[target])
    if source.kind == "s" and (target.kind == "u" or target.bits < source.bits):
        value = builder.intrinsic("smax", value, 0 if target.kind == "u" else ~largest[target])
    return value


def _element(builder: Builder, value: Value, source: Type, target: Type, modifiers: set[str]) -> Value | None:
    if source.kind in floats.BYTE_FORMATS:
        is_served = modifiers == {"rn"} and target.element == "half"
        return floats.from_byte(builder, value, source.kind) if is_served else None
    if source.kind == "f":
        flushes = "ftz" in modifiers
        value = floats.flushed(builder, value) if flushes and value.type == "float" else value
        result = _from_float(builder, value, target, modifiers - {"ftz"})
        return floats.flushed(builder, result) if result and flushes and result.type == "float" else result
    if source.kind in ("s", "u") and target.kind == "f" and modifiers == {"rn"}:
        return builder.convert(f"{source.kind}itofp", value, target.element)
    if source.kind in ("s", "u") and target.kind in ("s", "u") and modifiers <= {"sat"}:
        value = _clamped(builder, value, source, target) if modifiers else value
        return builder.resize(value, target.element, source.kind == "s")
    return None


def convert(builder: Builder, instruction: Instruction, read: Callable[[Operand, str], Value]) -> Value:
    """Of two sources, the first becomes the upper half. A 4-bit float is worked on as a byte with its sign on top."""
    words, operands = instruction.words, instruction.operands[:0:-1]
    if len(words) < 3 or words[-1] not in TYPES or words[-2] not in TYPES:
        raise instruction.refusal()
    target, source = TYPES[words[-2]], TYPES[words[-1]]
    if source.kind == _NIBBLES:
        nibbles = [read(operand, "i8") >> shift for operand in operands for shift in (0, 4)]
        values = [each & 7 | (each & 8) << 4 for each in nibbles]
    else:
        values = [each for operand in operands for each in builder.unpack(read(operand, source.whole), source.element)]
    converted = [each for value in values if (each := _element(builder, value, source, target, set(words[1:-2])))]
    if not len(converted) == len(values) == target.count:
        raise instruction.refusal()
    if target.kind == _NIBBLES:
        low, high = (each & 7 | each >> 4 & 8 for each in converted)
        return low | high << 4
    result = builder.pack(converted, target.whole)
    # A signed result fills a wider register with its sign.
    return builder.resize(result, "i64", True) if target.kind == "s" and target.count == 1 else result
