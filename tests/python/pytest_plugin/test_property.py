"""Lifting can only make more of a test run. Generated tests run three ways: without the shim, with it, and written for
a GPU that has enough LDS. A launch that fails does so in all three."""

import collections
import itertools
import random
import textwrap

import pytest

from tests.python.pytest_plugin import suite

TESTS = 250
PRELUDE = """
import contextlib, os, subprocess, unittest, pytest
SMALL, FITS = {small}, not {small}
needs_lds = pytest.mark.skipif(SMALL, reason="too little LDS")

def step(name, works=True):
    with open("steps", "a") as file:
        print(os.environ["PYTEST_CURRENT_TEST"].split("::")[1].split()[0], name, file=file)
    return works

def launch(name, works):
    if not step(name, works):
        raise RuntimeError(name)

def child(name, works):
    return subprocess.CompletedProcess([], int(not step(name, works)), "", "" if works else "out of LDS")

def goes_well(name, works):
    return not child(name, works).returncode

def judge(done):
    if done.returncode:
        pytest.skip("too little LDS")

def require_lds():
    if SMALL:
        pytest.skip("too little LDS")

def give_up():
    pytest.skip("too little LDS")

def attempt(name, works):
    try:
        assert step(name, works)
    except AssertionError:
        return False
    return True

@pytest.fixture
def lds():
    step("fixture")
    if SMALL:
        pytest.skip("too little LDS")
"""
SKIPS = [
    'pytest.skip("too little LDS")',
    'raise unittest.SkipTest("too little LDS")',
    'return pytest.skip("too little LDS")',
]
HEADS = [
    *[""] * 6,
    '@pytest.mark.skipif(SMALL, reason="too little LDS")\n',
    '@pytest.mark.skipif("SMALL", reason="too little LDS")\n',
    '@pytest.mark.skipif("not FITS and False", reason="too little LDS")\n',
    '@unittest.skipUnless(FITS, "too little LDS")\n',
    "@needs_lds\n",
    '@pytest.mark.usefixtures("lds")\n',
]
# BLOCK is more of these. WORKS is a launch's or a check's result.
SIMPLE = ["assert step(NAME, WORKS)", "assert step(NAME, WORKS)", "launch(NAME, WORKS)", "step(NAME)", "require_lds()"]
COMPOUND = [
    "if SMALL:\n    SKIP",
    "if SMALL:\n    SKIP\n    return",
    "if SMALL:\n    SKIP\nelse:\n    BLOCK",
    "if FITS:\n    BLOCK\nelse:\n    SKIP",
    "if SMALL:\n    SKIP\nelif WORKS:\n    BLOCK\nelse:\n    BLOCK",
    "if WORKS:\n    BLOCK\nelif SMALL:\n    SKIP\nelse:\n    BLOCK",
    "if FITS:\n    BLOCK\nelif False:\n    BLOCK\nelse:\n    SKIP",
    "if FITS:\n    BLOCK\nelif SMALL:\n    SKIP",
    "if SMALL:\n    if True:\n        SKIP\nelse:\n    assert step(NAME, WORKS)",
    "if not SMALL:\n    step(NAME)\nif SMALL:\n    SKIP",
    "if FITS:\n    BLOCK\n    return\nSKIP",
    "if FITS:\n    BLOCK\n    return\nif not FITS:\n    SKIP",
    "if SMALL:\n    give_up()\nelse:\n    BLOCK",
    "if SMALL:\n    SKIP\n    step(NAME)\n    return",
    "if SMALL:\n    with contextlib.nullcontext():\n        SKIP\nelse:\n    BLOCK",
    "if WORKS:\n    BLOCK",
    "for _ in range(2):\n    BLOCK",
    "for _ in range(2):\n    if FITS:\n        break\nelse:\n    SKIP",
    "with contextlib.nullcontext():\n    BLOCK",
    "try:\n    BLOCK\nfinally:\n    step('finally')",
    "try:\n    launch(NAME, WORKS)\n    BLOCK\nexcept RuntimeError:\n    SKIP",
    "try:\n    launch(NAME, WORKS)\nexcept RuntimeError:\n    if True:\n        SKIP",
    "try:\n    launch(NAME, WORKS)\nexcept RuntimeError:\n    give_up()",
    "try:\n    launch(NAME, WORKS)\n    ok = True\nexcept RuntimeError:\n    ok = False\nif not ok:\n    SKIP",
    "ok = False\nwith contextlib.suppress(RuntimeError):\n    ok = launch(NAME, WORKS) is None\nif not ok:\n    SKIP",
    "if not attempt(NAME, WORKS):\n    SKIP",
    "done = child(NAME, WORKS)\nif done.returncode:\n    SKIP",
    "done = child(NAME, WORKS)\nbad = 'LDS' in done.stderr\nif bad:\n    SKIP",
    "if int(not step(NAME, WORKS)) != 0:\n    SKIP",
    "if not goes_well(NAME, WORKS):\n    SKIP",
    "judge(child(NAME, WORKS))",
    "with pytest.raises((unittest.SkipTest, pytest.skip.Exception)):\n    if True:\n        SKIP",
]
ENDS = [*[""] * 6, "if not step(NAME, WORKS):\n    SKIP", "ok = step(NAME, WORKS)\nif not ok:\n    SKIP\nstep(NAME)"]


def generate(seed):
    rng, names = random.Random(seed), itertools.count()

    def block(depth):
        choices = SIMPLE * 3 + COMPOUND * (depth > 0)
        return "\n".join(fill(rng.choice(choices), depth) for _ in range(rng.randint(1, 2 + depth // 2)))

    def fill(template, depth):
        lines = []
        for line in template.splitlines():
            line = line.replace("NAME", str(next(names))).replace("WORKS", str(rng.random() < 0.7))
            line = line.replace("SKIP", rng.choice(SKIPS))
            indent, is_block, _ = line.partition("BLOCK")
            lines.append(textwrap.indent(block(depth - 1), indent) if is_block else line)
        return "\n".join(lines)

    def function(number):
        body = textwrap.indent(f"{block(2)}\n{fill(rng.choice(ENDS), 0)}", "    ")
        return f"\n{rng.choice(HEADS)}{rng.choice(['', '', 'async '])}def test_{number}():\n{body}\n"

    return {f"test_{number}": function(number) for number in range(TESTS)}


def observe(folder, tests, small, shim):
    folder.mkdir()
    source = PRELUDE.format(small=small) + "".join(tests.values())
    run = suite.run(folder, {"test_generated.py": source}, suite.rule(), "--tb=no", shim=shim)
    steps = collections.defaultdict(list)
    for test, name in map(str.split, (folder / "steps").read_text().splitlines()):
        steps[test] += [name] if name != "finally" else []
    assert run.outcomes.keys() == tests.keys(), run.output
    return {test: (outcome, steps[test]) for test, outcome in run.outcomes.items()}


@pytest.mark.parametrize("seed", [1, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(2, 8))])
def test_lifting_only_makes_more_of_a_test_run(seed, tmp_path):
    tests = generate(seed)
    plain = observe(tmp_path / "plain", tests, small=True, shim=False)
    lifted = observe(tmp_path / "lifted", tests, small=True, shim=True)
    large = observe(tmp_path / "large", tests, small=False, shim=False)
    for test, source in tests.items():
        (before, steps_before), (after, steps_after) = plain[test], lifted[test]
        assert steps_after[: len(steps_before)] == steps_before, source
        if before != "skipped":
            assert lifted[test] == plain[test], source
        elif after == "passed":
            assert lifted[test] == large[test], source
    gains = collections.Counter(lifted[test][0] for test in tests if plain[test][0] == "skipped")
    assert min(gains["passed"], gains["failed"], gains["skipped"]) > TESTS // 25, gains
