"""How patches are applied. tests/jax/test_patches.py runs the same probe on JAX's."""

import ast
import sys
from pathlib import Path

import pytest

from tests.support import paths
from tests.support.rig import Gpu

PACKAGE = ast.parse((paths.ROOT / "python/rocshim_companion/__init__.py").read_text())
PATCHES = next(ast.literal_eval(node.value) for node in PACKAGE.body if isinstance(node, ast.Assign))

WRAPPED = """
import functools, types
from rocshim_companion import patching

def original(a, /, b=2, *rest, c=3, **more):
    return a, b, rest, c, more

def wrapped(handler, function=original):
    module = types.SimpleNamespace(function=function)
    patching.took_hold["mine"] = True
    patching.Patch("mine", "theirs").wrap(module, "function", reads=["b", "c"])(handler)
    return module

f = wrapped(lambda call: call(c=call["b"])).function
assert f(1) == (1, 2, (), 2, {})
assert f(1, 5, 6, c=0, d=7, a=8) == (1, 5, (6,), 5, {"d": 7, "a": 8})
assert wrapped(lambda call: call(b=9)).function(1, c=4) == (1, 9, (), 4, {})
try:
    f()
except TypeError as error:
    print(error)

seen = []

@functools.wraps(original)
def decorated(*args, **keywords):
    seen.append((args, keywords))
    return args[0].real

assert wrapped(lambda call: call() + call(b=7) + call(a=3), decorated).function(1, b=5) == 5
assert seen == [((1,), {"b": 5}), ((1,), {"b": 7}), ((3,), {"b": 5})]

for handler in (lambda call: call(), lambda call: call(a=1).bug, lambda call: call.emulates("it") or call["a"].real):
    seen.clear()
    module = wrapped(handler, decorated)
    try:
        module.function("the user's mistake")
    except AttributeError:
        assert len(seen) <= 1 and patching.took_hold["mine"] and module.function is not decorated
    else:
        raise SystemExit("an error was lost")

for handler in (lambda call: call["b"].renamed, lambda call: call().renamed):
    seen.clear()
    module = wrapped(handler, decorated)
    kept = module.function
    assert kept(1) == kept(1) == 1 and len(seen) == 2
    assert module.function is decorated and not patching.took_hold["mine"]
"""


@pytest.mark.parametrize("module", [name for name in PATCHES if name.startswith(("triton", "_pytest"))])
def test_a_patch_forwards_steps_aside_whole_and_reports(module):
    assert Gpu().run(sys.executable, Path(__file__).with_name("patch_probe.py"), module).value == "changed\n"


def test_a_wrapper_takes_any_call_and_survives_a_late_surprise():
    outcome = Gpu().run(sys.executable, "-c", WRAPPED)
    assert "original() missing 1 required positional argument" in outcome.value
    assert outcome.log.count("left theirs unchanged: AttributeError") == 2
