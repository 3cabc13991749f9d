"""The table for Triton, where a statement works on whole tensors. Python's Triton and XLA's each supply `Operations`.

before:  asm("tanh.approx.f16x2 $0, $1;", x, pack=2)
after:   even, odd = split(x);  join(tanh(even), tanh(odd))

Triton does not say which elements share a statement. Here they are neighbours in row-major order, as on NVIDIA
wherever a thread holds that many. In a tensor that is smaller than `pack`, each is packed with copies of itself.
"""

import functools
import math
import operator
from collections.abc import Sequence
from typing import Any, Protocol

from ..amdgpu import Unserved
from ..amdgpu.builder import Builder
from ..amdgpu.values import Value, bits_of
from . import statement, syntax

_FLOAT_CLASSES = {"f": 32, "d": 64}


class Operations(Protocol):
    """Types and instructions have LLVM's names. Each result of the first three is a tensor of `shape`."""

    shape: list[int]

    def constant(self, type: str, bits: int) -> Any: ...
    def apply(self, instruction: str, type: str, *operands: Any) -> Any: ...
    def call(self, symbol: str, type: str, *operands: Any) -> Any: ...
    def reshape(self, tensor: Any, shape: list[int]) -> Any: ...
    def split(self, tensor: Any) -> Sequence[Any]: ...
    def join(self, even: Any, odd: Any) -> Any: ...


class _TensorBuilder(Builder):
    """A vector is held as an integer of its width."""

    def __init__(self, operations: Operations) -> None:
        super().__init__()
        self.operations = operations
        self.tensors: dict[str, Any] = {}

    def value(self, type: str, tensor: Any) -> Value:
        self.tensors[name := self.fresh_name()] = tensor
        return Value(self, type, name)

    def tensor(self, value: Value) -> Any:
        if value.known is None:
            return self.tensors[value.text]
        bits = self.operations.constant(f"i{value.bits}", value.known)
        return bits if value.type[0] == "i" else self.operations.apply("bitcast", value.type, bits)

    def apply(self, instruction: str, type: str, *operands: Value) -> Value:
        return self.value(type, self.operations.apply(instruction, type, *map(self.tensor, operands)))

    def call(self, type: str, name: str, *arguments: Value) -> Value:
        return self.value(type, self.operations.call(name, type, *map(self.tensor, arguments)))

    def add(self, a: Value, b: Value | int) -> Value:
        return self.binary("add", a, b)

    def unfused(self, value: Value) -> Value:
        return value if value.known is not None else self.intrinsic("arithmetic.fence", value)

    def binary(self, name: str, a: Value, b: Value | float) -> Value:
        """Triton would fuse a product with a sum. Kernels write `mul.rn` and `add.rn` to keep it from that."""
        b = self.like(a, b)
        if name in ("fadd", "fsub"):
            a, b = self.unfused(a), self.unfused(b)
        result = self.apply(name, a.type, a, b)
        return self.unfused(result) if name == "fmul" else result

    def compare(self, relation: str, a: Value, b: Value | float) -> Value:
        b = self.like(a, b)
        if relation in ("ord", "uno"):  # Python's Triton has neither
            are_numbers = self.compare("oeq", a, a) & self.compare("oeq", b, b)
            return are_numbers if relation == "ord" else ~are_numbers
        return self.apply(f"{'icmp' if a.type[0] == 'i' else 'fcmp'} {relation}", "i1", a, b)

    def select(self, condition: Value, a: Value, b: Value | float) -> Value:
        b = self.like(a, b)
        if condition.known is not None:
            return a if condition.known else b
        return self.apply("select", a.type, condition, a, b)

    def convert(self, name: str, value: Value, type: str) -> Value:
        if value.type == type:
            return value
        if name != "bitcast" and "bfloat" in (value.type, type) and "float" not in (value.type, type):
            if value.bits > 16:  # Triton goes through fp32, and would round twice
                raise Unserved(f"a PTX conversion from {value.type} to bf16")
            return self.resize(self.convert(name, value, "float"), type)
        return self.apply(name, type, value)

    def bitcast(self, value: Value, type: str) -> Value:
        return super().bitcast(value, f"i{bits_of(type)}" if type[0] == "<" else type)

    def pack(self, elements: Sequence[Value], type: str | None = None) -> Value:
        width = elements[0].bits
        whole = f"i{width * len(elements)}"
        first, *others = (self.resize(self.as_integer(each), whole) for each in elements)
        shifted = (each << width * place for place, each in enumerate(others, 1))
        return self.bitcast(functools.reduce(operator.or_, shifted, first), type or whole)

    def unpack(self, value: Value, type: str | None = None) -> list[Value]:
        type, bits = type or value.type, self.as_integer(value)
        parts = [bits >> shift if shift else bits for shift in range(0, value.bits, bits_of(type))]
        return [self.bitcast(self.resize(part, f"i{bits_of(type)}"), type) for part in parts]


def _deal(operations: Operations, tensor: Any, size: int, hands: int) -> list[Any]:
    """Hand N gets every element whose index leaves N when divided by `hands`."""
    if hands == 1:
        return [tensor]
    halves = operations.split(operations.reshape(tensor, [size // 2, 2]))
    even, odd = (_deal(operations, half, size // 2, hands // 2) for half in halves)
    return [hand for pair in zip(even, odd, strict=True) for hand in pair]


def _gather(operations: Operations, hands: list[Any], size: int) -> Any:
    if len(hands) == 1:
        return hands[0]
    even, odd = (_gather(operations, hands[first::2], size // 2) for first in (0, 1))
    return operations.reshape(operations.join(even, odd), [size])


def _check_float_classes(constraints: str, widths: list[int]) -> None:
    """For NVIDIA, some versions of LLVM convert a float of another width to the register's, and some take its bits."""
    for constraint, bits in zip(syntax.named_constraints(constraints), widths, strict=False):
        if _FLOAT_CLASSES.get(constraint.lstrip("=&"), bits) != bits:
            raise Unserved(f"the PTX constraint {constraint!r} on a value of {bits} bits")


def translate(
    operations: Operations,
    text: str,
    constraints: str,
    pack: int,
    inputs: Sequence[tuple[Any, int]],
    output_bits: Sequence[int],
) -> list[Any]:
    """Each input comes with the width of its elements. Inputs and results are tensors of integers."""
    if pack < 1 or pack & pack - 1:
        raise Unserved(f"PTX with pack={pack}, which is no power of two")
    builder, shape, size = _TensorBuilder(operations), operations.shape, math.prod(operations.shape)
    is_dealt = 1 < pack <= size
    if is_dealt:
        operations.shape = [size // pack]

    def per_register(bits: int) -> int:
        return min(max(32 // bits, 1), pack)

    registers = []
    for tensor, bits in inputs:
        hands = _deal(operations, tensor, size, pack) if is_dealt else [tensor] * pack
        values, step = [builder.value(f"i{bits}", hand) for hand in hands], per_register(bits)
        registers += [builder.pack(values[first : first + step]) for first in range(0, pack, step)]
    types = [f"i{bits * per_register(bits)}" for bits in output_bits for _ in range(pack // per_register(bits))]
    _check_float_classes(constraints, [*map(bits_of, types), *(each.bits for each in registers)])
    written, results = iter(statement.translate(builder, text, constraints, registers, types)), []
    for bits in output_bits:
        own = [next(written) for _ in range(pack // per_register(bits))]
        hands = [builder.tensor(each) for register in own for each in builder.unpack(register, f"i{bits}")]
        results.append(operations.reshape(_gather(operations, hands, size), shape) if is_dealt else hands[0])
    return results
