"""LLVM's types, by their spelling, and the values of a function that is being written."""

from __future__ import annotations

import functools
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from .builder import Builder

FLOAT_BITS = {"half": 16, "bfloat": 16, "float": 32, "double": 64}
_IN_INTRINSICS = {"half": "f16", "bfloat": "bf16", "float": "f32", "double": "f64"}


def vector_of(count: int, element: str) -> str:
    return f"<{count} x {element}>"


def elements_of(vector: str) -> tuple[int, str]:
    count, _, element = vector[1:-1].split()
    return int(count), element


@functools.cache
def bits_of(type: str) -> int:
    if type[0] == "<":
        count, element = elements_of(type)
        return count * bits_of(element)
    return FLOAT_BITS.get(type) or int(type[1:])


def words_for(bits: int) -> str:
    """The type in which so many bits are best moved."""
    return vector_of(bits // 32, "i32") if bits > 32 and bits % 32 == 0 else f"i{bits}"


def intrinsic_suffix(type: str) -> str:
    if type[0] == "<":
        count, element = elements_of(type)
        return f"v{count}{intrinsic_suffix(element)}"
    return _IN_INTRINSICS.get(type, type)


class Value:
    """Its operators are those of unsigned integers. An address is an integer too: i32 in LDS, i64 in global memory."""

    __slots__ = ("builder", "type", "text", "known", "sum", "most", "cast_from", "element_of", "tag")

    def __init__(self, builder: Builder, type: str, text: str, known: int | None = None) -> None:
        self.builder, self.type, self.text = builder, type, text
        self.known = known  # the bits of a constant
        self.sum: tuple[Value, int] | None = None  # it is that value plus that constant
        self.most: int | None = None  # an unsigned bound
        self.cast_from: Value | None = None  # a value with the same bits
        self.element_of: tuple[Value, int] | None = None  # a vector, and the index in it
        self.tag: object = None  # what its maker says of an address; addition hands it on

    def __str__(self) -> str:
        return f"{self.type} {self.text}"

    @property
    def bits(self) -> int:
        return bits_of(self.type)

    @property
    def signed(self) -> int:
        """The number in a constant."""
        if self.known is None:
            raise ValueError(f"{self} is not a constant")
        return self.known - (self.known >> (self.bits - 1) << self.bits)

    def split(self) -> tuple[Value, int]:
        """The part that is known only at run time, and a constant to add to it."""
        if self.known is not None:
            return self.builder.constant(self.type, 0), self.signed
        return self.sum or (self, 0)

    def __add__(self, other: Value | int) -> Value:
        return self.builder.add(self, other)

    def __sub__(self, other: Value | int) -> Value:
        return self + -other if isinstance(other, int) else self.builder.binary("sub", self, other)

    def __mul__(self, other: Value | int) -> Value:
        return self.builder.binary("mul", self, other)

    def __floordiv__(self, other: Value | int) -> Value:
        return self.builder.binary("udiv", self, other)

    def __mod__(self, other: Value | int) -> Value:
        return self.builder.binary("urem", self, other)

    def __and__(self, other: Value | int) -> Value:
        return self.builder.binary("and", self, other)

    def __or__(self, other: Value | int) -> Value:
        return self.builder.binary("or", self, other)

    def __xor__(self, other: Value | int) -> Value:
        return self.builder.binary("xor", self, other)

    def __lshift__(self, other: Value | int) -> Value:
        return self.builder.binary("shl", self, other)

    def __rshift__(self, other: Value | int) -> Value:
        return self.builder.binary("lshr", self, other)

    def __invert__(self) -> Value:
        return self ^ -1
