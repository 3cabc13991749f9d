"""Imports a test file with a guard on each statement that a rule covers. The file and its bytecode cache stay as is.

before:  self.skipTest("no TF32")                 @skipIf(on_radeon, "no LDS")
after:   if not lifts(3, locals()):               @skipIf(on_radeon and not lifts(4, locals()), "no LDS")
             self.skipTest("no TF32")
"""

import ast
import os
from collections.abc import Callable, Mapping, Sequence
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import ModuleType

from .rules import Rule

GUARD = "__rocshim_lifts__"
SKIPPING_CALLS = ("skipTest", "SkipTest", "skip")
SKIPPING_DECORATORS = {"skipIf": True, "skipif": True, "skipUnless": False}  # the value of the condition that skips

# Told the rule, and for a decorator the name of what it decorates.
Listener = Callable[[Rule, str | None], None]


def _called_name(node: ast.AST | None) -> str:
    function = node.func if isinstance(node, ast.Call) else node
    return function.attr if isinstance(function, ast.Attribute) else getattr(function, "id", "")


class _Guards(ast.NodeTransformer):
    def __init__(self, rules: Sequence[Rule]) -> None:
        self.rules = rules
        self.function = ""
        self.conditions: list[str] = []
        self.count = 0

    def _guard(self, node: ast.AST, function: str, waives: bool, decorated: str | None = None) -> ast.expr | None:
        source = "\n".join([*self.conditions, ast.unparse(node)])
        found = [i for i, rule in enumerate(self.rules) if rule.waives == waives and rule.covers(function, source)]
        if not found:
            return None
        self.count += 1
        return ast.parse(f"{GUARD}({found}, locals(), {decorated!r})", mode="eval").body

    def _guard_statement(self, statement: ast.stmt, action: ast.AST | None) -> ast.stmt:
        name = _called_name(action)
        is_assertion = isinstance(statement, ast.Assert) or name.startswith("assert")
        if name not in SKIPPING_CALLS and not is_assertion:
            return statement
        guard = self._guard(statement, self.function, is_assertion)
        if guard is None:
            return statement
        for node in ast.walk(guard):
            ast.copy_location(node, statement)
        return ast.copy_location(ast.If(ast.UnaryOp(ast.Not(), guard), [statement], []), statement)

    def _guard_decorators(self, node: ast.FunctionDef | ast.ClassDef) -> None:
        for call in node.decorator_list:
            skips_on = SKIPPING_DECORATORS.get(_called_name(call))
            if skips_on is None or not isinstance(call, ast.Call) or not call.args:
                continue
            if guard := self._guard(call, node.name, False, node.name):
                combined = (ast.And(), ast.UnaryOp(ast.Not(), guard)) if skips_on else (ast.Or(), guard)
                call.args[0] = ast.BoolOp(combined[0], [call.args[0], combined[1]])

    def visit_Expr(self, node: ast.Expr) -> ast.stmt:
        return self._guard_statement(node, node.value)

    def visit_Raise(self, node: ast.Raise) -> ast.stmt:
        return self._guard_statement(node, node.exc)

    def visit_Assert(self, node: ast.Assert) -> ast.stmt:
        return self._guard_statement(node, None)

    def visit_If(self, node: ast.If) -> ast.If:
        self.conditions.append(ast.unparse(node.test))
        node.body = [self.visit(statement) for statement in node.body]
        self.conditions.pop()
        node.orelse = [self.visit(statement) for statement in node.orelse]
        return node

    def visit_ClassDef(self, node: ast.ClassDef) -> ast.AST:
        self._guard_decorators(node)
        return self.generic_visit(node)

    def visit_FunctionDef(self, node: ast.FunctionDef) -> ast.AST:
        self._guard_decorators(node)
        outer, self.function = self.function, self.function or node.name
        self.generic_visit(node)
        self.function = outer
        return node


class _Loader(SourceFileLoader):
    def __init__(self, name: str, path: str, tree: ast.Module, rules: Sequence[Rule], listener: Listener) -> None:
        super().__init__(name, path)
        self.tree, self.rules, self.listener = tree, rules, listener

    def lifts(self, indices: list[int], variables: Mapping[str, object], decorated: str | None) -> bool:
        rule = next((self.rules[index] for index in indices if self.rules[index].applies(variables)), None)
        if rule:
            self.listener(rule, decorated)
        return rule is not None

    def exec_module(self, module: ModuleType) -> None:
        setattr(module, GUARD, self.lifts)
        exec(compile(self.tree, self.path, "exec", dont_inherit=True), vars(module))


class Finder:
    """Takes over the import of those collected files in which a rule finds something."""

    def __init__(self, rules: Sequence[Rule], listener: Listener) -> None:
        self.rules, self.listener = rules, listener
        self.stems: set[str] = set()

    def _rules_for(self, path: str) -> list[Rule]:
        return [rule for rule in self.rules if rule.covers_file(os.path.abspath(path))]

    def watch(self, path: str) -> None:
        if self._rules_for(path):
            self.stems.add(os.path.splitext(os.path.basename(path))[0])

    def find_spec(self, name: str, path: Sequence[str] | None, target: object = None) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path) if name.rpartition(".")[2] in self.stems else None
        if not spec or not spec.origin or not (rules := self._rules_for(spec.origin)):
            return None
        with open(spec.origin, "rb") as file:
            source = file.read()
        guards = _Guards(rules)
        tree = ast.fix_missing_locations(guards.visit(ast.parse(source, spec.origin)))
        if not guards.count:
            return None
        from _pytest.assertion.rewrite import rewrite_asserts

        rewrite_asserts(tree, source, spec.origin)
        spec.loader = _Loader(name, spec.origin, tree, rules, self.listener)
        return spec
