"""gfx950's scaled multiplications as Triton uses them, which fixes their layouts independently of matrix_layouts.py."""

import numpy as np
import pytest

from tests.sim import matrix_layouts as layouts
from tests.support import compiler, hip, paths
from tests.support.rig import Gpu

pytestmark = pytest.mark.slow
SIZE, DEPTH = 32, 128


def build(tile):
    import triton
    from triton.backends.compiler import GPUTarget

    from tests.sim.scaled_dot_kernel import scaled_dot

    signature = {"a": "*u8", "a_scales": "*u8", "b": "*u8", "b_scales": "*u8", "d": "*fp32"}
    with triton.knobs.cache.scope():
        triton.knobs.cache.dir = str(paths.CACHE / "triton")
        source = triton.compiler.ASTSource(scaled_dot, signature)
        return triton.compile(source, GPUTarget("hip", "gfx950", 64), {"num_warps": 2, "matrix_instr_nonkdim": tile})


@pytest.mark.parametrize("tile", [16, 32])
def test_fp8_times_fp4_with_block_scales(tile, tmp_path):
    rng, compiled = np.random.default_rng(0), build(tile)
    (image := tmp_path / "kernel.hsaco").write_bytes(compiled.asm["hsaco"])
    assert f"v_mfma_scale_f32_{tile}x{tile}" in compiler.disassemble(image)
    a, b = layouts.random_codes(rng, "fp8", (SIZE, DEPTH)), layouts.random_codes(rng, "fp4", (DEPTH, SIZE))
    a_scales, b_scales = rng.integers(124, 131, (2, SIZE, DEPTH // 32), np.uint8)
    packed = (b[0::2] | b[1::2] << 4).astype(np.uint8)
    arguments = [a.astype(np.uint8), a_scales, packed, b_scales, np.zeros((SIZE, SIZE), np.float32), None, None]
    gpu = Gpu("gfx950", rocm=7, shim=False)
    result = gpu.call(hip.run, image, "scaled_dot", 1, 128, arguments, compiled.metadata.shared).value[4]
    left = layouts.decode("fp8", a) * 2.0 ** (a_scales.repeat(32, 1) - 127.0)
    right = layouts.decode("fp4", b) * 2.0 ** (b_scales.repeat(32, 1).T - 127.0)
    assert (abs(result - left @ right) <= 1e-6 * (abs(left) @ abs(right))).all()
