"""Barriers between warpgroups and between warps, and semaphores between blocks."""

import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.experimental import pallas
from jax.experimental.mosaic import gpu as mgpu
from jax.experimental.pallas import mosaic_gpu as plgpu

from tests.jax.mosaic.single import SEMANTICS, below_pallas, kernel, send, shape_of


@SEMANTICS
def test_warpgroups_hand_a_tile_round(semantics, rng):
    x, groups, rounds = rng.integers(1000, size=256, dtype=np.int32), 3, 5

    def body(x, result, tile, turns):
        group = lax.axis_index("group")

        @pallas.when(group == groups - 1)
        def _():
            tile[...] = x[...]
            plgpu.barrier_arrive(turns.at[0])

        @pallas.loop(0, rounds)
        def _(_):
            plgpu.barrier_wait(turns.at[group])
            tile[...] = tile[...] * 3 + jnp.broadcast_to(group, (256,))
            plgpu.barrier_arrive(turns.at[lax.rem(group + 1, groups)])

        @pallas.when(group == 0)
        def _():
            plgpu.barrier_wait(turns.at[0])
            result[...] = tile[...]

    scratch = plgpu.SMEM(x.shape, x.dtype), plgpu.Barrier(num_barriers=groups)
    result = kernel(body, x, scratch, semantics, num_threads=groups, thread_name="group")(x)
    for group in list(range(groups)) * rounds:
        x = x * 3 + group
    np.testing.assert_array_equal(result, x)


def test_a_warp_waits_for_its_neighbour_in_the_wave(rng):
    """The waiting warp's branch comes first, so two warps in one wave would never end."""
    x = rng.integers(1, 1000, (2, 128), dtype=np.int32)

    def body(x, result, tile, barriers):
        @pallas.core_map(plgpu.WarpMesh(axis_name="warp"))
        def _():
            for pair in range(2):

                @pallas.when(lax.axis_index("warp") == 2 * pair)
                def _(pair=pair):
                    plgpu.barrier_wait(barriers.at[pair])
                    plgpu.copy_smem_to_gmem(tile.at[pair], result.at[1 - pair])
                    plgpu.wait_smem_to_gmem(0)

                @pallas.when(lax.axis_index("warp") == 2 * pair + 1)
                def _(pair=pair):
                    plgpu.copy_gmem_to_smem(x.at[pair], tile.at[pair], barriers.at[pair])

    scratch = plgpu.SMEM(x.shape, x.dtype), plgpu.Barrier(num_barriers=2)
    np.testing.assert_array_equal(kernel(body, x, scratch)(x), x[::-1])


def test_no_warp_misses_a_phase_that_one_thread_ends(rng):
    x = rng.integers(1, 1000, (4, 128), dtype=np.int32)

    def body(context, x, result, scratch):
        tile, barrier = scratch
        for row in range(4):
            context.async_copy(src_ref=x, dst_ref=mgpu.memref_slice(tile, row), gmem_slice=row, barrier=barrier)
            barrier.wait()
        mgpu.FragmentedArray.load_strided(tile, is_signed=True).store_untiled(result)

    np.testing.assert_array_equal(below_pallas(body, (x,), x, (shape_of(x), mgpu.TMABarrier())), x)


def test_a_pipeline_with_a_warpgroup_for_memory(rng):
    x = rng.integers(1000, size=(6 * 16, 128), dtype=np.int32)

    def body(x, result):
        def step(indices, x):
            start = lax.axis_index("group") * 8
            result[pallas.ds(indices[0] * 16 + start, 8)] = x[pallas.ds(start, 8)] * 2

        rows = plgpu.BlockSpec((16, 128), lambda step: (step, 0))
        options = {"memory_registers": 40, "num_compute_wgs": 2, "wg_axis": "group", "max_concurrent_steps": 2}
        plgpu.emit_pipeline_warp_specialized(step, grid=(6,), in_specs=[rows], **options)(x)

    np.testing.assert_array_equal(kernel(body, x, num_threads=3, thread_name="group")(x), x * 2)


def test_a_block_waits_for_later_ones_by_a_semaphore(rng):
    x = rng.integers(1, 1000, (4, 128), dtype=np.int32)

    def body(x, parts, total, tile):
        block, done = lax.axis_index("block"), pallas.get_global(plgpu.SemaphoreType.REGULAR)
        tile[...] = x[block] * 2
        send(tile, parts.at[block])
        pallas.semaphore_signal(done)

        @pallas.when(block == 0)
        def _():
            pallas.semaphore_wait(done, 4)
            total[...] = parts[0] + parts[1] + parts[2] + parts[3]

    _, total = kernel(body, (x, x[0]), [plgpu.SMEM((128,), x.dtype)], grid=(4,), grid_names=("block",))(x)
    np.testing.assert_array_equal(total, 2 * x.sum(0))


def test_every_lane_reads_the_signal_of_its_own_warpgroup():
    def body(result):
        semaphore = pallas.get_global(plgpu.SemaphoreType.REGULAR)
        for row in range(8):
            pallas.semaphore_signal(semaphore, 3)
            result[row] = jnp.broadcast_to(pallas.semaphore_read(semaphore), (128,))

    expected = np.repeat(np.arange(3, 27, 3, dtype=np.int32)[:, None], 128, 1)
    np.testing.assert_array_equal(kernel(body, expected)(), expected)
