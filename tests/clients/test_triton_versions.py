"""Each Triton that the companion accepts: matrix products of every kind, and the companion's own suite."""

import os
import subprocess
import sys

import numpy as np
import pytest

from tests.clients import dot_kernels, sample, ways
from tests.support import paths
from tests.support.rig import Gpu

NEWEST, OLDER = "3.9.0", ["3.6.0", "3.7.1", "3.8.0"]
CHIPS = ["gfx90a", "gfx942", "gfx950", "gfx1100", "gfx1201"]
ROCM = 7  # Triton 3.7 needs a function that ROCm 6.3 lacks
PAIRS = [(NEWEST, chip) for chip in CHIPS] + [(each, chip) for each in OLDER for chip in sample.pick(each, CHIPS, 1)]


def products(way, version, chip):
    search = paths.python_path(paths.ROOT / "demo/stand_in", triton=version if version in OLDER else None)
    gpu = Gpu(chip, ROCM, shim=way != "bare", PYTHONPATH=search, **ways.WAYS[way] or {})
    outcome = gpu.call_fresh(dot_kernels.multiply_all, chip, sample.SEED)
    seen, results, spilled = outcome.value
    assert seen == version
    with_lds = sum(record["group_segment_size"] > 0 for record in outcome.stats if not record["internal"])
    assert bool(spilled) == (way == "spilled") and with_lds
    return results


@pytest.mark.parametrize(("version", "chip"), PAIRS)
def test_every_kind_of_product(version, chip):
    bare, default, spilled = (products(way, version, chip) for way in ways.WAYS)
    refused = {name: result for name, result in bare.items() if isinstance(result, str)}
    if (version, chip) == ("3.7.1", "gfx90a"):  # one of its own passes fails
        assert default.pop("scaled") == refused.pop("scaled")
    assert set(refused) <= {"tf32"}, refused
    for name, (product, expected) in default.items():
        np.testing.assert_allclose(product, expected, 0, 1e-5, err_msg=name)
        np.testing.assert_array_equal(spilled[name][0], product, name)
        if name not in refused:
            np.testing.assert_array_equal(bare[name][0], product, name)


@pytest.mark.parametrize("version", OLDER)
def test_the_companion(version):
    suite = "tests/python/test_triton.py", "tests/python/test_triton_for_nvidia.py", "tests/python/test_patching.py"
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", "-k", "triton", *suite]
    environment = os.environ | {"TEST_TRITON": version, "TEST_ROCM": str(paths.SID_LIB)}
    done = subprocess.run(command, cwd=paths.ROOT, env=environment, capture_output=True, timeout=ways.TIMEOUT)
    assert done.returncode == 0, done.stdout.decode()[-6000:]
