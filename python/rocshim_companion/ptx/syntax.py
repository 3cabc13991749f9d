"""Splits inline PTX into instructions and operands."""

import ast
import functools
import operator
import re
from collections import ChainMap
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from ..amdgpu import Unserved

# A register or a literal as its text, or what stands in braces or brackets.
Operand = str | tuple["Operand", ...]

_STATEMENT = re.compile(r"(?:@\s*(!?)\s*(\S+)\s+)?([A-Za-z][\w.:]*)\s*(.*)", re.DOTALL)
_COMMENT = re.compile(r"//[^\n]*|/\*.*?\*/", re.DOTALL)
# AMD's mnemonics have an underscore and no dot.
_START = re.compile(
    r"(?:[{}\s]|[\w$]+:)*(?:\.(?:reg|pragma|local|shared|param)\b|@|[a-z][a-z0-9]*(?:\.|\s*;|\s+[\w$]+;))"
)
_NVIDIAS_CLASS = re.compile(r"(?:^|,)\s*[=&]*[fhld]\s*(?:,|$)")
_MOST_NUMBERED = 1 << 16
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
    """As opposed to AMD's assembly."""
    return bool(_START.match(_plain(text)) or _NVIDIAS_CLASS.search(constraints))


def needs_translation(text: str, constraints: str) -> bool:
    """Also an empty statement that hands its inputs on in `r`. AMD takes that for one register that all lanes share."""
    named = named_constraints(constraints)
    outputs, ties = (sum(map(test, named)) for test in (lambda each: "=" in each, str.isdigit))
    hands_on = 0 < outputs == ties and all(re.fullmatch(r"[=&]*r|\d+", each) for each in named)
    return is_ptx(text, constraints) or (hands_on and not _plain(text))


def named_constraints(constraints: str) -> list[str]:
    """Those of the outputs, then those of the inputs."""
    return [each.strip() for each in constraints.split(",") if each.strip() and "~" not in each]


def _plain(text: str) -> str:
    """Without comments, and with LLVM's `${1}` and `${:uid}` as parts of names."""
    return re.sub(r"\$\{:?(\d+|uid)\}", r"$\1", _COMMENT.sub(" ", text)).strip()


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


def _declared(statement: str) -> Iterator[str]:
    """`.reg .b32 a<2>, b` declares a0, a1 and b."""
    for name, count in re.findall(r"(?<![.\w$%])([\w$%]+)(?:\s*<\s*(\d+)\s*>)?", statement):
        if count and int(count) > _MOST_NUMBERED:
            raise Unserved(f"more than {_MOST_NUMBERED} PTX registers named {name}")
        yield from (f"{name}{index}" for index in range(int(count))) if count else [name]


@functools.lru_cache(maxsize=512)
def parse(text: str) -> tuple[Instruction, ...]:
    """Scopes and declarations are dropped. A register that hides one of an outer scope gets a name of its own."""
    instructions = []
    names: ChainMap[str, str] = ChainMap()

    def renamed(part: str) -> str:
        return re.sub(r"[\w$%]+", lambda word: names.get(word[0], word[0]), part)

    for whole in _plain(text).split(";"):
        statement = whole.lstrip("{} \t\r\n")
        for brace in re.findall("[{}]", whole.removesuffix(statement)):
            names = names.new_child() if brace == "{" else names.parents
        if statement.startswith(".reg"):
            names.update({name: f"{names[name]}%" if name in names else name for name in _declared(statement)})
        elif parts := _STATEMENT.fullmatch(statement):
            guard = parts[2] and renamed(parts[2])
            instructions.append(Instruction(parts[3], _operands(renamed(parts[4])), guard, bool(parts[1])))
        elif statement:
            raise Unserved(f"the PTX statement {statement.strip()!r}")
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
