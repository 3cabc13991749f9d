"""`memref`, pointers, and plain loads and stores."""

import dataclasses
import itertools
import math
import operator
from collections.abc import Sequence
from typing import Any

from ...amdgpu import Unserved
from ...amdgpu.function import Variable
from ...amdgpu.values import Value, bits_of, words_for
from ..translation import Translation, is_vector, length_of, scalar_type, translates
from .host import HostAddress
from .vectors import as_bits, from_bits

_DYNAMIC, _DYNAMIC_INDEX = -(1 << 63), -(1 << 31)


@dataclasses.dataclass(frozen=True)
class MemRef:
    """Its sizes and strides are in its type. `offset` counts elements."""

    base: Value
    offset: Value


def _bits(type: Any) -> int:
    return bits_of(scalar_type(type)) * (length_of(type) if is_vector(type) else 1)


def _bytes(type: Any) -> int:
    """LLVM steps over an element of less than a byte as over a byte."""
    return math.ceil(_bits(type) / 8)


def _strides(type: Any) -> list[int]:
    strides: list[int] = type.get_strides_and_offset()[0]
    if _DYNAMIC in strides:
        raise Unserved(f"the type {type}, whose strides are known only at run time")
    return strides


def _mixed(translation: Translation, static: Sequence[int], dynamic: Sequence[Value], mark: int) -> list[Value]:
    rest = iter(dynamic)
    return [next(rest) if each == mark else translation.function.constant("i64", each) for each in static]


def _offset(memref: MemRef, type: Any, indices: Sequence[Value]) -> Value:
    return sum(map(operator.mul, indices, _strides(type)), memref.offset)


def _advanced(address: Value, count: Value, size: int) -> Value:
    function, (dynamic, constant) = address.builder, count.split()
    if count.bits < address.bits:
        dynamic, constant = function.resize(count, address.type, signed=True).split()
    return address + function.resize(dynamic, address.type) * size + constant * size


@translates("gpu.dynamic_shared_memory")
def _shared_memory(translation: Translation, operation: Any) -> MemRef:
    return MemRef(translation.function.constant("i32", 0), translation.function.constant("i64", 0))


@translates("memref.view")
def _view(translation: Translation, operation: Any, source: MemRef, shift: Value) -> MemRef:
    return MemRef(_advanced(source.base, source.offset + shift, 1), translation.function.constant("i64", 0))


@translates("memref.subview")
def _subview(translation: Translation, operation: Any, source: MemRef, *dynamic: Value) -> MemRef:
    indices = _mixed(translation, operation.attributes["static_offsets"], dynamic, _DYNAMIC)
    return MemRef(source.base, _offset(source, operation.operands[0].type, indices))


@translates("memref.reinterpret_cast")
def _reinterpret(translation: Translation, operation: Any, source: MemRef, *dynamic: Value) -> MemRef:
    return MemRef(source.base, *_mixed(translation, operation.attributes["static_offsets"], dynamic, _DYNAMIC))


@translates(
    "memref.cast", "memref.collapse_shape", "memref.expand_shape", "memref.transpose", "memref.assume_alignment"
)
def _retype(translation: Translation, operation: Any, source: MemRef) -> MemRef:
    return source


@translates("memref.extract_aligned_pointer_as_index")
def _base(translation: Translation, operation: Any, source: MemRef) -> Value:
    return translation.function.resize(source.base, "i64")


@translates("memref.extract_strided_metadata")
def _metadata(translation: Translation, operation: Any, source: MemRef) -> tuple[Any, ...]:
    function, type = translation.function, operation.operands[0].type
    numbers = (function.constant("i64", each) for each in itertools.chain(type.shape, _strides(type)))
    return MemRef(source.base, function.constant("i64", 0)), source.offset, *numbers


@translates("builtin.unrealized_conversion_cast")
def _cast(translation: Translation, operation: Any, value: Any, *others: Any) -> Any:
    if others or len(operation.results) != 1:
        raise Unserved("a conversion that Mosaic's own lowering has left")
    target = str(operation.result.type)
    if isinstance(value, MemRef) and target.startswith("!llvm.struct"):
        return {(0,): value.base, (1,): value.base, (2,): value.offset}
    if isinstance(value, MemRef) and target.startswith("!llvm.ptr"):
        return _advanced(value.base, value.offset, _bytes(operation.operands[0].type.element_type))
    if isinstance(value, dict) and target.startswith("memref"):
        return MemRef(value[1,], value[2,])
    if isinstance(value, Value) and target.startswith("memref"):
        return MemRef(value, translation.function.constant("i64", 0))
    return value


@translates("llvm.addrspacecast")
def _cast_space(translation: Translation, operation: Any, address: Value) -> Value:
    if scalar_type(operation.result.type) != address.type:
        raise Unserved("a generic pointer to shared memory")
    return address


@translates("llvm.getelementptr")
def _element_address(translation: Translation, operation: Any, address: Any, *dynamic: Value) -> Any:
    count, *deeper = _mixed(translation, operation.attributes["rawConstantIndices"], dynamic, _DYNAMIC_INDEX)
    if deeper:
        raise Unserved("llvm.getelementptr into an aggregate")
    size = _bytes(operation.attributes["elem_type"].value)
    return address + count.signed * size if isinstance(address, HostAddress) else _advanced(address, count, size)


@translates("memref.alloca")
def _variable(translation: Translation, operation: Any) -> Variable:
    if math.prod(operation.result.type.shape) != 1:
        raise Unserved("an array in a thread's local memory")
    return translation.function.variable(translation.function.constant(scalar_type(operation.result.type), 0))


def _alignment(operation: Any, natural: int) -> int:
    return int(operation.attributes["alignment"].value) if "alignment" in operation.attributes else natural


def _element(memref: MemRef, type: Any, indices: Sequence[Value]) -> tuple[Value, Value | None]:
    """Its address and, for an element that XLA packs with others into a byte, its first bit there."""
    offset, bits = _offset(memref, type, indices), _bits(type.element_type)
    if bits in (2, 4):
        return _advanced(memref.base, offset // (8 // bits), 1), offset.builder.resize(offset, "i8") * bits % 8
    return _advanced(memref.base, offset, _bytes(type.element_type)), None


@translates("memref.load", "vector.load")
def _load_element(translation: Translation, operation: Any, memref: Any, *indices: Value) -> Any:
    if isinstance(memref, Variable):
        return memref.get()
    function, type, container = translation.function, operation.result.type, operation.operands[0].type
    address, first_bit = _element(memref, container, indices)
    address, alignment = translation.reach(address), _alignment(operation, _bytes(container.element_type))
    if str(container.element_type) == "i1":  # a byte each
        stored = function.load(words_for(8 * _bits(type)), address, 1)
        flags = [function.compare("ne", each, 0) for each in function.unpack(stored, "i8")]
        return flags if is_vector(type) else flags[0]
    if first_bit and _bits(type) < 8:
        return from_bits(
            translation, function.resize(function.load("i8", address, 1) >> first_bit, f"i{_bits(type)}"), type
        )
    return from_bits(translation, function.load(words_for(_bits(type)), address, alignment), type)


@translates("memref.store", "vector.store")
def _store_element(translation: Translation, operation: Any, value: Any, memref: Any, *indices: Value) -> None:
    if isinstance(memref, Variable):
        return memref.set(value)
    function, container = translation.function, operation.operands[1].type
    if str(container.element_type) == "i1":
        value = [function.resize(each, "i8") for each in (value if isinstance(value, list) else [value])]
    address, alignment = _element(memref, container, indices)[0], _bytes(container.element_type)
    _store(translation, value, address, _alignment(operation, alignment))


def _store(translation: Translation, value: Any, address: Value, alignment: int) -> None:
    if (bits := as_bits(translation, value)).bits % 8:
        raise Unserved("a store of part of a byte")
    translation.function.store(bits, translation.reach(address), alignment)


def _plain_alignment(operation: Any, type: Any) -> int:
    if operation.attributes["ordering"].value or "volatile_" in operation.attributes:
        raise Unserved(f"an atomic or volatile {operation.name}")
    return _alignment(operation, min(_bytes(type) & -_bytes(type), 16))


@translates("llvm.load")
def _load_pointer(translation: Translation, operation: Any, address: Any) -> Any:
    if isinstance(address, HostAddress):
        return address if str(operation.result.type).startswith("!llvm.array") else address.get()
    type, address = operation.result.type, translation.reach(address)
    return from_bits(
        translation, translation.function.load(words_for(_bits(type)), address, _plain_alignment(operation, type)), type
    )


@translates("llvm.store")
def _store_pointer(translation: Translation, operation: Any, value: Any, address: Any) -> None:
    if isinstance(address, HostAddress):
        return address.set(value)
    _store(translation, value, address, _plain_alignment(operation, operation.operands[0].type))
