"""The table of PTX instructions that only compute. A row works on one element; packed types apply it to each."""

import functools
import operator
from collections.abc import Callable
from dataclasses import dataclass

from ..amdgpu import Unserved, floats
from ..amdgpu.builder import Builder
from ..amdgpu.values import Value
from . import conversions
from .syntax import Instruction, Operand
from .types import TYPES


@dataclass(frozen=True)
class Use:
    builder: Builder
    name: str
    kind: str
    modifiers: frozenset[str]


@dataclass(frozen=True)
class Row:
    kinds: str
    sources: tuple[str, ...]  # the type of each, where "t" is the instruction's own
    modifiers: frozenset[str]
    compute: Callable[..., Value]


TABLE: dict[str, list[Row]] = {"cvt": []}
Compute = Callable[..., Value]


def row(names: str, kinds: str, sources: str, modifiers: str = "") -> Callable[[Compute], Compute]:
    def add(compute: Compute) -> Compute:
        for name in names.split():
            TABLE.setdefault(name, []).append(Row(kinds, (*sources.split(),), frozenset(modifiers.split()), compute))
        return compute

    return add


row("mov", "bsuf", "t")(lambda use, a: a)
row("selp", "bsuf", "t t i1")(lambda use, a, b, condition: use.builder.select(condition, a, b))
row("and or xor", "b", "t t")(lambda use, a, b: use.builder.binary(use.name, a, b))
row("not", "b", "t")(lambda use, a: ~a)
row("add sub", "su", "t t")(lambda use, a, b: use.builder.binary(use.name, a, b))
row("min max", "su", "t t")(lambda use, a, b: use.builder.intrinsic(use.kind + use.name, a, b))
row("neg", "s", "t")(lambda use, a: use.builder.constant(a.type, 0) - a)
row("abs", "s", "t")(lambda use, a: use.builder.intrinsic("smax", a, ~a + 1))
row("brev", "b", "t")(lambda use, a: use.builder.intrinsic("bitreverse", a))
row("popc", "b", "t")(lambda use, a: use.builder.intrinsic("ctpop", a))
row("cnot", "b", "t")(lambda use, a: use.builder.resize(use.builder.compare("eq", a, 0), a.type))
row("add sub mul", "f", "t t", "rn ftz sat")(lambda use, a, b: use.builder.binary("f" + use.name, a, b))
row("div", "f", "t t", "rn full approx ftz")(lambda use, a, b: use.builder.binary("fdiv", a, b))
row("rcp", "f", "t", "rn approx ftz")(lambda use, a: use.builder.binary("fdiv", use.builder.number(a.type, 1), a))
row("neg", "f", "t", "ftz")(lambda use, a: use.builder.bitcast(use.builder.as_integer(a) ^ 1 << a.bits - 1, a.type))
row("copysign", "f", "t t")(lambda use, a, b: _with_sign(use.builder, use.builder.as_integer(a), b))
row("abs", "f", "t", "ftz")(lambda use, a: _with_sign(use.builder, use.builder.constant(f"i{a.bits}", 0), a))
row("sqrt rsqrt sin cos tanh", "f", "t", "rn approx ftz")(lambda use, a: floats.function(use.builder, use.name, a))
row("ex2", "f", "t", "approx ftz")(lambda use, a: floats.function(use.builder, "exp2", a))
row("lg2", "f", "t", "approx ftz")(lambda use, a: floats.function(use.builder, "log2", a))

# These flush subnormals in the hardware, and so need no more.
_NATIVE = {"ex2.approx.ftz.f32": "amdgcn.exp2", "lg2.approx.ftz.f32": "amdgcn.log"}


def _with_sign(builder: Builder, bits: Value, value: Value) -> Value:
    sign = 1 << value.bits - 1
    return builder.bitcast(bits & sign | builder.as_integer(value) & ~sign, value.type)


@row("fma mad", "f", "t t t", "rn ftz sat relu")
def _fused(use: Use, a: Value, b: Value, c: Value) -> Value:
    """bf16 is computed in fp32. A sum that has only been rounded to a tie is moved off it, towards the exact one."""
    builder = use.builder
    call = functools.partial(floats.function, builder)
    if a.type != "bfloat":
        return call("fma", a, b, c)
    a, b, c = (builder.resize(each, "float") for each in (a, b, c))
    total = call("fma", a, b, c)
    lost = builder.select(
        builder.compare("ogt", call("fabs", c), call("fabs", builder.binary("fmul", a, b))),
        call("fma", a, b, builder.binary("fsub", c, total)),
        builder.binary("fadd", call("fma", a, b, builder.binary("fmul", total, -1.0)), c),
    )
    bits = builder.as_integer(total)
    moved = builder.select(builder.compare("slt", builder.as_integer(lost) ^ bits, 0), bits - 1, bits + 1)
    is_false_tie = builder.compare("eq", bits & 0xFFFF, 0x8000) & builder.compare("one", lost, 0.0)
    return builder.resize(builder.bitcast(builder.select(is_false_tie, moved, bits), "float"), "bfloat")


@row("min max", "f", "t t", "NaN ftz xorsign abs")
def _extreme(use: Use, a: Value, b: Value) -> Value:
    builder, name = use.builder, use.name + ("imum" if "NaN" in use.modifiers else "num")
    if not use.modifiers & {"xorsign", "abs"}:  # which come together
        return floats.function(builder, name, a, b)
    sizes = (_with_sign(builder, builder.constant(f"i{a.bits}", 0), each) for each in (a, b))
    return _with_sign(builder, builder.as_integer(a) ^ builder.as_integer(b), floats.function(builder, name, *sizes))


@row("clz", "b", "t")
def _leading_zeros(use: Use, a: Value) -> Value:
    backwards = use.builder.intrinsic("bitreverse", a)
    return use.builder.intrinsic("ctpop", ~backwards & backwards - 1)


@row("div rem", "su", "t t")
def _divide(use: Use, a: Value, b: Value) -> Value:
    """PTX leaves open what a division by zero gives, but LLVM would take it for unreachable."""
    return use.builder.binary(use.kind + use.name, a, use.builder.select(use.builder.compare("ne", b, 0), b, 1))


def _upper_product(use: Use, a: Value, b: Value) -> Value:
    """Of 64 bits, by halves: Triton has no wider integer."""
    (a_low, a_high), (b_low, b_high) = ((each & 0xFFFFFFFF, each >> 32) for each in (a, b))
    middle = a_high * b_low + (a_low * b_low >> 32)
    upper = a_high * b_high + (middle >> 32) + (a_low * b_high + (middle & 0xFFFFFFFF) >> 32)
    return upper - (a >> 63) * b - (b >> 63) * a if use.kind == "s" else upper


@row("mul", "su", "t t", "lo hi wide")
def _multiply(use: Use, a: Value, b: Value) -> Value:
    if not use.modifiers & {"hi", "wide"}:
        return a * b
    if a.bits == 64:
        return _upper_product(use, a, b)
    a, b = (use.builder.resize(each, f"i{2 * a.bits}", use.kind == "s") for each in (a, b))
    return a * b if "wide" in use.modifiers else a * b >> a.bits // 2


row("mad", "su", "t t t", "lo hi")(lambda use, a, b, c: use.builder.resize(_multiply(use, a, b), a.type) + c)


def _shift(builder: Builder, direction: str, kind: str, a: Value, count: Value) -> Value:
    """A count past the width shifts everything out."""
    within = builder.resize(builder.intrinsic("umin", count, a.bits - 1), a.type)
    if (direction, kind) == ("shr", "s"):
        return builder.binary("ashr", a, within)
    return builder.select(builder.compare("ult", count, a.bits), a << within if direction == "shl" else a >> within, 0)


row("shl shr", "bsu", "t i32")(lambda use, a, count: _shift(use.builder, use.name, use.kind, a, count))


@row("shf", "b", "t t i32", "l r wrap clamp")
def _funnel(use: Use, low: Value, high: Value, count: Value) -> Value:
    builder = use.builder
    count = builder.resize(count & 31 if "wrap" in use.modifiers else builder.intrinsic("umin", count, 32), "i64")
    both = builder.pack([low, high], "i64")
    return builder.resize(both << count >> 32 if "l" in use.modifiers else both >> count, "i32")


def _ones(builder: Builder, type: str, count: Value) -> Value:
    return ~_shift(builder, "shl", "b", builder.constant(type, -1), count & 0xFF)


@row("bfe", "su", "t i32 i32")
def _extract(use: Use, a: Value, start: Value, length: Value) -> Value:
    builder = use.builder
    field, mask = _shift(builder, "shr", use.kind, a, start & 0xFF), _ones(builder, a.type, length)
    if use.kind == "u":
        return field & mask
    return builder.select(builder.compare("ne", field & (mask ^ mask >> 1), 0), field | ~mask, field & mask)


@row("bfi", "b", "t t i32 i32")
def _insert(use: Use, field: Value, into: Value, start: Value, length: Value) -> Value:
    builder = use.builder
    field, mask = (
        _shift(builder, "shl", "b", each, start & 0xFF) for each in (field, _ones(builder, into.type, length))
    )
    return field & mask | into & ~mask


@row("lop3", "b", "t t t i32")
def _look_up(use: Use, a: Value, b: Value, c: Value, table: Value) -> Value:
    if table.known is None:
        raise Unserved("the PTX instruction lop3 with a table that is no constant")
    rows = [index for index in range(8) if table.known >> index & 1]
    terms = [(a if index & 4 else ~a) & (b if index & 2 else ~b) & (c if index & 1 else ~c) for index in rows]
    return functools.reduce(operator.or_, terms, use.builder.constant(a.type, 0))


@row("prmt", "b", "i32 i32 i32")
def _permute(use: Use, low: Value, high: Value, selector: Value) -> Value:
    """Each nibble of the selector picks a byte, or with its top bit that byte's sign."""
    builder, places = use.builder, range(4)
    picks = functools.reduce(operator.or_, ((selector >> 4 * at & 7) << 8 * at for at in places))
    as_signs = functools.reduce(operator.or_, ((selector >> 4 * at + 3 & 1) << 8 * at for at in places))
    picked = builder.call("i32", "llvm.amdgcn.perm", high, low, picks)
    return picked & ~(as_signs * 0xFF) | (picked >> 7 & as_signs) * 0xFF


_SIGNLESS = {"eq": "eq", "ne": "ne", "lo": "ult", "ls": "ule", "hi": "ugt", "hs": "uge"}
_ORDERED = ("eq", "ne", "lt", "le", "gt", "ge")
_OF_FLOATS = {"num": "ord", "nan": "uno"} | {f"{each}u": f"u{each}" for each in _ORDERED}


@row("setp", "bsu", "t t", " ".join([*_SIGNLESS, *_ORDERED]))
@row("setp", "f", "t t", " ".join([*_OF_FLOATS, *_ORDERED, "ftz"]))
def _compare(use: Use, a: Value, b: Value) -> Value:
    if len(use.modifiers - {"ftz"}) != 1:
        raise Unserved("the PTX instruction setp without exactly one comparison")
    [relation] = use.modifiers - {"ftz"}
    if use.kind == "f":
        return use.builder.compare(_OF_FLOATS.get(relation, f"o{relation}"), a, b)
    return use.builder.compare(_SIGNLESS.get(relation, ("s" if use.kind == "s" else "u") + relation), a, b)


def translate(builder: Builder, instruction: Instruction, read: Callable[[Operand, str], Value]) -> Value:
    name, *modifiers = instruction.words
    if name == "cvt":
        return conversions.convert(builder, instruction, read)
    type = TYPES.get(modifiers.pop()) if modifiers else None
    chosen = next((each for each in TABLE[name] if type and type.kind in [*each.kinds]), None)
    operands = instruction.operands[1:]
    if not type or not chosen or not chosen.modifiers.issuperset(modifiers) or len(operands) != len(chosen.sources):
        raise instruction.refusal()
    if (name == "setp" and type.count > 1) or ("wide" in modifiers and type.bits > 32):
        raise instruction.refusal()
    if instruction.name in _NATIVE:
        return builder.intrinsic(_NATIVE[instruction.name], read(operands[0], "float"))
    use = Use(builder, name, type.kind, frozenset(modifiers))

    def compute(*values: Value) -> Value:
        if "ftz" not in modifiers:
            result = chosen.compute(use, *values)
        else:
            result = chosen.compute(use, *(floats.flushed(builder, each) for each in values))
            result = result if name == "setp" else floats.flushed(builder, result)
        if "relu" in modifiers:
            return conversions.rectified(builder, result)
        return conversions.saturated(builder, result) if "sat" in modifiers else result

    columns = [
        builder.unpack(read(operand, type.whole), type.element) if source == "t" else [read(operand, source)]
        for operand, source in zip(operands, chosen.sources, strict=True)
    ]
    if any(len(column) != type.count for column in columns):
        raise instruction.refusal()
    results = [compute(*values) for values in zip(*columns, strict=True)]
    return results[0] if type.count == 1 else builder.pack(results)
