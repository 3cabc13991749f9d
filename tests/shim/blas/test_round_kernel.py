"""The shim's own code object, without any BLAS library."""

import numpy as np
import pytest

from tests.support import hip, paths
from tests.support.rig import CHIP, Gpu


def round_on_device(values, rows):
    source, copy = hip.Buffer(values), hip.Buffer(np.zeros((*values.shape[:2], rows), np.uint32))
    batches, columns, leading = values.shape
    pointers = [source.pointer.value, 0, copy.pointer.value, 0, 0]
    layouts, groups = [leading, columns * leading, rows, columns * rows], (2, 2, 2)
    request = np.int64([*pointers, rows, columns, batches, *layouts, *groups, 0])
    kernel = hip.Module(paths.BUILD / "generated/own_kernels.bundle").function("rocshim_round_tf32")
    hip.launch(kernel, groups, 256, [np.void(request.tobytes())])
    return copy.read()


@pytest.mark.parametrize("target", dict.fromkeys([CHIP, "gfx90a", "gfx950"]))
def test_a_small_grid_rounds_every_element(target):
    values = np.random.default_rng(0).standard_normal((3, 5, 700), np.float32).view(np.uint32)
    result = Gpu(target, shim=False).call(round_on_device, values, 600).value
    assert (result == (values[..., :600] + 0x1000) & 0xFFFFE000).all()
