"""Runs a check under the shim of mutate.c: first as it is, which is the control, and then with a mutation."""

import functools

import pytest

from tests.support import hip, make, paths, rig

# With one thread, waves meet in the same order in every run.
REPEATABLE = {"ROCSIM_XNACK_RULES": 1, "ROCSIM_THREADS": 1}


def _preload():
    mutant = make.built("tests/librocshim-mutant.so")
    return {"LD_PRELOAD": f"{paths.preloadable(mutant.parent) / mutant.name} {paths.SIM}"}


def settings(tag, edit):
    return {**_preload(), "MUTANT_TAG": tag, "MUTANT_EDIT": edit}


def text_of(error):
    return str(error) + getattr(error, "log", "")


@functools.cache
def _control(gpu, check):
    check(gpu, **REPEATABLE, **_preload())


def failure(gpu, tag, edit, check):
    """The exception of `check(gpu, **settings)` under a mutation. Without that, the same call must pass."""
    _control(gpu, check)
    with pytest.raises((AssertionError, hip.HipError, rig.WorkerDied)) as caught:
        check(gpu, **REPEATABLE, **settings(tag, edit))
    assert "the mutation changes nothing" not in text_of(caught.value), f"there is no such mutant: {tag}, {edit}"
    return caught.value
