"""`wgmma` and `mma`. The inputs are small integers, so that every sum is exact in any order."""

import jax
import jax.numpy as jnp
import ml_dtypes
import numpy as np
import pytest
from jax import lax
from jax.experimental import pallas
from jax.experimental.mosaic import gpu as mgpu
from jax.experimental.mosaic.gpu.mma import MMALayouts, mma
from jax.experimental.pallas import mosaic_gpu as plgpu
from jaxlib.mlir.dialects import arith

from tests.jax.mosaic.single import below_pallas, fetch, kernel, needs_matrix_cores, tiled

pytestmark = needs_matrix_cores
E4M3, E5M2, BF16 = ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e5m2, ml_dtypes.bfloat16


def multiply(a, b, sums, *, a_is="rows", b_is="columns", swizzle=128, warps_wait_apart=False):
    """An operand lies in shared memory with its "rows" or its "columns" along the depth; A can be in "registers"."""
    stored = a.T if a_is == "columns" else a, b.T if b_is == "columns" else b

    def body(a, b, result, a_tile, b_tile, barrier):
        if warps_wait_apart:
            plgpu.copy_gmem_to_smem(a, a_tile, barrier)

            @pallas.core_map(plgpu.WarpMesh(axis_name="warp"))
            def _():
                lax.cond(lax.axis_index("warp") == 1, *[lambda: plgpu.barrier_wait(barrier)] * 2)
        else:
            fetch(a, a_tile, barrier)
        fetch(b, b_tile, barrier)
        left = plgpu.transpose_ref(a_tile, (1, 0)) if a_is == "columns" else a_tile
        if a_is == "registers":
            layout = plgpu.Layout.WGMMA_8BIT if np.dtype(a.dtype).itemsize == 1 else plgpu.Layout.WGMMA
            left = plgpu.load(a_tile, (), layout=layout, optimized=False)

        def accumulate(total):
            plgpu.wgmma(total, left, plgpu.transpose_ref(b_tile, (1, 0)) if b_is == "columns" else b_tile)
            return total[...]

        result[...] = pallas.run_scoped(accumulate, plgpu.ACC(result.shape, sums))

    scratch = (
        *(plgpu.SMEM(each.shape, each.dtype, transforms=tiled(each.dtype, swizzle)) for each in stored),
        plgpu.Barrier(),
    )
    return np.asarray(kernel(body, np.empty((len(a), b.shape[1]), sums), scratch)(*stored))


@pytest.mark.parametrize(
    "dtype, sums, columns, options",
    [
        (np.float16, np.float32, 24, {}),
        (np.float16, np.float32, 128, {"b_is": "rows"}),
        (np.float16, np.float16, 48, {"b_is": "rows", "a_is": "columns", "swizzle": 32}),
        (BF16, np.float32, 64, {"b_is": "rows", "a_is": "registers", "swizzle": 64}),
        (BF16, np.float32, 16, {"a_is": "registers"}),
        (np.float16, np.float32, 32, {"warps_wait_apart": True}),
        (np.int8, np.int32, 40, {}),
        (np.int8, np.int32, 16, {"a_is": "registers"}),
        (E4M3, np.float32, 16, {"swizzle": 64}),
        (E5M2, np.float16, 8, {"a_is": "registers"}),
    ],
)
def test_wgmma(dtype, sums, columns, options, rng):
    a, b = rng.integers(-4, 5, (128, 128)), rng.integers(-3, 4, (128, columns))
    np.testing.assert_array_equal(multiply(a.astype(dtype), b.astype(dtype), sums, **options), a @ b)


def test_wgmma_of_floats_drops_what_tf32_lacks_and_keeps_infinities(rng):
    a, b = rng.uniform(1, 2, (64, 32)).astype(np.float32), rng.uniform(1, 2, (32, 16)).astype(np.float32)
    a[3, 5], b[5, 2], b[7, 9], a[20, 7] = np.inf, 1, np.inf, 1
    short_a, short_b = ((each.view(np.uint32) & 0xFFFFE000).view(np.float32).astype(np.float64) for each in (a, b))
    np.testing.assert_allclose(multiply(a, b, np.float32), (short_a[:, :, None] * short_b).sum(1), rtol=1e-6)


def test_a_tile_is_overwritten_as_soon_as_one_thread_has_waited_for_the_product(rng):
    """The last warp is late, and no barrier of Pallas's holds back the first, which issues the copy."""
    a, b = rng.integers(-4, 5, (64, 64)), rng.integers(-3, 4, (2, 64, 64))

    @plgpu.inline_mgpu()
    def delay_last_warp(_):
        warp = mgpu.warp_idx()
        steps = arith.muli(arith.shrui(warp, mgpu.c(1, warp.type)), mgpu.c(3000, warp.type))
        mgpu.fori(steps, None)(lambda *_: mgpu.nanosleep(steps))

    def body(a, b, result, a_tile, b_tile, barrier):
        def accumulate(total):
            fetch(a, a_tile, barrier)
            for step in range(2):
                fetch(b.at[step], b_tile, barrier)
                delay_last_warp()
                plgpu.wgmma(total, a_tile, b_tile)
                plgpu.wgmma_wait(0)
            return total[...]

        result[...] = pallas.run_scoped(accumulate, plgpu.ACC(result.shape, np.float32))

    scratch = *[plgpu.SMEM(a.shape, np.float16, transforms=tiled(np.float16))] * 2, plgpu.Barrier()
    product = kernel(body, a.astype(np.float32), scratch, auto_barriers=False)
    np.testing.assert_array_equal(product(a.astype(np.float16), b.astype(np.float16)), a @ b.sum(0))


def test_mma(rng):
    a, b, start = (rng.integers(-4, 5, shape) for shape in ((64, 32), (16, 32), (64, 16)))

    def body(context, start, a, b, result, _):
        layouts = MMALayouts(a.type.element_type)
        if jax.__version_info__ >= (0, 11):
            b = mgpu.memref_transpose(b, (1, 0))
        pairs = (start, layouts.acc), (a, layouts.lhs), (b, layouts.rhs)
        operands = [mgpu.FragmentedArray.load_untiled(each, layout=layout, optimized=False) for each, layout in pairs]
        mma(*operands).store_untiled(result, optimized=False)

    inputs = start.astype(jnp.float32), a.astype(jnp.float16), b.astype(jnp.float16)
    np.testing.assert_array_equal(below_pallas(body, inputs, inputs[0]), start + a @ b.T)
