"""How skips and assertions are written, and where a file has them."""

import ast
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

Function = ast.FunctionDef | ast.AsyncFunctionDef
Assignment = ast.Assign | ast.AnnAssign | ast.AugAssign | ast.NamedExpr
SKIPS = ("skipTest", "SkipTest", "skip")
MARKS = {"skipIf": True, "skipif": True, "skipUnless": False, "skip": None}  # the value of the condition that skips
JUMPS = (ast.Return, ast.Raise, ast.Continue, ast.Break)


def called_name(node: ast.AST | None) -> str:
    function = node.func if isinstance(node, ast.Call) else node
    return function.attr if isinstance(function, ast.Attribute) else getattr(function, "id", "")


def action(node: ast.AST) -> str:
    """The name of what a simple statement calls or raises."""
    if isinstance(node, ast.Raise):
        return called_name(node.exc)
    return called_name(node.value) if isinstance(node, ast.Expr | ast.Return) else ""


def is_skip(node: ast.AST) -> bool:
    return action(node) in SKIPS and not any(called_name(each) == "mark" for each in ast.walk(node))


def _is_check_that_may_skip(node: ast.AST) -> bool:
    """Such as JAX's `self.skip_unless_sm90a()`, whose own skip is in a library."""
    return isinstance(node, ast.Expr) and action(node).startswith("skip_unless_")


def is_assertion(node: ast.AST) -> bool:
    return isinstance(node, ast.Assert) or (action(node).startswith("assert") and not isinstance(node, ast.Return))


def own_nodes(node: ast.AST) -> Iterator[ast.AST]:
    """All below `node`, but for the functions and classes that it defines."""
    for child in ast.iter_child_nodes(node):
        if not isinstance(child, Function | ast.ClassDef | ast.Lambda):
            yield child
            yield from own_nodes(child)


def gate(choice: ast.If, is_elif: bool) -> tuple[list[ast.stmt], int] | None:
    """The branch of an `if` that ends in a skip, and the skip's index there. The other branch is then the one for a GPU
    that can. After an `elif`, an `else` has no one other branch."""
    for branch in (choice.body, [] if is_elif else choice.orelse):
        for index, statement in enumerate(branch):
            if is_skip(statement) and all(_does_nothing(later) for later in branch[index + 1 :]):
                return branch, index
    return None


def _does_nothing(statement: ast.stmt) -> bool:
    return (
        isinstance(statement, (*JUMPS, ast.Pass))
        and not is_skip(statement)
        and not (isinstance(statement, ast.Return) and isinstance(statement.value, ast.Call))
    )


def is_elif(node: ast.AST, parent: ast.AST | None) -> bool:
    return isinstance(parent, ast.If) and parent.orelse == [node]


@dataclass(frozen=True)
class Site:
    kind: Literal["skip", "mark", "assertion", "return"]
    node: ast.stmt | ast.Call
    function: str  # the outermost one around it, or what it decorates; "" at the top of the file
    text: str  # its source, after the conditions of the `if`s around it
    called: str = ""  # the name of a mark


def sites(node: ast.AST, assertions: bool, function: str = "", conditions: Sequence[str] = ()) -> Iterator[Site]:
    def text() -> str:
        return "\n".join([*conditions, ast.unparse(node)])

    if isinstance(node, ast.stmt) and (is_skip(node) or _is_check_that_may_skip(node)):
        yield Site("skip", node, function, text())
        return
    if isinstance(node, ast.stmt) and assertions and is_assertion(node):
        yield Site("assertion", node, function, text())
    if isinstance(node, ast.Return) and not node.value and conditions and function.startswith("test"):
        yield Site("return", node, function, text())
    if isinstance(node, ast.Call) and called_name(node) in MARKS:
        yield Site("mark", node, function, text(), called_name(node))
    inner = function or (node.name if isinstance(node, Function) else "")
    in_body = [*conditions, ast.unparse(node.test)] if isinstance(node, ast.If) else conditions
    for field, value in ast.iter_fields(node):
        for child in value if isinstance(value, list) else [value]:
            if isinstance(child, ast.AST):
                holder = getattr(node, "name", "") if field == "decorator_list" else inner
                yield from sites(child, assertions, holder, in_body if field == "body" else conditions)
