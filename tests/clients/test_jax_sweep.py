"""Each function of jax_cases.py, with a sampled type and shape, against JAX's CPU back end."""

import json

import pytest

from tests.clients import sample, ways
from tests.support import paths

CHIPS = sample.generator("JAX's chips").sample(["gfx90a", "gfx942", "gfx1100", "gfx1201"], 4)


def checked(run):
    cases = [json.loads(line) for line in run.output.splitlines()]
    assert cases and not [(name, kind, difference) for name, kind, _, difference in cases if difference]
    return cases


@pytest.mark.parametrize("chip", CHIPS)
def test_a_share_of_the_sweep(chip, monkeypatch):
    """With tuning, the choice of kernel would follow the clock. Strict mode would stop the sorts without the shim."""
    monkeypatch.setenv("XLA_FLAGS", "--xla_gpu_autotune_level=0")
    command = "-m", "tests.clients.jax_program", CHIPS.index(chip), len(CHIPS)
    through = paths.ROOT / "scripts/with-jax", "0.9.1"
    runs = ways.compare(chip, *command, results=checked, through=through, bare={"ROCSIM_STRICT": 0})
    print(f"{len(checked(runs['bare']))} cases, {len(runs['spilled'].kernels_with('spilled_bytes'))} kernels spilled")
