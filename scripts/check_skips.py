"""Check that each built-in skip rule, and each name in its `files` and `tests`, has a use in JAX's own tests.

Those are only in JAX's repository. Given a clone, this reads the tags of all supported versions and records the rules
that have a use. Without one, it checks that the record holds each rule as it is now.
"""

import argparse
import ast
import dataclasses
import functools
import hashlib
import re
import subprocess
import sys
from collections.abc import Iterator
from fnmatch import fnmatchcase
from pathlib import Path
from typing import NamedTuple

from rocshim_companion import patching
from rocshim_companion.pytest import places, rules, spelling, syntax
from rocshim_companion.pytest.rules import Rule

RECORD = Path(__file__).resolve().parents[1] / "tests/python/pytest_plugin/matched_rules.txt"
HEADING = (
    "# From `make check-jax-skips`: a digest of each built-in rule, and the versions of JAX in which it matches.\n"
)
FOR_AMDS_BRANCHES = "Radeon"  # as a rule's whole `skip`. No release has such skips: tests/python tests these rules.


class File(NamedTuple):
    version: str
    path: str
    blob: str


def git(clone: str, *arguments: str) -> str:
    done = subprocess.run(["git", "-C", clone, *arguments], capture_output=True, encoding="utf-8")
    if done.returncode:
        sys.exit(f"check_skips: {clone}: {done.stderr.strip()}")
    return done.stdout


def test_files(clone: str) -> Iterator[File]:
    _, first, last = patching.KNOWN_VERSIONS["jax"]
    for tag in git(clone, "tag", "--list", "--sort=version:refname", "jax-v*").split():
        if first <= tuple(map(int, re.findall(r"\d+", tag)[:2])) <= last:
            for entry in git(clone, "ls-tree", "-r", tag, "tests").splitlines():
                _, _, blob, path = entry.split(maxsplit=3)
                yield File(tag.removeprefix("jax-v"), f"/{path}", blob)


class Source:
    def __init__(self, text: str) -> None:
        self.text, self.names = text, set(re.findall(r"\b(?:def|class) (\w+)", text))

    @functools.cached_property
    def tree(self) -> ast.Module:
        return ast.parse(self.text)

    @functools.cached_property
    def sites(self) -> list[syntax.Site]:
        return list(syntax.sites(self.tree, assertions=True))

    def defines(self, word: str) -> bool:
        """Each part of a name or a test id. absl adds a case's number or name to that of its test."""
        parts = re.split(r"::|\.", word.partition("[")[0].rpartition(".py::")[2])
        tests = tuple(name for name in self.names if name.startswith("test")) if len(parts) > 1 else ()
        return all(part.startswith(tests) or any(fnmatchcase(name, part) for name in self.names) for part in parts)

    def words_in_use(self, rule: Rule) -> Iterator[str]:
        """Those of `tests` that lead to a site. A skip that the plugin would always keep is none."""
        for word in filter(self.defines, rule.functions):
            is_id = spelling.test_id_pattern(word)
            for site in rule.select(self.sites):
                is_named = is_id or fnmatchcase(site.function, word) or (site.kind == "mark" and not site.function)
                if is_named and not (
                    site.kind == "skip" and places.obstacle([places.Place(self.tree, site.node.lineno)])
                ):
                    yield word
                    break


@functools.cache
def source(clone: str, blob: str) -> Source:
    return Source(git(clone, "cat-file", "blob", blob))


def digest(rule: Rule) -> str:
    return hashlib.sha256(repr((rule.files, rule.functions, rule.source.typed, rule.waives)).encode()).hexdigest()[:12]


def find_uses(table: list[Rule], clone: str, record: Path) -> Iterator[str]:
    """Rewrites the record, and gives the complaints."""
    if not (files := list(test_files(clone))):
        sys.exit(f"check_skips: {clone} has no tag of a supported version of JAX: run `git fetch --tags` there")
    print("Read JAX", *dict.fromkeys(file.version for file in files))
    lines = []
    for rule in table:
        covered = (file for file in files if rule.covers_file(file.path))
        uses = [(file, word) for file in covered for word in source(clone, file.blob).words_in_use(rule)]
        idle = [word for word in rule.functions if all(word != used for _, used in uses)]
        for pattern in rule.files:
            if not any(dataclasses.replace(rule, files=[pattern]).covers_file(file.path) for file, _ in uses):
                idle.append(pattern)
        if idle:
            yield f"[{rule.name}] matches nothing that can be lifted" + (f" by {', '.join(idle)}" if uses else "")
        else:
            lines.append(f"{digest(rule)} [{rule.name}] {' '.join(dict.fromkeys(file.version for file, _ in uses))}\n")
    record.write_text(HEADING + "".join(lines))


def compare(table: list[Rule], record: Path) -> Iterator[str]:
    recorded = {line.partition(" ")[0] for line in record.read_text().splitlines()}
    for rule in (rule for rule in table if digest(rule) not in recorded):
        yield f"[{rule.name}] has not been seen to match: run `make check-jax-skips JAX_SRC=CLONE`"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("clone", nargs="?", help="of JAX's repository, with its tags")
    parser.add_argument("--table", default=rules.BUILT_IN)
    parser.add_argument("--record", default=RECORD, type=Path)
    options = parser.parse_args()
    try:
        table = [rule for rule in rules.read([options.table]) if rule.source.typed != FOR_AMDS_BRANCHES]
    except rules.TableError as error:
        sys.exit(f"check_skips: {error}")
    complaints = list(
        find_uses(table, options.clone, options.record) if options.clone else compare(table, options.record)
    )
    for complaint in complaints:
        print(f"check_skips: {complaint}", file=sys.stderr)
    return int(bool(complaints))


if __name__ == "__main__":
    sys.exit(main())
