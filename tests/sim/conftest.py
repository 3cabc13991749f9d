"""What the tests of the software GPU share."""

from pathlib import Path

import pytest

from tests.support import compiler
from tests.support.rig import ROCM_VERSIONS, Gpu

# These compare compiler-made kernels with the CPU. A card that passes them confirms the simulator's arithmetic.
HOLD_ON_A_CARD = ("test_matrix.py", "test_scaled_dot.py", "test_vector.py")


def pytest_itemcollected(item):
    if item.path.name not in HOLD_ON_A_CARD and item.path.parent.name != "memory":
        item.add_marker(pytest.mark.simulator("it is about the simulator itself"))


@pytest.fixture(params=ROCM_VERSIONS)
def gpu(request):
    return Gpu("gfx1100,gfx1100", rocm=request.param, shim=False)


@pytest.fixture
def kernels():
    return compiler.kernel(Path(__file__).with_name("driver.hip"), "gfx1100")
