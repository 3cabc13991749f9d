"""Splits inline PTX into instructions and operands."""

import ast
import functools
import operator
import re
from collections.abc import Callable
from dataclasses import dataclass

from ..amdgpu import Unserved

# A register or a literal as its text, or what stands in braces or brackets.
Operand = str | tuple["Operand", ...]

_STATEMENT = re.compile(r"(?:@\s*(!?)\s*(\S+)\s+)?([A-Za-z][\w.:]*)\s*(.*)", re.DOTALL)
_COMMENT = re.compile(r"//[^\n]*|/\*.*?\*/", re.DOTALL)
# AMD's mnemonics have an underscore and no dot.
_START = re.compile(r"(?:[{}\s]|[\w$]+:)*(?:\.(?:reg|pragma|local|shared|param)\b|@|[a-z][a-z0-9]*(?:\.|\s*;|\s+\w+;))")
_OPERATORS: dict[type, Callable[..., int]] = {
    ast.BitAnd: operator.and_,
    ast.BitOr: operator.or_,
    ast.BitXor: operator.xor,
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.LShift: lambda a, b: a << b % 64,
    ast.Invert: operator.invert,
    ast.USub: operator.neg,
}


@dataclass(frozen=True)
class Instruction:
    name: str  # whole, such as "cvt.rn.f16.f32"
    operands: tuple[Operand, ...]
    guard: str | None
    is_guard_negated: bool

    @functools.cached_property
    def words(self) -> list[str]:
        return self.name.split(".")

    def refusal(self) -> Unserved:
        return Unserved(f"the PTX instruction {self.name}")


def is_ptx(text: str, constraints: str) -> bool:
    """As opposed to AMD's assembly. Where there is no instruction, NVIDIA's classes of registers tell."""
    text = _COMMENT.sub(" ", text).strip()
    return bool(_START.match(text) if text else re.search(r"(?:^|,)\s*[=&]*[fhld]\s*(?:,|$)", constraints))


def _operands(text: str) -> tuple[Operand, ...]:
    open_groups: list[list[Operand]] = [[]]
    for token in re.findall(r"[][{}]|[^][{},\s][^][{},]*", text):
        if token in "[{":
            open_groups.append([])
        elif token not in "]}":
            open_groups[-1].append(token.strip())
        elif len(open_groups) > 1:
            group = tuple(open_groups.pop())
            open_groups[-1].append(group)
    return tuple(open_groups[0])


@functools.lru_cache(maxsize=512)
def parse(text: str) -> tuple[Instruction, ...]:
    """Scopes and the declarations of registers are dropped: a register is whatever was last written under its name."""
    text = re.sub(r"\$\{(\d+)\}", r"$\1", _COMMENT.sub(" ", text))
    instructions = []
    for statement in text.split(";"):
        statement = statement.lstrip("{} \t\r\n")
        if not statement or statement.startswith(".reg"):
            continue
        if not (parts := _STATEMENT.fullmatch(statement)):
            raise Unserved(f"the PTX statement {statement.strip()!r}")
        instructions.append(Instruction(parts[3], _operands(parts[4]), parts[2], bool(parts[1])))
    return tuple(instructions)


def _evaluate(node: ast.expr) -> int:
    match node:
        case ast.Constant(int() as number):
            return number
        case ast.UnaryOp(sign, operand) if type(sign) in _OPERATORS:
            return _OPERATORS[type(sign)](_evaluate(operand))
        case ast.BinOp(left, sign, right) if type(sign) in _OPERATORS:
            return _OPERATORS[type(sign)](_evaluate(left), _evaluate(right))
    raise SyntaxError


def integer(text: str) -> int | None:
    """The value of a constant expression, or None if this is none."""
    try:
        return _evaluate(ast.parse(re.sub(r"(?<=[0-9a-fA-F])U\b", "", text), mode="eval").body)
    except SyntaxError:
        return None
