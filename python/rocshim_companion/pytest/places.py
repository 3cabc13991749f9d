"""Tells a skip that only keeps a test from running from one that reports how it went. Only the first may be lifted.

A skip is judged with its callers in the test's file and in covered ones, so the same holds for one in a helper.
"""

import ast
import functools
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from importlib.machinery import SourceFileLoader

from . import statuses, syntax
from .syntax import Function

LOOPS = ast.For | ast.AsyncFor | ast.While
CHECKS = re.compile("assert|check|compar|verif|expect|valid|allclose|equal|raises", re.IGNORECASE)
CATCHES_SKIPS = re.compile(r"\b(Base)?Exception\b|Skip")
ENDS_THE_TEST = (*syntax.SKIPS, "fail", "xfail")


@dataclass(frozen=True)
class Step:
    """One level of the way from a function down to a statement."""

    parent: ast.AST
    field: str
    block: list[ast.stmt]
    index: int

    @property
    def later(self) -> list[ast.stmt]:
        return self.block[self.index + 1 :]


def _holds(node: ast.AST, line: int) -> bool:
    first, last = (node.pattern, node.body[-1]) if isinstance(node, ast.match_case) else (node, node)
    return bool(first.lineno <= line <= last.end_lineno)  # type: ignore[attr-defined]


def _steps(node: ast.AST, line: int) -> Iterator[Step]:
    for field in ("body", "handlers", "orelse", "finalbody", "cases"):
        block = getattr(node, field, [])
        for index in (index for index, child in enumerate(block) if _holds(child, line)):
            yield Step(node, field, block, index)
            yield from _steps(block[index], line)
            return


def _does_work(node: ast.AST) -> bool:
    if isinstance(node, Function | ast.ClassDef | ast.Lambda) or syntax.is_skip(node) or syntax.action(node) == "print":
        return False
    return isinstance(node, ast.Call | ast.Assert | ast.Raise) or any(map(_does_work, ast.iter_child_nodes(node)))


def _acts(statement: ast.stmt) -> bool:
    """Whether it does more than ask about the GPU and skip."""
    if not isinstance(statement, ast.If):
        return _does_work(statement)
    return statuses.are_read([statement.test], statement, {}) or any(map(_acts, statement.body + statement.orelse))


def _checks(statement: ast.stmt) -> bool:
    calls = (syntax.called_name(node) for node in ast.walk(statement) if isinstance(node, ast.Call))
    return any(isinstance(node, ast.Assert) for node in ast.walk(statement)) or any(map(CHECKS.search, calls))


def _is_way_out(node: ast.AST) -> bool:
    return isinstance(node, ast.Return | ast.Continue | ast.Break) and not syntax.is_skip(node)


def _condition(choice: ast.AST) -> str:
    return ast.unparse(choice.test).removeprefix("not ") if isinstance(choice, ast.If) else ""


def _context(node: ast.AST, names: str) -> str:
    """The source of those of a `with`'s managers that have such a name."""
    managers = [item.context_expr for item in getattr(node, "items", ())]
    return " ".join(ast.unparse(each) for each in managers if re.fullmatch(names, syntax.called_name(each)))


def _swallows(node: ast.AST) -> bool:
    """Whether the function goes on after a failure in `node`. An optional import is no failure."""
    ends = [handler.body[-1] for handler in getattr(node, "handlers", ())]
    goes_on = any(not isinstance(end, ast.Raise) and syntax.action(end) not in ENDS_THE_TEST for end in ends)
    return (goes_on or bool(_context(node, "suppress"))) and any(map(_does_work, getattr(node, "body", ())))


def source(path: str) -> bytes:
    """Not by `open`, which a test may have mocked."""
    return SourceFileLoader("", path).get_data(path)


@functools.cache
def parsed(path: str) -> ast.Module:
    return ast.parse(source(path))


@functools.cache
def _functions(tree: ast.Module) -> dict[str, list[Function]]:
    found: dict[str, list[Function]] = {}
    for node in ast.walk(tree):
        if isinstance(node, Function):
            found.setdefault(node.name, []).append(node)
    return found


class Place:
    """The statement at a line."""

    def __init__(self, tree: ast.Module, line: int) -> None:
        steps = list(_steps(tree, line))
        starts = [index for index, step in enumerate(steps) if isinstance(step.parent, Function)]
        self.tree, self.line, self.steps = tree, line, steps[starts[-1] if starts else 0 :]
        self.scope: ast.AST = self.steps[0].parent if starts else tree
        self.is_nested = len(starts) > 1
        self.name: str = getattr(self.scope, "name", "")

    def _earlier(self) -> Iterator[ast.AST]:
        """What may have run before it in its function. All tests come after the top of a file."""
        loops = [step.parent.end_lineno or 0 for step in self.steps if isinstance(step.parent, LOOPS)]
        for node in ast.walk(self.scope) if self.name else ():
            if getattr(node, "lineno", self.line) < max([self.line, *loops]):
                yield node

    def is_in_handler(self) -> bool:
        return any(step.field in ("handlers", "finalbody") for step in self.steps)

    def is_caught(self) -> bool:
        for step in (step for step in self.steps if step.field == "body"):
            kinds = [
                ast.unparse(each.type) if each.type else "Exception" for each in getattr(step.parent, "handlers", ())
            ]
            if CATCHES_SKIPS.search(" ".join([*kinds, _context(step.parent, r"suppress|raises|assertRaises\w*")])):
                return True
        return False

    def follows_swallowed_failure(self) -> bool:
        around = [step.parent for step in self.steps if step.field == "body"]
        in_loop = any(isinstance(node, LOOPS) for node in around)
        if any(_swallows(node) and (in_loop or node not in around) for node in self._earlier()):
            return True
        called = {syntax.called_name(node) for node in self._earlier() if isinstance(node, ast.Call)}
        helpers = (helper for name in called for helper in _functions(self.tree).get(name, ()))
        attempts = (node for helper in helpers for node in ast.walk(helper) if _swallows(node))
        return any(syntax.is_assertion(node) for attempt in attempts for node in ast.walk(attempt))

    def reads_a_status(self) -> bool:
        conditions = [step.parent.test for step in self.steps if isinstance(step.parent, ast.If)]
        return statuses.are_read(conditions, self.scope, _functions(self.tree))

    def passes_over_work(self) -> bool:
        """Whether a GPU that can may have taken another branch that does work: of an outer `if` whose branch here only
        skips, or of another `if` with the skip's own condition."""
        for step in reversed(self.steps[:-1]):
            if not isinstance(choice := step.parent, ast.If) or any(map(_acts, step.block[: step.index] + step.later)):
                break
            body_acts, else_acts = any(map(_acts, choice.body)), any(map(_acts, choice.orelse))
            if body_acts if step.field == "orelse" else else_acts and not body_acts:
                return True
        condition = _condition(self.steps[-1].parent) if self.steps and self.name else ""
        twins = (node for node in ast.walk(self.scope) if isinstance(node, ast.If) and _condition(node) == condition)
        return any(_acts(node) for node in twins if not _holds(node, self.line))

    def other_branch(self) -> list[ast.stmt] | None:
        """What runs in place of a skip that ends a branch. None for any other statement."""
        if not self.steps or not isinstance(choice := self.steps[-1].parent, ast.If):
            return None
        gate = syntax.gate(choice, len(self.steps) > 1 and syntax.is_elif(choice, self.steps[-2].parent))
        if not gate or gate[0] is not self.steps[-1].block or not _holds(gate[0][gate[1]], self.line):
            return None
        return choice.orelse if gate[0] is choice.body else choice.body

    def is_alternative(self) -> bool:
        """For a skip that ends no branch: whether it is reached only in place of other code."""
        for step in self.steps:
            is_branch = isinstance(step.parent, ast.If)
            if step.field in ("orelse", "cases") or (isinstance(step.parent, ast.If) and step.parent.orelse):
                return True
            if is_branch and any(isinstance(later, syntax.JUMPS) for later in step.later):
                return True
        return any(
            _is_way_out(node) and getattr(node, "lineno", 0) < self.line for node in syntax.own_nodes(self.scope)
        )

    def follows_a_way_out(self) -> bool:
        """For a skip that ends a branch: whether a GPU that can would have left before it, in that branch or under the
        opposite condition."""
        choices = [step for step in self.steps if isinstance(step.parent, ast.If)]
        conditions = {_condition(step.parent) for step in choices}
        earlier: list[ast.AST] = [node for step in choices for node in step.block[: step.index]]
        twins = (node for node in self._earlier() if isinstance(node, ast.If) and _condition(node) in conditions)
        earlier += [node for node in twins if not _holds(node, self.line)]
        return any(_is_way_out(each) for node in earlier for each in syntax.own_nodes(node))

    def later(self) -> Iterator[ast.stmt]:
        """What its function would go on with."""
        blocks = [step.later for step in reversed(self.steps)]
        if (other := self.other_branch()) is not None:
            blocks[0] = other
        for statement in (statement for block in blocks for statement in block):
            yield statement
            if isinstance(statement, ast.Return) and not syntax.is_skip(statement):
                return

    def depends_on_result(self) -> bool:
        """Whether a condition around it reads a variable that its function has set by a call."""
        tests = (step.parent.test for step in self.steps if isinstance(step.parent, ast.If))
        read = {node.id for test in tests for node in ast.walk(test) if isinstance(node, ast.Name)}
        settings = (node for node in self._earlier() if isinstance(node, syntax.Assignment) and _does_work(node))
        names = (name for node in settings for name in ast.walk(node) if isinstance(name, ast.Name))
        return any(isinstance(name.ctx, ast.Store) and name.id in read for name in names)

    def has_work(self, but_for_itself: bool) -> bool:
        itself = self.steps[-1].block[self.steps[-1].index] if but_for_itself and self.steps else None
        nodes = [node for step in self.steps for node in step.block if node is not step.block[step.index]]
        for step in self.steps[1:]:
            nodes += [child for child in ast.iter_child_nodes(step.parent) if child not in step.block]  # type: ignore[misc]
        nodes += [step.block[step.index] for step in self.steps[-1:]]
        return any(_does_work(node) for node in nodes if node is not itself)


def is_stand_in(tree: ast.Module, name: str, first_line: int, overrides: bool) -> bool:
    """Whether the test that starts at that line does nothing, in place of one in a base class or in another branch."""
    for node in _functions(tree).get(name, ()):
        if min(each.lineno for each in (node, *node.decorator_list)) == first_line:
            is_chosen = any(isinstance(step.parent, ast.If) for step in _steps(tree, node.lineno))
            return (overrides or is_chosen) and not any(map(_does_work, node.body))
    return False


def obstacle(stack: Sequence[Place]) -> str:
    """Why the skip at the first place, called from the others, must stay; "" if it need not."""
    skip, outermost = stack[0], stack[-1]
    if any(place.is_in_handler() or place.follows_swallowed_failure() for place in stack):
        return "it follows a caught exception"
    if any(place.is_caught() for place in stack):
        return "the test catches it"
    if any(place.reads_a_status() for place in stack):
        return "its condition reads how something went"
    is_helper = skip.is_nested or (len(stack) > 1 and not skip.name.lower().startswith(("test", "setup")))
    is_unclear = (is_helper or skip.is_alternative()) if skip.other_branch() is None else skip.follows_a_way_out()
    if is_unclear or skip.passes_over_work():
        return "it is not clear what would run in its place"
    if not outermost.name.lower().startswith(("test", "teardown")):
        return ""
    later = [statement for place in stack for statement in place.later()]
    if not any(map(_does_work, later)):
        has_worked = any(place.has_work(but_for_itself=place is not skip) for place in stack)
        return "nothing of the test comes after it" if has_worked else ""
    if outermost.depends_on_result() and not any(map(_checks, later)):
        return "it may report a failure, and no check comes after it"
    return ""
