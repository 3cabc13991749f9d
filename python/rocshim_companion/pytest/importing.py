"""Imports a file with guards, if a rule finds something in it. The file and its bytecode cache stay as is."""

import ast
import functools
import os
import sys
import unittest
from collections.abc import Callable, Iterator, Sequence
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import FrameType, ModuleType
from typing import Any

import pytest

from ..mosaic import CUDA_VERSIONS
from . import guards, marks, places, syntax
from .lifting import Lifter, Record
from .rules import Rule

SKIPPED = (pytest.skip.Exception, unittest.SkipTest)


class _Skip:
    """Runs around a statement that may raise a skip."""

    def __init__(self, lifts: Callable[[str], bool]) -> None:
        self.lifts, self.is_lifted = lifts, False

    def __enter__(self) -> "_Skip":
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> bool:
        self.is_lifted = isinstance(error, SKIPPED) and self.lifts(str(error))
        del self.lifts  # it holds the frame that holds this, and so the test's buffers
        return self.is_lifted


def _frames(frame: FrameType | None) -> Iterator[FrameType]:
    while frame:
        yield frame
        frame = frame.f_back


def _variables(rules: Sequence[Rule], frame: FrameType) -> dict[str, object]:
    return {name: frame.f_locals[name] for rule in rules for name in rule.values if name in frame.f_locals}


@functools.cache
def _obstacle(stack: tuple[tuple[str, int], ...]) -> str:
    try:
        return places.obstacle([places.Place(places.parsed(path), line) for path, line in stack])
    except (OSError, SyntaxError, ValueError):
        return "the source of its caller cannot be read"


class Guard:
    """What the guards of one file call, each with the number of its site."""

    def __init__(self, lifter: Lifter, path: str, found: Sequence[tuple[syntax.Site, list[Rule]]]) -> None:
        self.lifter, self.path, self.found = lifter, path, found

    def _rules(self, number: int, frame: FrameType) -> list[Rule]:
        site, rules = self.found[number]
        return self.lifter.candidates(rules, [site.function], _variables(rules, frame))

    def skip(self, number: int) -> _Skip:
        frame, is_handling = sys._getframe(1), sys.exc_info()[0] is not None
        line = self.found[number][0].node.lineno

        def lifts(reason: str) -> bool:
            if not (rules := self._rules(number, frame)):
                return False
            files = {self.path, *self.lifter.imports, *([str(self.lifter.item.path)] if self.lifter.item else [])}
            callers = [(each.f_code.co_filename, each.f_lineno) for each in _frames(frame.f_back)]
            obstacle = _obstacle(((self.path, line), *(each for each in callers if each[0] in files)))
            obstacle = "it follows a caught exception" if is_handling else obstacle
            return self.lifter.lifts(rules, reason, self.path, line, obstacle)

        return _Skip(lifts)

    def goes_on(self, number: int) -> bool:
        line, rules = self.found[number][0].node.lineno, self._rules(number, sys._getframe(1))
        return self.lifter.lifts(rules, "it returns early", self.path, line, _obstacle(((self.path, line),)))

    def waives(self, number: int) -> bool:
        return self.lifter.waives(self._rules(number, sys._getframe(1)))

    def mark(self, number: int, make: Callable[..., Any], /, *args: Any, **keywords: Any) -> Any:
        site, rules = self.found[number]
        origin = marks.Origin(rules, site.function, _variables(rules, sys._getframe(1)), self.path, site.node.lineno)
        return marks.made(self.lifter, origin, syntax.MARKS[site.called], make, args, keywords)

    def reach(self, line: int) -> None:
        self.lifter.record.unreached.discard((self.path, line))
        self.lifter.record.has_checked = True

    def enter(self, *lines: int) -> None:
        self.lifter.record.unreached |= {(self.path, line) for line in lines}


class _Loader(SourceFileLoader):
    def __init__(self, name: str, guard: Guard, tree: ast.Module) -> None:
        super().__init__(name, guard.path)
        self.guard, self.tree = guard, tree

    def exec_module(self, module: ModuleType) -> None:
        setattr(module, guards.GUARD, self.guard)
        lifter = self.guard.lifter
        outer, lifter.record = lifter.record, lifter.imports.setdefault(os.path.realpath(self.path), Record())
        try:
            exec(compile(self.tree, self.path, "exec", dont_inherit=True), vars(module))
        except Exception:
            if lift := lifter.doubt_liveness():
                pytest.skip(lift.reason, allow_module_level=True)
            raise
        finally:
            lifter.record = outer
        # JAX's tests of Mosaic ask this only past the skips that a built-in rule lifts.
        if vars(module).get("cuda_versions", True) is None and any(
            rule.is_built_in and "mosaic.core" in rule.needs for rule in lifter.rules_for(self.path)
        ):
            vars(module)["cuda_versions"] = CUDA_VERSIONS


class Finder:
    def __init__(self, lifter: Lifter, config: pytest.Config) -> None:
        self.lifter, self.config = lifter, config
        self.stems: set[str] = set()

    def _found(self, tree: ast.Module, rules: Sequence[Rule]) -> list[tuple[syntax.Site, list[Rule]]]:
        """Every mark, so that none of the file's is taken for another's, and each statement that a rule may cover."""
        sites = list(syntax.sites(tree, assertions=any(rule.waives for rule in rules)))
        found: list[tuple[syntax.Site, list[Rule]]] = [(site, []) for site in sites]
        for rule in rules:
            selected = rule.select(sites)
            for site, its in found:
                is_named = rule.covers([site.function])
                if site in selected and (is_named or rule.test_ids or site.kind == "mark"):
                    its.append(rule)
                    self.lifter.matched |= {rule.name} if is_named and not rule.values else set()
        return [(site, its) for site, its in found if its or site.kind == "mark"]

    def find_spec(self, name: str, path: Sequence[str] | None, target: object = None) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path) if name.rpartition(".")[2] in self.stems else None
        if not spec or not spec.origin or not (rules := self.lifter.rules_for(os.path.abspath(spec.origin))):
            return None
        try:
            source = places.source(spec.origin)
            tree = ast.parse(source, spec.origin)
            found = self._found(tree, rules)
        except (OSError, SyntaxError, ValueError, RecursionError):
            return None  # the usual import says what is wrong
        if not any(its for _, its in found) and (not found or all(rule.is_built_in for rule in rules)):
            return None
        ast.fix_missing_locations(guards.Guards([site for site, _ in found]).visit(tree))
        if self.config.known_args_namespace.assertmode == "rewrite":
            from _pytest.assertion.rewrite import rewrite_asserts

            rewrite_asserts(tree, source, spec.origin, self.config)
        spec.loader = _Loader(name, Guard(self.lifter, spec.origin, found), tree)
        return spec
