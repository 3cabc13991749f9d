"""The shim's own code object, without any BLAS library."""

import numpy as np
import pytest

from tests.support import hip, paths
from tests.support.rig import CHIP, Gpu


def round_on_device(values, rows, alpha=1):
    source, copy = hip.Buffer(values), hip.Buffer(np.full((*values.shape[:2], rows), 0xFFFFFFFF, np.uint32))
    batches, columns, leading = values.shape
    pointers = [source.pointer.value, 0, copy.pointer.value, 0, hip.Buffer(np.float32([alpha])).pointer.value]
    layouts, groups = [leading, columns * leading, rows, columns * rows], (2, 2, 2)
    request = np.int64([*pointers, rows, columns, batches, *layouts, *groups, 0, 0])
    kernel = hip.Module(paths.BUILD / "generated/own_kernels.bundle").function("rocshim_round_tf32")
    hip.launch(kernel, groups, 256, [np.void(request.tobytes())])
    return copy.read()


@pytest.mark.parametrize("target", dict.fromkeys([CHIP, "gfx90a", "gfx950"]))
def test_a_small_grid_rounds_every_element(target):
    values = np.random.default_rng(0).standard_normal((3, 5, 700), np.float32).view(np.uint32)
    result = Gpu(target, shim=False).call(round_on_device, values, 600).value
    assert (result == (values[..., :600] + 0x1000) & 0xFFFFE000).all()


def test_an_alpha_of_zero_leaves_no_stale_nan_in_the_copy():
    values = np.full((2, 3, 4), np.nan, np.float32).view(np.uint32)
    assert not Gpu(shim=False).call(round_on_device, values, 4, alpha=0).value.any()


def test_finite_numbers_stay_finite_and_the_others_what_they_are():
    bits = {0x7F7FFFFF: 0x7F7FE000, 0xFF7FF000: 0xFF7FE000, 0x7F7FD000: 0x7F7FE000, 0xFF800000: 0xFF800000}
    bits |= {0x7F800001: 0x7FC00000, 0xFFFFFFFF: 0xFFFFE000, 0x00000FFF: 0}
    result = Gpu(shim=False).call(round_on_device, np.uint32([[list(bits)]]), len(bits)).value
    assert list(result.ravel()) == list(bits.values())
