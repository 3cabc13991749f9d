"""TMA and shared memory."""

import jax.numpy as jnp
import ml_dtypes
import numpy as np
import pytest
from jax import lax
from jax.experimental import pallas
from jax.experimental.mosaic import gpu as mgpu
from jax.experimental.pallas import mosaic_gpu as plgpu
from jaxlib.mlir import ir
from rocshim_companion import shim

from tests.jax.mosaic.single import SEMANTICS, below_pallas, fetch, kernel, send, shape_of, tiled


@pytest.mark.parametrize("swizzle", [32, 64, 128])
def test_a_swizzled_tile_lies_where_registers_expect_it(swizzle, rng):
    x = rng.standard_normal((192, 192)).astype(np.float16)

    def body(x, loaded, stored, tile, barrier):
        fetch(x.at[64:128, 64:], tile, barrier)
        loaded[...] = plgpu.load(tile, (), layout=plgpu.Layout.WGMMA, optimized=False)
        send(tile, stored)

    expected = x[64:128, 64:]
    scratch = plgpu.SMEM(expected.shape, x.dtype, transforms=tiled(x.dtype, swizzle)), plgpu.Barrier()
    for result in kernel(body, (expected, expected), scratch)(x):
        np.testing.assert_array_equal(result, expected)


def through_shared(x, target, box, **copy):
    """Gives the box of `x`, and `target` with that box stored in the same place."""

    def body(context, x, target, result, scratch):
        tile, barrier = scratch
        window = tuple(mgpu.ds(mgpu.c(start, ir.IndexType.get()), size) for start, size in box)
        context.async_copy(src_ref=x, dst_ref=tile, gmem_slice=window, barrier=barrier)
        barrier.wait()
        context.async_copy(src_ref=tile, dst_ref=result)
        context.async_copy(src_ref=tile, dst_ref=target, gmem_slice=window, **copy)
        context.await_async_copy(0)

    tile = shape_of(np.empty([size for _, size in box], x.dtype))
    return below_pallas(body, (x,), tile, (tile, mgpu.TMABarrier()), inout=(target,))


@pytest.mark.parametrize(
    "shape, box, dtype",
    [
        ((40, 64), [(24, 32), (48, 32)], np.int32),
        ((40, 64), [(-5, 12), (-4, 24)], np.int32),
        ((3, 7, 48), [(1, 3), (2, 3), (16, 48)], np.int8),
        ((16, 256), [(4, 8), (64, 128)], ml_dtypes.int4),
    ],
)
def test_outside_the_tensor_a_load_gives_zeros_and_a_store_nothing(shape, box, dtype, rng):
    x, target = rng.integers(1, 8, shape).astype(dtype), rng.integers(-8, 0, shape).astype(dtype)
    loaded, stored = through_shared(x, target, box)
    padded = np.pad(x.astype(int), 64)
    np.testing.assert_array_equal(loaded.astype(int), padded[tuple(slice(64 + at, 64 + at + size) for at, size in box)])
    inside = tuple(slice(max(start, 0), start + size) for start, size in box)
    target[inside] = x[inside]
    np.testing.assert_array_equal(stored.astype(int), target.astype(int))


@pytest.mark.parametrize(
    "name, dtype, combine",
    [
        ("add", np.float32, np.add),
        ("add", ml_dtypes.bfloat16, np.add),
        ("max", np.float16, np.maximum),
        ("smin", np.int32, np.minimum),
        ("umax", np.uint32, np.maximum),
        ("xor", np.int32, np.bitwise_xor),
    ],
)
def test_a_reduction_ends_with_the_tensor(name, dtype, combine, rng):
    x, target = rng.integers(-100, 100, (2, 101)).astype(dtype)
    _, stored = through_shared(x, target, [(16, 128)], reduction_op=name)
    target[16:] = combine(target, x)[16:]
    np.testing.assert_array_equal(stored.astype(float), target.astype(float))


def test_blocks_add_to_one_tile_atomically(rng):
    x = rng.integers(-1000, 1000, (24, 256)).astype(np.float32)

    def body(x, _, total, tile, barrier):
        fetch(x.at[pallas.program_id(0)], tile, barrier)
        send(tile, total, reduction_op="add")

    anywhere = pallas.BlockSpec(memory_space=plgpu.GMEM)
    scratch = plgpu.SMEM((256,), x.dtype), plgpu.Barrier()
    options = {"in_specs": [anywhere] * 2, "out_specs": anywhere, "input_output_aliases": {1: 0}}
    total = pallas.pallas_call(body, shape_of(x[0]), grid=(24,), scratch_shapes=scratch, **options)(
        x, np.ones_like(x[0])
    )
    np.testing.assert_array_equal(total, x.sum(0) + 1)


def test_all_of_hoppers_shared_memory_spills(rng):
    x, before = rng.integers(1 << 30, size=(226, 256), dtype=np.int32), shim.counter("spilled_launches")

    def body(x, result, tile, barrier):
        fetch(x, tile, barrier)

        @pallas.loop(0, 226)
        def _(row):
            result[row] = tile[225 - row] + 1

    np.testing.assert_array_equal(kernel(body, x, (plgpu.SMEM(x.shape, x.dtype), plgpu.Barrier()))(x), x[::-1] + 1)
    assert shim.counter("spilled_launches") == before + 1


@SEMANTICS
def test_a_pipeline(semantics, rng):
    x = rng.integers(1000, size=(2, 7 * 32, 128), dtype=np.int32)

    def body(x, result):
        def step(indices, x, result):
            result[...] = x[...] + jnp.broadcast_to(indices[0], x.shape)

        block, rows = lax.axis_index("block"), plgpu.BlockSpec((32, 128), lambda step: (step, 0))
        pipeline = plgpu.emit_pipeline(step, grid=(7,), in_specs=[rows], out_specs=[rows], max_concurrent_steps=3)
        pipeline(x.at[block], result.at[block])

    result = kernel(body, x, semantics=semantics, grid=(2,), grid_names=("block",))(x)
    np.testing.assert_array_equal(result, x + np.arange(7 * 32)[:, None] // 32)
