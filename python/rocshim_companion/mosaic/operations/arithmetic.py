"""`arith`, `math`, and the arithmetic of `llvm`. All work element by element."""

from collections.abc import Callable
from typing import Any

import ml_dtypes

from ...amdgpu import Unserved, floats
from ...amdgpu.function import Function
from ...amdgpu.values import FLOAT_BITS, Value
from ..translation import HANDLERS, Translation, is_vector, length_of, scalar_type, translates

_BINARY = {"addi": "add", "subi": "sub", "muli": "mul", "divui": "udiv", "divsi": "sdiv", "remui": "urem"}
_BINARY |= {"remsi": "srem", "andi": "and", "ori": "or", "xori": "xor", "shli": "shl", "shrui": "lshr", "shrsi": "ashr"}
_EXTREMES = {"maxsi": "smax", "minsi": "smin", "maxui": "umax", "minui": "umin"}
_FUNCTIONS = {f"math.{name}": name for name in (*floats.INTRINSICS, *floats.LIBRARY)}
_FUNCTIONS |= {"math.absf": "fabs", "math.powf": "pow", "arith.remf": "fmod"}
_FUNCTIONS |= {f"arith.{name}f": name for name in ("maximum", "minimum", "maxnum", "minnum")}
_INTEGER_RELATIONS = "eq ne slt sle sgt sge ult ule ugt uge".split()  # noqa: SIM905
_FLOAT_RELATIONS = "false oeq ogt oge olt ole one ord ueq ugt uge ult ule une uno true".split()  # noqa: SIM905
_NARROW_FLOATS = {"f8E4M3FN": "float8_e4m3fn", "f8E5M2": "float8_e5m2", "f8E8M0FNU": "float8_e8m0fnu"}
_NARROW_FLOATS |= {"f4E2M1FN": "float4_e2m1fn"}

Scalar = Callable[..., Value]


def _elementwise(*names: str, on_floats: bool = False) -> Callable[[Scalar], Scalar]:
    """The handler gets the function, the operation, the result's type and one element of each operand."""

    def add(compute: Scalar) -> Scalar:
        def handle(translation: Translation, operation: Any, *operands: Any) -> Any:
            if on_floats:
                _refuse_narrow_floats(operation)
            function, type = translation.function, scalar_type(operation.result.type)
            if not isinstance(operands[-1], list):
                return compute(function, operation, type, *operands)
            columns = [each if isinstance(each, list) else [each] * len(operands[-1]) for each in operands]
            return [compute(function, operation, type, *elements) for elements in zip(*columns, strict=True)]

        HANDLERS.update(dict.fromkeys(names, handle))
        return compute

    return add


def _refuse_narrow_floats(operation: Any) -> None:
    for value in (operation.operands[0], operation.result):
        if (name := str(getattr(value.type, "element_type", value.type))).startswith(("f8", "f6", "f4")):
            raise Unserved(f"the operation {operation.name} on {name}")


def _short_name(operation: Any) -> str:
    return str(operation.name).partition(".")[2]


def _constant_of(function: Function, attribute: Any) -> Value:
    type = scalar_type(attribute.type)
    if narrow := _NARROW_FLOATS.get(str(attribute.type)):
        return function.constant(type, getattr(ml_dtypes, narrow)(attribute.value).tobytes()[0])
    if type in FLOAT_BITS:
        return function.number(type, attribute.value)
    if isinstance(attribute.value, float):
        raise Unserved(f"a constant of type {attribute.type}")
    return function.constant(type, int(attribute.value))


@translates("arith.constant", "llvm.mlir.constant")
def _constant(translation: Translation, operation: Any) -> Any:
    function, value, type = translation.function, operation.attributes["value"], operation.result.type
    if not is_vector(type):
        return _constant_of(function, value)
    if value.is_splat:
        return [_constant_of(function, value.get_splat_value())] * length_of(type)
    # The bindings read the elements of only some types, and the parser those of all.
    texts = str(value).partition("[")[2].partition("]")[0].split(",")
    if len(texts) != length_of(type):
        raise Unserved(f"a constant of type {type}")
    suffix = "" if str(type.element_type) == "i1" else f" : {type.element_type}"
    return [_constant_of(function, value.parse(text + suffix, value.context)) for text in texts]


@translates("llvm.mlir.undef", "llvm.mlir.poison", "llvm.mlir.zero", "ub.poison")
def _any_value(translation: Translation, operation: Any) -> Any:
    type = operation.result.type
    if str(type).startswith("!llvm.struct"):
        return {}
    zero = translation.function.constant(scalar_type(type), 0)
    return [zero] * length_of(type) if is_vector(type) else zero


def _divide(function: Function, name: str, a: Value, b: Value) -> Value:
    """With XLA's results where LLVM has none: x / 0 has all bits set, x % 0 is x, and the least integer / -1 wraps."""
    is_zero, negates = function.compare("eq", b, 0), function.compare("eq", b, -1) & (name[0] == "s")
    result = function.binary(name, a, function.select(is_zero | negates, function.like(b, 1), b))
    if name.endswith("rem"):
        return function.select(is_zero, a, result)
    return function.select(is_zero, function.like(a, -1), function.select(negates, a * -1, result))


@_elementwise(*(f"arith.{name}" for name in _BINARY), *(f"llvm.{name}" for name in _BINARY.values()))
def _binary(function: Function, operation: Any, type: str, a: Value, b: Value) -> Value:
    name = _BINARY.get(_short_name(operation), _short_name(operation))
    if name[1:] in ("div", "rem"):
        return _divide(function, name, a, b)
    if name not in ("shl", "lshr", "ashr") or b.known is not None and b.known < a.bits:
        return function.binary(name, a, b)
    # Hopper shifts everything out where the count is too large, and AMD's chips take it modulo the width.
    shifted = function.binary(name, a, function.intrinsic("umin", b, a.bits - 1))
    return shifted if name == "ashr" else function.select(function.compare("ult", b, a.bits), shifted, 0)


@_elementwise(*(f"arith.{name}" for name in _EXTREMES))
def _extreme(function: Function, operation: Any, type: str, a: Value, b: Value) -> Value:
    return function.intrinsic(_EXTREMES[_short_name(operation)], a, b)


@_elementwise("arith.floordivsi", "arith.ceildivsi")
def _rounded_quotient(function: Function, operation: Any, type: str, a: Value, b: Value) -> Value:
    quotient, is_floor = _divide(function, "sdiv", a, b), operation.name == "arith.floordivsi"
    is_off = function.compare("ne", quotient * b, a) & function.compare("slt" if is_floor else "sge", a ^ b, 0)
    return function.select(is_off, quotient + (-1 if is_floor else 1), quotient)


@_elementwise("math.absi", "math.ctlz", "math.cttz", "math.ctpop")
def _of_bits(function: Function, operation: Any, type: str, a: Value) -> Value:
    name = _short_name(operation).replace("absi", "abs")
    return function.intrinsic(name, a, *([] if name == "ctpop" else [function.constant("i1", 0)]))


@_elementwise("arith.addf", "arith.subf", "arith.mulf", "arith.divf", on_floats=True)
def _float_binary(function: Function, operation: Any, type: str, a: Value, b: Value) -> Value:
    flags = str(operation.attributes["fastmath"])
    return function.binary(
        "f" + _short_name(operation)[:-1] + " contract" * ("contract" in flags or "<fast>" in flags), a, b
    )


@_elementwise("arith.negf", on_floats=True)
def _negate(function: Function, operation: Any, type: str, a: Value) -> Value:
    return function.emit(type, f"fneg {a}")


@_elementwise(*_FUNCTIONS, on_floats=True)
def _function(function: Function, operation: Any, type: str, *arguments: Value) -> Value:
    return floats.function(function, _FUNCTIONS[operation.name], *arguments)


@_elementwise("arith.cmpi", "arith.cmpf", on_floats=True)
def _compare(function: Function, operation: Any, type: str, a: Value, b: Value) -> Value:
    relations = _FLOAT_RELATIONS if a.type in FLOAT_BITS else _INTEGER_RELATIONS
    return function.compare(relations[operation.attributes["predicate"].value], a, b)


@_elementwise("arith.select", "llvm.select")
def _select(function: Function, operation: Any, type: str, condition: Value, a: Value, b: Value) -> Value:
    return function.select(condition, a, b)


@_elementwise("arith.extsi", "arith.index_cast", "llvm.sext")
def _resize_signed(function: Function, operation: Any, type: str, value: Value) -> Value:
    return function.resize(value, type, signed=True)


@_elementwise("arith.extui", "arith.trunci", "arith.index_castui", "llvm.zext", "llvm.trunc")
@_elementwise("llvm.ptrtoint", "llvm.inttoptr")
@_elementwise("arith.extf", "arith.truncf", on_floats=True)
def _resize(function: Function, operation: Any, type: str, value: Value) -> Value:
    if "roundingmode" in operation.attributes and operation.attributes["roundingmode"].value != 0:
        raise Unserved("a conversion that does not round to the nearest")
    return function.resize(value, type)


@_elementwise("arith.sitofp", "arith.uitofp", on_floats=True)
def _to_float(function: Function, operation: Any, type: str, value: Value) -> Value:
    return function.convert(_short_name(operation), value, type)


@_elementwise("arith.fptosi", "arith.fptoui", on_floats=True)
def _to_integer(function: Function, operation: Any, type: str, value: Value) -> Value:
    """Saturates, as Hopper and XLA do."""
    value = value if value.bits > 16 else function.resize(value, "float")
    return function.call(type, f"llvm.{_short_name(operation)}.sat.{type}.f{value.bits}", value)
