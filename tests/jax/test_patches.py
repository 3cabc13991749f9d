"""Each patch for JAX forwards any signature, steps aside whole, and reports that it took hold."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from rocshim_companion import PATCHES, patching

PROBE = Path(__file__).parents[1] / "python/patch_probe.py"


@pytest.mark.skipif(os.environ.get("ROCSIM_EXECUTE") == "0", reason="it runs no kernel")
@pytest.mark.parametrize("module", [name for name in PATCHES if name.startswith("jax")])
def test_a_patch_forwards_steps_aside_whole_and_reports(module):
    if PATCHES[module].startswith("mosaic") and not patching.is_known("mosaic"):
        pytest.skip("the Mosaic back end does not serve this JAX")
    done = subprocess.run([sys.executable, PROBE, module], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    is_mended_in_jax = PATCHES[module] == "mosaic.division" and patching.version("jax") >= (0, 11)
    assert done.stdout == ("not needed\n" if is_mended_in_jax else "changed\n")
