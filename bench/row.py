"""One line of the benchmark's table."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Row:
    what: str
    baseline: str
    goal: str
    measured: str
    met: bool | None  # None for a figure that has no goal
