"""Lifts the skips that are marks and decorators, test by test, just before each would be skipped.

A mark that a covered file makes is matched by its source. One from elsewhere, such as a module of helpers, is matched
by its reason. unittest's decorators act at import, so each becomes such a mark.
"""

import contextlib
import functools
import inspect
import unittest
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import pytest

from . import liveness
from .lifting import Lifter
from .rules import Rule


@dataclass(frozen=True)
class Origin:
    rules: list[Rule]
    function: str
    variables: dict[str, object]
    path: str
    line: int


def _register(lifter: Lifter, decorator: pytest.MarkDecorator, origin: Origin) -> pytest.MarkDecorator:
    lifter.origins[id(decorator.mark)] = (decorator.mark, origin)  # holding the mark keeps its `id` its own
    return decorator


def _checking(function: Callable[..., Any], check: Callable[[], None]) -> Callable[..., Any]:
    """A mark is lost under a decorator that copies no attributes, and means nothing on a helper."""

    async def awaited(*args: Any, **keywords: Any) -> Any:
        check()
        return await function(*args, **keywords)

    def called(*args: Any, **keywords: Any) -> Any:
        check()
        return function(*args, **keywords)

    return functools.wraps(function)(awaited if inspect.iscoroutinefunction(function) else called)


def _deferred(lifter: Lifter, origin: Origin, reason: str, skipping: Any, running: Any) -> Callable[[Any], Any]:
    def decorate(target: Any) -> Any:
        def check() -> None:
            rules = lifter.candidates(origin.rules, [origin.function, target.__name__], _variables(lifter, origin))
            if not lifter.lifts(rules, reason, origin.path, origin.line):
                raise unittest.SkipTest(reason)

        is_class = inspect.isclass(target)
        if not is_class and not (inspect.isfunction(target) and not inspect.isgeneratorfunction(target)):
            return skipping(target)
        mark = _register(lifter, pytest.mark.skip(reason=reason), origin)
        return mark(running(target) if is_class else _checking(running(target), check))

    return decorate


def made(
    lifter: Lifter, origin: Origin, skips_on: bool | None, make: Any, args: Sequence[Any], keywords: dict[str, Any]
) -> Any:
    """What stands in for `make(*args, **keywords)`, which skips if its condition is `skips_on`."""
    result = make(*args, **keywords)
    if isinstance(result, pytest.MarkDecorator):
        return _register(lifter, result, origin)
    values = [*args, *([keywords["condition"]] if "condition" in keywords else [])]
    reason = str(keywords.get("reason", args[-1] if args else ""))
    if not origin.rules or not callable(result):
        return result
    if skips_on is None and make is unittest.skip and not any(map(callable, args)):
        return _deferred(lifter, origin, reason, result, lambda target: target)
    if skips_on is None or not values or callable(values[0]) or bool(values[0]) != skips_on:
        return result
    if all(rule.is_built_in and liveness.obstacle(rule.needs) for rule in origin.rules):
        return result
    running = make(not skips_on, *args[1:], **keywords) if args else make(**{**keywords, "condition": not skips_on})
    return _deferred(lifter, origin, reason, result, running)


def _variables(lifter: Lifter, origin: Origin) -> dict[str, object]:
    return {**origin.variables, **getattr(getattr(lifter.item, "callspec", None), "params", {})}


def _conditions(mark: pytest.Mark) -> Sequence[object]:
    if mark.name == "skip":
        return ()
    return [mark.kwargs["condition"]] if "condition" in mark.kwargs else mark.args


def _reason(mark: pytest.Mark) -> str:
    texts = [each for each in (*_conditions(mark), *mark.args) if isinstance(each, str)]
    return str(mark.kwargs.get("reason", texts[0] if texts else ""))


def _skips(item: pytest.Item, mark: pytest.Mark) -> bool:
    """False too for a mark that pytest cannot evaluate, which stays so that pytest says why."""
    try:
        from _pytest.skipping import evaluate_condition

        return not _conditions(mark) or any(evaluate_condition(item, mark, each)[0] for each in _conditions(mark))
    except (Exception, pytest.fail.Exception):
        return False


def _origin(lifter: Lifter, item: pytest.Item, mark: pytest.Mark) -> Origin:
    if id(mark) in lifter.origins:
        return lifter.origins[id(mark)][1]  # type: ignore[no-any-return]
    rules = [rule for rule in lifter.rules_for(str(item.path)) if not rule.waives and not rule.is_built_in]
    has_no_case = _reason(mark).startswith("got empty parameter set")  # pytest's own mark
    rules = [rule for rule in rules if not has_no_case and rule.source.select([_reason(mark)])]
    return Origin(rules, "", {}, str(item.path), (item.location[1] or 0) + 1)


@contextlib.contextmanager
def lifted(lifter: Lifter, item: pytest.Item) -> Iterator[None]:
    """Hides the lifted marks, which other tests may share, while pytest sets this test up."""
    name, hidden = getattr(item, "originalname", item.name), []
    for node, mark in list(item.iter_markers_with_node()):
        if mark.name in ("skip", "skipif") and (origin := _origin(lifter, item, mark)).rules:
            names = [name, *filter(None, [origin.function]), *([node.name] if isinstance(node, pytest.Class) else [])]
            rules = lifter.candidates(origin.rules, names, _variables(lifter, origin))
            if rules and _skips(item, mark) and lifter.lifts(rules, _reason(mark), origin.path, origin.line):
                index = [id(each) for each in node.own_markers].index(id(mark))
                hidden.append((node, index, node.own_markers.pop(index)))
    try:
        yield
    finally:
        for node, index, mark in reversed(hidden):
            node.own_markers.insert(index, mark)
