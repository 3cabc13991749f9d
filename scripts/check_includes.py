"""Fails if the includes between the product's folders form a cycle, and names one include for each step of it.

usage: python3 scripts/check_includes.py [ROOT]
"""

import graphlib
import itertools
import re
import sys
from pathlib import Path

PARTS = ("cli", "common", "emu", "include", "shim", "sim")
SUFFIXES = (".c", ".h", ".hip", ".def")


def layer(file: Path) -> str:
    """Each folder is a layer, but the rewriter is one: its passes use the helpers beside the code that calls them."""
    return "emu" if file.parts[0] in ("emu", "include") else str(file.parent)


def includes(root: Path) -> dict[str, dict[str, str]]:
    """For each layer, the others that it includes, each with an example."""
    found: dict[str, dict[str, str]] = {}
    for file in sorted(file for part in PARTS for file in (root / part).rglob("*") if file.suffix in SUFFIXES):
        source = file.relative_to(root)
        for name in re.findall(r'^\s*#\s*include\s*"(.+?)"', file.read_text(), re.MULTILINE):
            places = [folder / name for folder in (file.parent, root, root / "include") if (folder / name).is_file()]
            if places and (used := layer(places[0].resolve().relative_to(root))) != layer(source):
                found.setdefault(layer(source), {}).setdefault(used, f"{source} includes {name}")
    return found


def main(root: Path) -> None:
    found = includes(root.resolve())
    if not found:
        raise SystemExit(f"{root} holds no source")
    try:
        graphlib.TopologicalSorter(found).prepare()
    except graphlib.CycleError as error:
        steps = [found[user][used] for user, used in itertools.pairwise(reversed(error.args[1]))]
        raise SystemExit("\n  ".join(["These includes form a cycle between folders:", *steps])) from None


if __name__ == "__main__":
    main(Path(sys.argv[1]) if len(sys.argv) > 1 else Path(__file__).parents[1])
