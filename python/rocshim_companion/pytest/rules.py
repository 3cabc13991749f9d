"""Reads the table of skips. skips.ini, beside this file, describes its format."""

import configparser
import fnmatch
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from .. import PATCHES
from . import spelling

if TYPE_CHECKING:
    from .syntax import Site

BUILT_IN = os.path.join(os.path.dirname(__file__), "skips.ini")
CONFTEST = "conftest.py"
KEYS = ("files", "tests", "skip", "waive", "values", "needs")
SETTINGS = ("ROCSHIM_LDS", "ROCSHIM_GPUS", "ROCSHIM_ATOMICS", "ROCSHIM_TF32", "ROCSHIM_MOSAIC", "ROCSHIM_PTX")
NEEDS = {need.lower(): need for need in (*SETTINGS, *(patch for patch in PATCHES.values() if "." in patch))}


class TableError(Exception):
    pass


@dataclass(frozen=True)
class Rule:
    name: str
    table: str
    files: list[str]
    functions: list[str]  # shell patterns
    test_ids: list[re.Pattern[str]]
    source: spelling.Expression
    waives: bool
    values: dict[str, str]
    needs: list[str]

    @property
    def is_built_in(self) -> bool:
        return self.table == BUILT_IN

    @property
    def conftests(self) -> list[str]:
        return [pattern for pattern in self.files if pattern.endswith(CONFTEST)]

    def covers_file(self, path: str) -> bool:
        """A conftest.py serves tests that a pattern for test files does not name, so it must be named itself."""
        patterns = self.conftests if os.path.basename(path) == CONFTEST else self.files
        return any(fnmatch.fnmatchcase(path, f"*/{pattern}") for pattern in patterns)

    def covers(self, functions: Iterable[str], test_id: str = "") -> bool:
        by_name = any(fnmatch.fnmatchcase(name, pattern) for name in functions for pattern in self.functions)
        return by_name or any(pattern.search(test_id) for pattern in self.test_ids)

    def select(self, sites: Iterable["Site"]) -> set["Site"]:
        """Those of a file's sites that are of its kind and have its text, in any function."""
        of_its_kind = [site for site in sites if (site.kind == "assertion") == self.waives]
        if self.waives or not self.source.typed.endswith(r"\nreturn$"):
            of_its_kind = [site for site in of_its_kind if site.kind != "return"]
        texts = self.source.select([site.text for site in of_its_kind])
        return {site for site in of_its_kind if site.text in texts}

    def accepts(self, variables: Mapping[str, object]) -> bool:
        return all(
            name in variables and spelling.value_matches(self.values[name], variables[name]) for name in self.values
        )


def _needs(text: str) -> list[str]:
    words = spelling.words(spelling.without_comments(text))
    if unknown := [word for word in words if word.lower() not in NEEDS]:
        raise ValueError(f"unknown setting '{unknown[0]}' (known: {', '.join(NEEDS.values())})")
    return [NEEDS[word.lower()] for word in words]


def _rule(name: str, table: str, section: Mapping[str, str]) -> Rule:
    if unknown := [key for key in section if key not in KEYS]:
        raise ValueError(f"unknown key '{unknown[0]}' (known: {', '.join(KEYS)})")
    files, tests = spelling.words(section.get("files", "")), spelling.words(section.get("tests", ""))
    if "tests" not in section:
        tests = files if any("::" in word for word in files) else ["*"]
    files = files or [word for word in tests if ".py::" in word]
    if not files or bool(section.get("skip")) == bool(section.get("waive")):
        raise ValueError("it needs 'files', and either 'skip' or 'waive'")
    return Rule(
        name,
        table,
        [spelling.file_pattern(word.partition("::")[0]) for word in files],
        [word.removesuffix("()") for word in tests],
        [pattern for word in tests if (pattern := spelling.test_id_pattern(word))],
        spelling.Expression(section.get("skip") or section["waive"]),
        bool(section.get("waive")),
        spelling.pairs(section.get("values", "")),
        _needs(section.get("needs", "")),
    )


def read(tables: Sequence[str]) -> list[Rule]:
    rules = {}
    for table in tables:
        parser = configparser.ConfigParser(interpolation=None)
        try:
            with open(table, encoding="utf-8-sig") as file:
                parser.read_file(file, os.path.basename(table))
        except (OSError, UnicodeError, configparser.Error) as error:
            raise TableError(f"{table}: {error}") from error
        for name in parser.sections():
            try:
                rules[name] = _rule(name, table, parser[name])
            except (ValueError, re.error) as error:
                raise TableError(f"{table}: [{name}]: {error}") from error
    return list(rules.values())
