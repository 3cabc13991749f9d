"""Reads the table of skips. skips.ini, beside this file, describes its format."""

import configparser
import fnmatch
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

from .. import shim

BUILT_IN = Path(__file__).with_name("skips.ini")
KEYS = ("files", "tests", "skip", "waive", "values", "needs")
SETTINGS = ("ROCSHIM_LDS", "ROCSHIM_GPUS", "ROCSHIM_ATOMICS", "ROCSHIM_TF32")


class TableError(Exception):
    pass


@dataclass(frozen=True)
class Rule:
    name: str
    files: list[str]
    tests: list[str]
    source: re.Pattern[str]
    waives: bool
    values: dict[str, re.Pattern[str]]
    needs: list[str]

    def covers_file(self, path: str) -> bool:
        return any(fnmatch.fnmatchcase(path, f"*/{pattern}") for pattern in self.files)

    def covers(self, function: str, source: str) -> bool:
        return any(fnmatch.fnmatchcase(function, test) for test in self.tests) and bool(self.source.search(source))

    def applies(self, variables: Mapping[str, object]) -> bool:
        matches = all(name in variables and value.search(str(variables[name])) for name, value in self.values.items())
        return matches and all(shim.setting(name) != "off" for name in self.needs)


def _words(text: str) -> list[str]:
    return text.replace(",", " ").split()


def _rule(name: str, section: Mapping[str, str]) -> Rule:
    if unknown := [key for key in section if key not in KEYS]:
        raise ValueError(f"unknown key '{unknown[0]}' (known: {', '.join(KEYS)})")
    if not section.get("files") or bool(section.get("skip")) == bool(section.get("waive")):
        raise ValueError("it needs 'files', and either 'skip' or 'waive'")
    needs = _words(section.get("needs", "").upper())
    if unknown := [setting for setting in needs if setting not in SETTINGS]:
        raise ValueError(f"unknown setting '{unknown[0]}' (known: {', '.join(SETTINGS)})")
    pairs = [pair.partition("=") for pair in re.sub(r"\s*=\s*", "=", section.get("values", "")).split()]
    if not all(expression for _, _, expression in pairs):
        raise ValueError("'values' takes NAME=EXPRESSION pairs")
    return Rule(
        name,
        _words(section["files"]),
        _words(section.get("tests", "*")),
        re.compile(section.get("skip") or section["waive"]),
        bool(section.get("waive")),
        {variable: re.compile(expression) for variable, _, expression in pairs},
        needs,
    )


def read(tables: Iterable[Path]) -> list[Rule]:
    rules = {}
    for table in tables:
        parser = configparser.ConfigParser(interpolation=None)
        try:
            parser.read_string(table.read_text("utf-8-sig"), table.name)
        except (OSError, UnicodeError, configparser.Error) as error:
            raise TableError(f"{table}: {error}") from error
        for name in parser.sections():
            try:
                rules[name] = _rule(name, parser[name])
            except (ValueError, re.error) as error:
                raise TableError(f"{table}: [{name}]: {error}") from error
    return list(rules.values())
