"""A short seeded run of each fuzzer. `make fuzz` gives each ten minutes."""

import re

import pytest

from tests.fuzz import run

RUNS = {"object": 1500, "code": 1500, "decoder": 3000}


def test_every_fuzzer_survives_and_finds_new_paths():
    # One test, since parallel ones would build the same objects at once.
    for target in run.TARGETS:
        done = run.fuzz(target, "-seed=1", f"-runs={RUNS.get(target, 10000)}")
        if done.returncode:
            pytest.fail(f"{target}:\n{done.stderr[-4000:]}")
        first, last = (int(re.search(rf"{stage} +cov: (\d+)", done.stderr)[1]) for stage in ("INITED", "DONE"))
        assert last > first > 10, target
