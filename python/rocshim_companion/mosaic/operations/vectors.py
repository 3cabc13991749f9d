"""Vectors and structs, which exist only while we translate: most of these operations emit nothing."""

import functools
from typing import Any

from ...amdgpu import Unserved, floats
from ...amdgpu.values import FLOAT_BITS, Value
from ..translation import Translation, is_vector, length_of, scalar_type, translates

_INTEGER_REDUCTIONS = {"maxsi": "smax", "minsi": "smin", "maxui": "umax", "minui": "umin"}


def as_bits(translation: Translation, value: Any) -> Value:
    return translation.function.pack(value) if isinstance(value, list) else value


def from_bits(translation: Translation, bits: Value, type: Any) -> Any:
    function = translation.function
    return function.unpack(bits, scalar_type(type)) if is_vector(type) else function.bitcast(bits, scalar_type(type))


def _numbers(operation: Any, name: str) -> list[int]:
    return [getattr(each, "value", each) for each in operation.attributes[name]]


def _position(translation: Translation, operation: Any, dynamic: tuple[Value, ...]) -> Value:
    if dynamic:
        return dynamic[0]
    return translation.function.constant("i32", [*_numbers(operation, "static_position"), 0][0])


@translates("arith.bitcast", "llvm.bitcast", "vector.bitcast")
def _bitcast(translation: Translation, operation: Any, value: Any) -> Any:
    type = operation.result.type
    if isinstance(value, list) and is_vector(type) and length_of(type) == len(value):
        return [translation.function.bitcast(each, scalar_type(type)) for each in value]
    return from_bits(translation, as_bits(translation, value), type)


@translates("vector.extract", "llvm.extractelement")
def _extract(translation: Translation, operation: Any, vector: list[Value], *dynamic: Value) -> Any:
    function, position = translation.function, _position(translation, operation, dynamic)
    if is_vector(operation.result.type):
        return vector
    if position.known is not None:
        return vector[position.known % len(vector)]
    result = vector[0]
    for index, element in enumerate(vector):
        result = function.select(function.compare("eq", position, index), element, result)
    return result


@translates("llvm.insertelement")
def _insert_element(
    translation: Translation, operation: Any, vector: list[Value], value: Value, position: Value
) -> Any:
    function = translation.function
    return [function.select(function.compare("eq", position, at), value, old) for at, old in enumerate(vector)]


@translates("vector.insert")
def _insert(translation: Translation, operation: Any, value: Any, vector: list[Value], *dynamic: Value) -> Any:
    if isinstance(value, list):
        return value
    return _insert_element(translation, operation, vector, value, _position(translation, operation, dynamic))


@translates("vector.broadcast", "vector.splat", "vector.shape_cast")
def _broadcast(translation: Translation, operation: Any, value: Any) -> Any:
    elements = value if isinstance(value, list) else [value]
    return elements * (length_of(operation.result.type) // len(elements))


@translates("vector.extract_strided_slice")
def _slice(translation: Translation, operation: Any, vector: list[Value]) -> Any:
    return vector[_numbers(operation, "offsets")[0] :][: length_of(operation.result.type)]


@translates("vector.insert_strided_slice")
def _insert_slice(translation: Translation, operation: Any, part: list[Value], vector: list[Value]) -> Any:
    [start] = _numbers(operation, "offsets")
    return vector[:start] + part + vector[start + len(part) :]


@translates("vector.shuffle", "llvm.shufflevector")
def _shuffle(translation: Translation, operation: Any, first: list[Value], second: list[Value]) -> Any:
    return [(first + second)[index] for index in _numbers(operation, "mask")]


translates("vector.from_elements")(lambda translation, operation, *elements: list(elements))
translates("vector.to_elements")(lambda translation, operation, vector: tuple(vector))
translates("vector.interleave")(
    lambda translation, operation, *two: [each for pair in zip(*two, strict=True) for each in pair]
)
translates("vector.deinterleave")(lambda translation, operation, vector: (vector[0::2], vector[1::2]))


@translates("vector.reduction")
def _reduce(translation: Translation, operation: Any, vector: list[Value], *first: Value) -> Any:
    function, kind = translation.function, str(operation.attributes["kind"]).partition("<")[2].rstrip(">")
    if vector[0].type not in FLOAT_BITS and str(operation.result.type)[0] == "f":
        raise Unserved(f"a reduction of {operation.result.type}")

    def combine(a: Value, b: Value) -> Value:
        if kind in _INTEGER_REDUCTIONS:
            return function.intrinsic(_INTEGER_REDUCTIONS[kind], a, b)
        if kind.endswith("f"):
            return floats.function(function, kind[:-1], a, b)
        return function.binary("f" * (a.type in FLOAT_BITS) + kind, a, b)

    return functools.reduce(combine, [*first, *vector])


@translates("llvm.insertvalue")
def _insert_field(translation: Translation, operation: Any, struct: dict[Any, Any], value: Any) -> Any:
    return struct | {tuple(operation.attributes["position"]): value}


@translates("llvm.extractvalue")
def _field(translation: Translation, operation: Any, struct: dict[Any, Any]) -> Any:
    return struct[tuple(operation.attributes["position"])]
