"""A rule's values as people type them: with comments, quotes, paths and test ids pasted from pytest's output."""

import contextlib
import os
import re
from collections.abc import Sequence

QUOTED = r"""(?:"[^"]*"|'[^']*'|“[^”]*”|‘[^’]*’)"""
COMMENT = re.compile(r"\s[#;](?!\d).*")  # not the # of a bug's number
# A test id's brackets may hold anything.
WORD = re.compile(rf"""{QUOTED}(?![^\s,;\]])|\[(?=["'])|(?:\[.*?\]|[^\s,;])+""")


def without_comments(text: str) -> str:
    return COMMENT.sub("", f" {text}").strip()


def _unquoted(text: str) -> str:
    return text[1:-1] if re.fullmatch(QUOTED, text) else text


def words(text: str) -> list[str]:
    found = (word for word in WORD.findall(re.sub(r"(?:^|\s)#.*", "", text)) if word not in ("[", "]"))
    # "a.py b.py" is as likely to be a list as one name.
    return list(dict.fromkeys(each for word in map(_unquoted, found) for each in (word, *WORD.findall(word))))


def file_pattern(word: str) -> str:
    """For the end of a path."""
    path = re.sub(r"^(\.{0,2}/)+", "", os.path.normpath(os.path.expanduser(word.replace("\\", "/"))))
    return "*" if path in (".", "..") else f"{path}/*" if word.endswith(("/", "\\")) else path


def test_id_pattern(word: str) -> re.Pattern[str] | None:
    """For `/PATH::CLASS::TEST[CASE]`, from any run of its parts. None for the plain name of a function."""
    path, is_file, names = word.partition(".py")
    path, names = (file_pattern(path + is_file), names) if is_file else ("", word)
    names, bracket, case = names.partition("[")
    if not (path or bracket or "::" in names or "." in names):
        return None
    pattern = re.escape(path + names.replace(".", "::") + bracket + case).replace(r"\*", ".*")
    return re.compile(rf"(?:/|::){pattern}(?:$|\[|::)")


def pairs(text: str) -> dict[str, str]:
    text = re.sub(r"\s*=\s*", "=", _unquoted(without_comments(text)))
    found = [pair.partition("=") for pair in re.findall(rf"\w+={QUOTED}(?=,?(?:\s|$))|[^\s,]\S*", text)]
    if not all(expression and re.compile(expression) for _, _, expression in found):
        raise ValueError("'values' takes NAME=EXPRESSION pairs")
    return {name: expression for name, _, expression in found}


def value_matches(expression: str, value: object) -> bool:
    """Quotes are part of the expression where the value's text has some, as that of a list of strings does."""
    text = str(value)
    expression = expression if "," in text else expression.removesuffix(",") or expression
    expression = expression if "'" in text or '"' in text else _unquoted(expression)
    return bool(re.search(expression, text))


class Expression:
    """A regular expression that may also be meant without its comment, without its quotes, or as plain text."""

    def __init__(self, typed: str) -> None:
        self.typed, bare = typed, without_comments(typed)
        plain = _unquoted(bare)
        # Each with what a match must hold to show that it was meant. Source text has single quotes.
        readings = [(typed, "[#;]" if bare != typed else ""), (bare, "['\"]" if plain != bare else "")]
        readings += [(plain, ""), (plain.replace('"', "'"), "")]
        self.readings: list[tuple[re.Pattern[str], str]] = []
        for text, proof in readings:
            with contextlib.suppress(re.error):
                self.readings += [(re.compile(text), proof)] if text else []
        if not self.readings:
            re.compile(plain)
        self.readings.append((re.compile(re.escape(plain.replace('"', "'") or typed)), ""))

    def select(self, texts: Sequence[str]) -> set[str]:
        """Those of a file's texts that match, by the most literal reading under which any does."""
        for pattern, proof in self.readings:
            matches = [match for text in texts if (match := pattern.search(text))]
            if any(re.search(proof, match[0]) for match in matches):
                return {match.string for match in matches}
        return set()
