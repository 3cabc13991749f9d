"""Decides each lift, and at the end of a test takes back those that it cannot stand by.

A rule's needs are judged when a skip is met. If ROCm has not been started by then, a user's rule lifts on trial: asking
would start it, which a suite that forks or chooses its GPU later cannot bear. The test's outcome stands only if the
emulation is live afterwards.
"""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import pytest

from . import liveness
from .liveness import State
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
        return self.by_path[path]

    def candidates(self, rules: Iterable[Rule], names: Collection[str], variables: Mapping[str, object]) -> list[Rule]:
        found = [rule for rule in rules if rule.covers(names, _test_id(self.item)) and rule.accepts(variables)]
        self.matched |= {rule.name for rule in found}
        return found

    def state(self, rule: Rule) -> tuple[State, str]:
        state, why_not = liveness.state(rule.needs)
        # What the built-in rules name has started ROCm by the time that it skips. A waiver cannot be taken back.
        is_too_early = (rule.is_built_in and not liveness.has_started()) or (rule.waives and state != State.LIVE)
        return State.DEAD if is_too_early else state, why_not

    def choose(self, rules: Sequence[Rule], obstacle: str = "") -> Rule | None:
        """The one of `rules` that lifts or waives now. If none does, the summary says why."""
        judged = [(rule, *self.state(rule)) for rule in rules]
        rule, state, _ = max(judged, key=lambda each: each[1], default=(None, State.DEAD, ""))
        if state != State.DEAD and not obstacle:
            return rule
        for rule, state, why_not in judged:
            self.keep(rule, why_not if state == State.DEAD else obstacle)
        return None

    def keep(self, rule: Rule, why: str) -> None:
        if not rule.is_built_in or liveness.has_started():
            self.record.notes.add(f"kept the {'assertion' if rule.waives else 'skip'}: {rule.name}: {why}")

    def lifts(self, rules: Sequence[Rule], reason: str, path: str, line: int, obstacle: str = "") -> bool:
        if rule := self.choose(rules, obstacle):
            self.record.lifts.append(Lift(rule, reason, path, line))
            self.record.has_checked = False
        return rule is not None

    def waives(self, rules: Sequence[Rule]) -> bool:
        if rule := self.choose(rules):
            self.record.notes.add(f"waived the assertion: {rule.name}")
        return rule is not None

    def doubt_liveness(self, enough: Collection[State]) -> Lift | None:
        """The first lift whose needs are in none of those states."""
        self.record.doubt = None
        for lift in self.record.lifts:
            state, why_not = liveness.state(lift.rule.needs)
            if state not in enough:
                return self._doubt(lift, why_not)
        return None

    def doubt_pass(self, was_refused: bool) -> Lift | None:
        """The first lift, if the test may have passed by not checking."""
        if was_refused:
            return self._doubt(self.record.lifts[0], "a launch was refused, and the test did not fail")
        if self.record.unreached and not self.record.has_checked:
            return self._doubt(self.record.lifts[0], "the test then reached none of its assertions")
        return None

    def _doubt(self, lift: Lift, why: str) -> Lift:
        self.record.doubt = f"kept the skip: {lift.rule.name}: {why}"
        return lift
