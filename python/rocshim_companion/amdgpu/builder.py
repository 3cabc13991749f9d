"""Writes the instructions that compute values. Integer constants are folded, so that callers can ask what is known."""

import operator
import struct
from collections.abc import Callable, Sequence

from .values import FLOAT_BITS, Value, bits_of, elements_of, intrinsic_suffix, vector_of, words_for

_FOLDS: dict[str, Callable[[int, int], int]] = {
    "sub": operator.sub,
    "mul": operator.mul,
    "and": operator.and_,
    "or": operator.or_,
    "xor": operator.xor,
    "udiv": lambda a, b: b and a // b,
    "urem": lambda a, b: b and a % b,
    "shl": lambda a, b: a << min(b, 128),
    "lshr": operator.rshift,
}
_NEUTRAL = {"sub": 0, "mul": 1, "and": -1, "or": 0, "xor": 0, "udiv": 1, "shl": 0, "lshr": 0}
_RELATIONS = {"eq": operator.eq, "ne": operator.ne} | {
    sign + name: getattr(operator, name) for sign in "su" for name in ("lt", "le", "gt", "ge")
}
_PACKINGS = {"half": "<e", "float": "<f", "double": "<d"}


class Builder:
    def __init__(self) -> None:
        self.lines: list[str] = []
        self.declarations: dict[str, str] = {}
        self.names = 0

    def fresh_name(self) -> str:
        self.names += 1
        return f"v{self.names}"

    def emit(self, type: str, instruction: str) -> Value:
        value = Value(self, type, "%" + self.fresh_name())
        self.lines.append(instruction if type == "void" else f"{value.text} = {instruction}")
        return value

    def constant(self, type: str, bits: int) -> Value:
        width = bits_of(type)
        bits &= (1 << width) - 1
        return Value(self, type, str(bits) if type[0] == "i" else f"bitcast (i{width} {bits} to {type})", bits)

    def number(self, type: str, number: float) -> Value:
        """A float constant. One of type bfloat must be exact."""
        bits = int.from_bytes(struct.pack(_PACKINGS.get(type, "<f"), number), "little")
        return self.constant(type, bits >> 16 if type == "bfloat" else bits)

    def like(self, model: Value, other: Value | float) -> Value:
        if isinstance(other, Value):
            return other
        return self.number(model.type, other) if model.type in FLOAT_BITS else self.constant(model.type, int(other))

    def add(self, a: Value, b: Value | int) -> Value:
        """Constants move outwards, where an access can take them as its offset."""
        b = self.like(a, b)
        (left, first), (right, second) = a.split(), b.split()
        offset = self.constant(a.type, first + second)
        if left.known is not None:
            left, right = right, left
        if left.known is not None:
            total = offset
        else:
            base = left if right.known is not None else self.emit(a.type, f"add {left}, {right.text}")
            total = self.emit(a.type, f"add {base}, {offset.text}") if offset.known else Value(self, a.type, base.text)
            total.sum = base, offset.signed
        total.tag = a.tag or b.tag
        return total

    def binary(self, name: str, a: Value, b: Value | float) -> Value:
        b = self.like(a, b)
        if name == "add":
            return self.add(a, b)
        if a.known is not None and name in ("mul", "and", "or", "xor"):
            a, b = b, a
        if b.known is not None and name in _FOLDS:
            if a.known is not None:
                return self.constant(a.type, _FOLDS[name](a.known, b.known))
            if name in _NEUTRAL and b.known == _NEUTRAL[name] % (1 << a.bits):
                return a
            if b.known == 0 and name in ("mul", "and"):
                return b
            if name == "or" and a.most is not None and a.most < b.known & -b.known:
                return self.add(a, b)
        result = self.emit(a.type, f"{name} {a}, {b.text}")
        if b.known is not None and name == "and":
            result.most = b.known
        elif b.known is not None and name == "lshr" and a.most is not None:
            result.most = a.most >> b.known
        return result

    def compare(self, relation: str, a: Value, b: Value | float) -> Value:
        b = self.like(a, b)
        if a.type in FLOAT_BITS:
            return self.emit("i1", f"fcmp {relation} {a}, {b.text}")
        if a.known is None or b.known is None:
            return self.emit("i1", f"icmp {relation} {a}, {b.text}")
        numbers = (a.signed, b.signed) if relation[0] == "s" else (a.known, b.known)
        return self.constant("i1", _RELATIONS[relation](*numbers))

    def select(self, condition: Value, a: Value, b: Value | float) -> Value:
        b = self.like(a, b)
        if condition.known is not None:
            return a if condition.known else b
        return self.emit(a.type, f"select {condition}, {a}, {b}")

    def convert(self, name: str, value: Value, type: str) -> Value:
        return value if value.type == type else self.emit(type, f"{name} {value} to {type}")

    def resize(self, value: Value, type: str, signed: bool = False) -> Value:
        """To another type of the same kind, integer or float."""
        if value.type == type:
            return value
        is_wider = bits_of(type) > value.bits
        if type in FLOAT_BITS:
            if bits_of(type) == value.bits:
                value = self.resize(value, "float")
            return self.convert("fpext" if is_wider else "fptrunc", value, type)
        if value.known is not None:
            return self.constant(type, value.signed if signed else value.known)
        if not is_wider and value.sum:
            return self.resize(value.sum[0], type) + value.sum[1]
        return self.convert("trunc" if not is_wider else "sext" if signed else "zext", value, type)

    def bitcast(self, value: Value, type: str) -> Value:
        if value.type == type:
            return value
        if value.cast_from:
            return self.bitcast(value.cast_from, type)
        if value.known is not None:
            return self.constant(type, value.known)
        result = self.convert("bitcast", value, type)
        result.cast_from = value
        return result

    def as_integer(self, value: Value) -> Value:
        return self.bitcast(value, f"i{value.bits}")

    def call(self, type: str, name: str, *arguments: Value) -> Value:
        self.declarations[name] = f"declare {type} @{name}({', '.join(each.type for each in arguments)})"
        return self.emit(type, f"call {type} @{name}({', '.join(map(str, arguments))})")

    def intrinsic(self, name: str, first: Value, *others: Value | float) -> Value:
        """One whose result has the type of its first argument, and is named after it."""
        arguments = (self.like(first, other) for other in others)
        return self.call(first.type, f"llvm.{name}.{intrinsic_suffix(first.type)}", first, *arguments)

    def pack(self, elements: Sequence[Value], type: str | None = None) -> Value:
        """Their bits side by side, the first lowest: as words, or as `type`."""
        first, count = elements[0], len(elements)
        type = type or words_for(first.bits * count)
        if count == 1:
            return self.bitcast(first, type)
        if first.bits < 8:
            per_part = 32 // first.bits if first.bits * count % 32 == 0 else count
            part = f"i{first.bits * per_part}"
            parts = [self.constant(part, 0)] * (count // per_part)
            for index, element in enumerate(elements):
                parts[index // per_part] |= self.resize(element, part) << index % per_part * first.bits
            return self.pack(parts, type)
        vector = Value(self, vector_of(count, first.type), "poison")
        whole = first.element_of[0] if first.element_of else vector
        if whole.type == vector.type and all(each.element_of == (whole, at) for at, each in enumerate(elements)):
            return self.bitcast(whole, type)
        for index, element in enumerate(elements):
            vector = self.emit(vector.type, f"insertelement {vector}, {element}, i32 {index}")
        return self.bitcast(vector, type)

    def unpack(self, value: Value, type: str | None = None) -> list[Value]:
        """The inverse of `pack`: into elements of `type`, or a vector's own."""
        type = type or elements_of(value.type)[1]
        width = bits_of(type)
        count = value.bits // width
        if count == 1:
            return [self.bitcast(value, type)]
        if value.known is not None:
            return [self.constant(type, value.known >> index * width) for index in range(count)]
        if width < 8:
            parts = self.unpack(value, "i32") if value.bits % 32 == 0 else [self.as_integer(value)]
            return [self.resize(part >> shift, type) for part in parts for shift in range(0, part.bits, width)]
        vector = self.bitcast(value, vector_of(count, type))
        elements = [self.emit(type, f"extractelement {vector}, i32 {index}") for index in range(count)]
        for index, element in enumerate(elements):
            element.element_of = vector, index
        return elements
