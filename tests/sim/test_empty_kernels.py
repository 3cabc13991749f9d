"""rocPRIM's kernels for one chip are empty in code for a generic target. Strict mode says so."""

import numpy as np
import pytest

from tests.support import compiler, hip
from tests.support.rig import Gpu, WorkerDied

SOURCE = """
namespace rocprim {
enum class target_arch : unsigned { gfx1100 = 1100, unknown = ~0U };
template <target_arch chip> __global__ void trampoline_kernel(int *result) {
    if (chip == target_arch::BUILT_FOR)
        *result = 7;
}
template __global__ void trampoline_kernel<target_arch::gfx1100>(int *);
template __global__ void trampoline_kernel<target_arch::unknown>(int *);
}
"""


def launch(target, built_for, chip):
    image = compiler.kernel(SOURCE, target, f"-DBUILT_FOR={built_for}", "-mcode-object-version=6")
    name = f"_ZN7rocprim17trampoline_kernelILNS_11target_archE{chip}EEEvPi"
    return Gpu("gfx1100", rocm=7, shim=False).call_fresh(hip.run, image, name, 1, 1, [np.zeros(1, np.int32)]).value[0]


def test_an_empty_one_is_named():
    with pytest.raises((WorkerDied, hip.HipError)) as caught:
        launch("gfx11-generic", "unknown", 1100)
    assert "rocPRIM left this kernel empty" in getattr(caught.value, "log", str(caught.value))


def test_those_with_a_body_run():
    assert launch("gfx11-generic", "unknown", 2**32 - 1) == 7
    assert launch("gfx1100", "gfx1100", 1100) == 7
    assert launch("gfx11-generic", "gfx1100", 1100) == 7
