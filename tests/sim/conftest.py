"""What the tests of the simulated driver share."""

from pathlib import Path

import pytest

from tests.support import compiler
from tests.support.rig import ROCM_VERSIONS, Gpu


@pytest.fixture(params=ROCM_VERSIONS)
def gpu(request):
    return Gpu("gfx1100,gfx1100", rocm=request.param, shim=False)


@pytest.fixture
def kernels():
    return compiler.kernel(Path(__file__).with_name("driver.hip"), "gfx1100")
