"""The chips that no other suite runs kernels on."""

import pytest

from tests.shim import mirror
from tests.support import rig


def spill(image):
    mirror.run(image, 96 << 10, blocks=40)
    return mirror.counter("spilled_launches")


@pytest.mark.parametrize("flags", [(), ("-mwavefrontsize64",)], ids=["wave32", "wave64"])
@pytest.mark.parametrize("target", ["gfx1152", "gfx1153"])
def test_a_kernel_spills_on_more_workgroups_than_the_chip_holds(target, flags):
    gpu = rig.Gpu(target, rocm=7, ROCSIM_STRICT=1)  # HIP 6.3 knows neither
    assert gpu.call_fresh(spill, mirror.code(target, "", *flags).read_bytes()).value == 1
