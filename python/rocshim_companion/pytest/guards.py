"""Puts a guard on each site that a rule matches. A skip still runs, and its guard may then catch what it raises.

before:  if on_radeon:                 after:   other = True
             self.skipTest("no TF32")           if on_radeon:
         else:                                      with guard.skip(3) as skip:
             check()                                    self.skipTest("no TF32")
                                                    other = skip.is_lifted
                                                if other:
                                                    check()

before:  skipIf(on_radeon, "no LDS")   after:   guard.mark(4, skipIf, on_radeon, "no LDS")

An assertion or an early `return` is left out if the guard says so. The guard is told which other assertions a test has,
and which it reaches.
"""

import ast
from collections.abc import Sequence
from typing import Any

from . import syntax

GUARD = "__rocshim_guard__"
SKIP = "@rocshim_skip"  # as with pytest's own variables, no program can have the name


def _read(name: str) -> ast.expr:
    return ast.Name(name, ast.Load())


def _assign(name: str, value: ast.expr) -> ast.stmt:
    return ast.Assign([ast.Name(name, ast.Store())], value)


def _call(method: str, *constants: Any) -> ast.Call:
    return ast.Call(ast.Attribute(_read(GUARD), method, ast.Load()), [*map(ast.Constant, constants)], [])


def _unless(condition: ast.expr, body: list[ast.stmt]) -> ast.stmt:
    return ast.If(ast.UnaryOp(ast.Not(), condition), body, [])


def _at(original: ast.AST, *statements: ast.stmt) -> list[ast.stmt]:
    return [ast.copy_location(statement, original) for statement in statements]


class Guards(ast.NodeTransformer):
    def __init__(self, sites: Sequence[syntax.Site]) -> None:
        self.numbers: dict[ast.AST, int] = {site.node: number for number, site in enumerate(sites)}
        self.parents: list[ast.AST | None] = [None]
        self.assertions: list[int] | None = None  # their lines, in the test that is being visited

    def visit(self, node: ast.AST) -> Any:
        parent, outer_assertions = self.parents[-1], self.assertions
        if isinstance(node, syntax.Function):
            self.assertions = [] if node.name.startswith("test") else None
        gate = syntax.gate(node, syntax.is_elif(node, parent)) if isinstance(node, ast.If) else None
        skip = gate[0][gate[1]] if gate else None
        is_in_body = isinstance(node, ast.If) and skip in node.body
        self.parents.append(node)
        self.generic_visit(node)
        self.parents.pop()
        if isinstance(node, syntax.Function) and self.assertions:
            start = int(ast.get_docstring(node) is not None)
            node.body[start:start] = _at(node.body[start], ast.Expr(_call("enter", *self.assertions)))
        self.assertions = outer_assertions
        if isinstance(node, ast.If) and skip in self.numbers:
            return self._choice(node, skip, is_in_body)
        if isinstance(node, ast.Call) and node in self.numbers:
            node.args[:0] = [ast.Constant(self.numbers[node]), node.func]
            node.func = _call("mark").func
        return self._statement(node) if isinstance(node, ast.stmt) else node

    def _statement(self, node: ast.stmt) -> list[ast.stmt]:
        is_assertion = syntax.is_assertion(node)
        if node in self.numbers and is_assertion:
            return _at(node, _unless(_call("waives", self.numbers[node]), [node]))
        if node in self.numbers and isinstance(node, ast.Return) and not node.value:
            return _at(node, _unless(_call("goes_on", self.numbers[node]), [node]))
        if node in self.numbers:
            manager = ast.withitem(_call("skip", self.numbers[node]), ast.Name(SKIP, ast.Store()))
            return _at(node, ast.With([manager], [node]))
        if is_assertion and self.assertions is not None:
            self.assertions.append(node.lineno)
            return _at(node, ast.Expr(_call("reach", node.lineno)), node)
        return [node]

    def _choice(self, choice: ast.If, skip: ast.stmt, is_in_body: bool) -> list[ast.stmt]:
        branch, other = (choice.body, choice.orelse) if is_in_body else (choice.orelse, choice.body)
        condition = choice.test if is_in_body else ast.UnaryOp(ast.Not(), choice.test)
        end = next(index for index, each in enumerate(branch) if getattr(each, "body", None) == [skip]) + 1
        takes_other = f"@rocshim_other{self.numbers[skip]}"
        after = [_assign(takes_other, ast.Attribute(_read(SKIP), "is_lifted", ast.Load()))]
        after += [_unless(_read(takes_other), branch[end:])] if branch[end:] else []
        return _at(
            choice,
            _assign(takes_other, ast.Constant(True)),
            ast.If(condition, branch[:end] + _at(skip, *after), []),
            *([ast.If(_read(takes_other), other, [])] if other else []),
        )
