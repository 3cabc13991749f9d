"""CuPy against NumPy. Its kernels come from hipRTC, Thrust and rocFFT, and must give the same bits in every way."""

import re

from tests.clients import cupy_program, sample, suites, ways
from tests.support import paths

CASES = 10
VERDICT = re.compile(r"^(?P<verdict>OK|FAILED) (?P<case>.+)$", re.MULTILINE)
VENV = ways.PYTHON.parents[1]
VARIABLES = {
    "PATH": f"{VENV}/bin:/usr/bin",
    "LD_LIBRARY_PATH": VENV / "stand-ins",
    "ROCM_HOME": "/usr",
    "CUPY_CACHE_DIR": paths.CACHE / "cupy",
    "ROCFFT_RTC_CACHE_PATH": paths.CACHE / "cupy-rocfft.db",
}


def test_cupy():
    suite = suites.Suite(sample.generator("cupy").choice(suites.TARGETS), VERDICT)
    chosen = sample.pick("cupy", cupy_program.OPERATIONS, CASES)
    suite.compare(len(chosen), ways.PYTHON, cupy_program.__file__, sample.SEED, *chosen, **VARIABLES)
    suite.conclude()


def test_large_lds(tmp_path):
    program = paths.ROOT / "tests/clients/cupy_large_lds.py"
    run = ways.run("default", "gfx1100", ways.PYTHON, program, **VARIABLES | {"CUPY_CACHE_DIR": tmp_path})
    assert run.output.split() == ["98304", "98304", "hipErrorInvalidValue"], run
    assert run.status == 0 and run.kernels_with("spilled_bytes") == {"fixed", "dynamic"}, run
