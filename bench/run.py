"""Measures every row of the benchmark beside its baseline, in one run, and prints a Markdown table.

usage: python -m bench.run [NAME...]

A module in bench/rows/ has `measure() -> Iterable[Row]`. NAME picks modules.
"""

import importlib
import pkgutil
import sys
from pathlib import Path

from bench.row import Row

NAMES = sorted(module.name for module in pkgutil.iter_modules([str(Path(__file__).with_name("rows"))]))


def table_line(row: Row) -> str:
    verdict = {True: "met", False: "**short**", None: ""}[row.met]
    return f"| {row.what} | {row.baseline} | {row.goal} | {row.measured} | {verdict} |"


def main(names: list[str]) -> int:
    if unknown := sorted(set(names) - set(NAMES)):
        print(f"bench: no row named {', '.join(unknown)} (known: {', '.join(NAMES)})", file=sys.stderr)
        return 2
    print("| What | Baseline | Goal | Measured | |\n|---|---|---|---|---|")
    for name in names or NAMES:
        for row in importlib.import_module(f"bench.rows.{name}").measure():
            print(table_line(row), flush=True)
    return 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
