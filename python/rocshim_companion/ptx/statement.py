"""Translates one statement of inline assembly, given the values of its operands."""

import re
from collections.abc import Callable, Sequence

from ..amdgpu import Unserved
from ..amdgpu.builder import Builder
from ..amdgpu.values import FLOAT_BITS, Value, bits_of
from . import arithmetic, syntax
from .syntax import Instruction, Operand


class Registers:
    def __init__(self, builder: Builder, special: Callable[[str], Value | None]) -> None:
        self.builder, self.special = builder, special
        self.values: dict[str, Value] = {}
        self.ties: dict[str, str] = {}  # an input that is the same register as an output

    def fit(self, value: Value, type: str) -> Value:
        """A register may be wider or narrower than what an instruction takes from it."""
        if value.bits != bits_of(type):
            value = self.builder.resize(self.builder.as_integer(value), f"i{bits_of(type)}")
        return self.builder.bitcast(value, type)

    def held(self, operand: Operand) -> Value | None:
        if not isinstance(operand, str):
            return None
        return self.values.get(self.ties.get(operand, operand)) or self.special(operand)

    def read(self, operand: Operand, type: str) -> Value:
        if isinstance(operand, tuple):
            part = f"i{bits_of(type) // len(operand)}"
            return self.builder.pack([self.read(each, part) for each in operand], type)
        if value := self.held(operand):
            return self.fit(value, type)
        if re.fullmatch(r"0[fF][0-9a-fA-F]{8}|0[dD][0-9a-fA-F]{16}", operand):
            literal = self.builder.constant("float" if len(operand) == 10 else "double", int(operand[2:], 16))
            return self.builder.resize(literal, type) if type in FLOAT_BITS else self.fit(literal, type)
        if type in ("float", "double") and re.fullmatch(r"-?(\d+\.\d*|\.\d+|\d+(?=[eE]))([eE][-+]?\d+)?", operand):
            return self.builder.resize(self.builder.number("double", float(operand)), type)
        if type not in FLOAT_BITS and (number := syntax.integer(operand)) is not None:
            return self.builder.constant(type, number)
        raise Unserved(f"the PTX operand {operand!r}")

    def write(self, operand: Operand, value: Value, guard: Value | None = None) -> None:
        if isinstance(operand, tuple):
            for each, part in zip(operand, self.builder.unpack(value, f"i{value.bits // len(operand)}"), strict=True):
                self.write(each, part, guard)
        elif not re.fullmatch(r"[\w$%]+", operand):
            raise Unserved(f"the PTX operand {operand!r}")
        else:
            name = self.ties.get(operand, operand)
            if guard and guard.known != 1 and (before := self.values.get(name)):
                type = before.type if before.bits > value.bits else value.type
                value = self.builder.select(guard, self.fit(value, type), self.fit(before, type))
            self.values[name] = value


# Translates an instruction that is no arithmetic, under its guard, or refuses it.
Effects = Callable[[Instruction, Registers, Value], None]


def _no_effects(instruction: Instruction, registers: Registers, guard: Value) -> None:
    raise instruction.refusal()


def translate(
    builder: Builder,
    text: str,
    constraints: str,
    inputs: Sequence[Value],
    output_types: Sequence[str],
    effects: Effects = _no_effects,
    special: Callable[[str], Value | None] = lambda _: None,
) -> list[Value]:
    """The arguments are those of LLVM's `call asm`. `special` reads registers such as %clock."""
    registers = Registers(builder, special)
    named = syntax.named_constraints(constraints)
    if len(named) != (count := len(output_types) + len(inputs)):
        raise Unserved(f"PTX with {len(named)} constraints for {count} registers")
    for index, (constraint, value) in enumerate(zip(named[len(output_types) :], inputs, strict=True)):
        name = f"${len(output_types) + index}"
        if constraint.isdigit():
            registers.ties[name] = f"${constraint}"
        registers.write(name, value)
    for instruction in syntax.parse(text):
        guard = registers.read(instruction.guard, "i1") if instruction.guard else builder.constant("i1", 1)
        guard = ~guard if instruction.is_guard_negated else guard
        if instruction.words[0] in arithmetic.TABLE:
            result = arithmetic.translate(builder, instruction, registers.read)
            registers.write(instruction.operands[0], result, guard)
        else:
            effects(instruction, registers, guard)
    return [registers.read(f"${index}", type) for index, type in enumerate(output_types)]
