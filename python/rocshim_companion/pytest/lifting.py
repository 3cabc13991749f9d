"""Decides each lift, and at the end of a test takes back those that it cannot stand by."""

import contextlib
import inspect
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import pytest

from . import liveness, places
from .rules import Rule


@dataclass(frozen=True)
class Lift:
    rule: Rule
    reason: str  # the skip's own
    path: str
    line: int


@dataclass
class Record:
    """What happened in a test, a fixture or the import of a file."""

    lifts: list[Lift] = field(default_factory=list)
    notes: set[str] = field(default_factory=set)
    unreached: set[tuple[str, int]] = field(default_factory=set)  # assertions, by file and line
    has_checked: bool = False  # since the last lift
    doubt: str | None = None  # the note that says why the lifts were taken back

    def take_over(self, other: "Record") -> None:
        self.lifts += other.lifts
        self.notes |= other.notes

    def summary(self, has_run: bool) -> set[str]:
        lifted = {f"lifted the skip: {lift.rule.name}" for lift in self.lifts if has_run}
        return self.notes | ({self.doubt} if self.doubt else lifted)


def _test_id(item: pytest.Item | None) -> str:
    return f"{item.path}::{item.nodeid.partition('::')[2]}" if item else ""


def _is_stand_in(item: pytest.Item | None) -> bool:
    with contextlib.suppress(AttributeError, OSError, SyntaxError, ValueError):
        if isinstance(item, pytest.Function):
            code = inspect.unwrap(item.function).__code__
            overrides = sum(code.co_name in vars(each) for each in getattr(item.cls, "__mro__", ())) > 1
            return places.is_stand_in(places.parsed(code.co_filename), code.co_name, code.co_firstlineno, overrides)
    return False


class Lifter:
    def __init__(self, rules: Sequence[Rule]) -> None:
        self.rules = rules
        self.by_path: dict[str, list[Rule]] = {}
        self.item: pytest.Item | None = None
        self.record = Record()
        self.imports: dict[str, Record] = {}  # by real path
        self.origins: dict[int, Any] = {}  # of pytest's marks, by their `id`
        self.with_file: set[str] = set()  # the names of rules
        self.matched: set[str] = set()

    def rules_for(self, path: str) -> list[Rule]:
        if path not in self.by_path:
            self.by_path[path] = [rule for rule in self.rules if rule.covers_file(path)]
            self.with_file |= {rule.name for rule in self.by_path[path]}
        return self.by_path[path]

    def candidates(self, rules: Iterable[Rule], names: Collection[str], variables: Mapping[str, object]) -> list[Rule]:
        found = [rule for rule in rules if rule.covers(names, _test_id(self.item)) and rule.accepts(variables)]
        self.matched |= {rule.name for rule in found}
        return found

    def choose(self, rules: Sequence[Rule], obstacle: str = "") -> Rule | None:
        """The one of `rules` that lifts or waives now. If none does, the summary says why."""
        judged = [(rule, liveness.obstacle(rule.needs) or obstacle) for rule in rules]
        if chosen := next((rule for rule, why_not in judged if not why_not), None):
            return chosen
        for rule, why_not in judged:
            self.keep(rule, why_not)
        return None

    def keep(self, rule: Rule, why: str) -> None:
        if not rule.is_built_in or liveness.has_started():
            self.record.notes.add(f"kept the {'assertion' if rule.waives else 'skip'}: {rule.name}: {why}")

    def lifts(self, rules: Sequence[Rule], reason: str, path: str, line: int, obstacle: str = "") -> bool:
        if _is_stand_in(self.item):
            obstacle = "the test is an empty stand-in for another"
        if rule := self.choose(rules, obstacle):
            self.record.lifts.append(Lift(rule, reason, path, line))
            self.record.has_checked = False
        return rule is not None

    def waives(self, rules: Sequence[Rule]) -> bool:
        if rule := self.choose(rules):
            self.record.notes.add(f"waived the assertion: {rule.name}")
        return rule is not None

    def doubt_liveness(self) -> Lift | None:
        """The first lift whose needs are live no longer: a patch may step aside at its first use."""
        self.record.doubt = None
        for lift in self.record.lifts:
            if why_not := liveness.obstacle(lift.rule.needs):
                return self._doubt(lift, why_not)
        return None

    def doubt_pass(self, was_refused: bool) -> Lift | None:
        """The first lift, if the test may have passed by not checking."""
        if was_refused:
            return self._doubt(self.record.lifts[0], "a launch was refused, and the test did not fail")
        if self.record.unreached and not self.record.has_checked:
            return self._doubt(self.record.lifts[0], "the test then reached none of its assertions")
        return None

    def doubt_failure(self, refusal: str) -> Lift:
        """The first lift, for a test that needs more than is emulated. Its reason is then the refusal."""
        return self._doubt(replace(self.record.lifts[0], reason=refusal), refusal.partition(", at ")[0])

    def _doubt(self, lift: Lift, why: str) -> Lift:
        self.record.doubt = f"kept the skip: {lift.rule.name}: {why}"
        return lift
