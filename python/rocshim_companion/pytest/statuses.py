"""Whether a condition reads how some work went, such as `done.returncode` or `launch() != 0`.

Such a failure raises nothing, so only its shape and its words tell it from a question about the GPU.
"""

import ast
import itertools
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence

from . import syntax

STATUS = re.compile(r"(return|exit|ret)?code|rc|status|(std)?err(ors?|no)?|ok|succe(ss|eded)|fail(s|ed|ures?)?|oom")
ATTEMPT = re.compile(r"run|launch|try|attempt|compile|execute|spawn|wait|poll|communicate")
BOUND = re.compile(r"limit|size|capacity")
STARTS_A_CHILD = ("os.system", "subprocess.call")


def _has_word(words: re.Pattern[str], name: str) -> bool:
    return any(words.fullmatch(word.lower()) for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+", name))


def _is_zero(node: ast.AST) -> bool:
    return isinstance(node, ast.Constant) and node.value == 0 and node.value is not False


def _bounds(expression: ast.expr) -> Iterator[ast.AST]:
    """Calls such as that in `need > lds_limit()`. They ask about the machine, even if they run a tool to find out."""
    for node in ast.walk(expression):
        if isinstance(node, ast.Compare) and isinstance(node.ops[0], ast.Lt | ast.LtE | ast.Gt | ast.GtE):
            for side, other in itertools.permutations((node.left, node.comparators[0])):
                is_bare_call = isinstance(side, ast.Call) and not side.args and not side.keywords
                name = syntax.called_name(side)
                may_be_status = _is_zero(other) or _has_word(STATUS, name) or _has_word(ATTEMPT, name)
                if is_bare_call and _has_word(BOUND, name) and not may_be_status:
                    yield side


def _settings(scope: ast.AST) -> Iterator[tuple[str, ast.expr]]:
    """Each variable of a function, with each expression that gives or decides its value."""
    for node in ast.walk(scope):
        if isinstance(node, ast.If | ast.For | ast.withitem | syntax.Assignment):
            value = next(
                filter(None, (getattr(node, key, None) for key in ("test", "iter", "context_expr", "value"))), None
            )
            stored = (each for each in ast.walk(node) if isinstance(each, ast.Name) and isinstance(each.ctx, ast.Store))
            yield from ((each.id, value) for each in stored if value)


def are_read(conditions: Iterable[ast.expr], scope: ast.AST, helpers: Mapping[str, Sequence[ast.AST]]) -> bool:
    """Follows the variables of `scope`, and what the functions in `helpers` return."""
    pending = [(condition, scope) for condition in conditions]
    seen: set[ast.AST] = set()
    while pending:
        expression, scope = pending.pop()
        settings = list(_settings(scope)) if isinstance(scope, syntax.Function) else []
        for node in set(ast.walk(expression)) - seen - set(_bounds(expression)):
            seen.add(node)
            name = syntax.called_name(node)
            if _has_word(STATUS, name):
                return True
            if isinstance(node, ast.Compare) and isinstance(node.ops[0], ast.Eq | ast.NotEq):
                values = [node.left, *(value for each, value in settings if each == syntax.called_name(node.left))]
                if _is_zero(node.comparators[0]) and any(isinstance(value, ast.Call) for value in values):
                    return True
            if isinstance(node, ast.Name):
                pending += [(value, scope) for each, value in settings if each == name]
            if isinstance(node, ast.Call):
                if _has_word(ATTEMPT, name) or ast.unparse(node.func) in STARTS_A_CHILD:
                    return True
                for helper in helpers.get(name, ()):
                    ends = (each.value for each in ast.walk(helper) if isinstance(each, ast.Return) and each.value)
                    tests = (each.test for each in ast.walk(helper) if isinstance(each, ast.If))
                    pending += [(each, helper) for each in (*ends, *tests)]
    return False
