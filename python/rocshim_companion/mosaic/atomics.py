"""PTX's reductions: as atomics on memory, and between two values."""

from ..amdgpu import Unserved, floats
from ..amdgpu.function import Function
from ..amdgpu.values import Value
from ..ptx.types import Type

_OF_BITS = {"and": "and", "or": "or", "xor": "xor", "exch": "xchg"}
_OF_INTEGERS = _OF_BITS | {"add": "add", "inc": "uinc_wrap", "dec": "udec_wrap"}
_NAMES = {
    "b": _OF_BITS,
    "s": _OF_INTEGERS | {"min": "min", "max": "max"},
    "u": _OF_INTEGERS | {"min": "umin", "max": "umax"},
    "f": {"add": "fadd", "min": "fmin", "max": "fmax"},
}
OPERATIONS = set(_NAMES["s"])


def _name(operation: str, kind: str) -> str:
    if operation not in _NAMES.get(kind, ()):
        raise Unserved(f"the reduction {operation!r} on this type")
    return _NAMES[kind][operation]


def update(function: Function, operation: str, type: Type, address: Value, value: Value, scope: str) -> Value:
    """On one element."""
    return function.update(_name(operation, type.kind), address, value, scope)


def combine(function: Function, operation: str, kind: str, a: Value, b: Value) -> Value:
    if operation not in ("min", "max"):
        return function.binary(_name(operation, kind), a, b)
    return (
        floats.function(function, f"{operation}num", a, b)
        if kind == "f"
        else function.intrinsic(kind + operation, a, b)
    )
