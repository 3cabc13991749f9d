"""Remote references, semaphores and multimem among the GPUs of one process."""

import dataclasses
import functools
from concurrent.futures import ThreadPoolExecutor

import jax
import ml_dtypes
import numpy as np
import pytest
from jax.experimental import pallas as pl
from jax.experimental.pallas import mosaic_gpu as plgpu
from rocshim_companion.mosaic import launch

from tests.jax.mosaic import ranks, single
from tests.jax.mosaic.ranks import ROW, SEMAPHORE, kernel, meet_all, neighbour

SLOW_STEPS = 20_000
REDUCTIONS = {
    "add": np.add,
    "min": np.minimum,
    "max": np.maximum,
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "xor": np.bitwise_xor,
}


def run(function, values):
    return ranks.on_each(function, len(values))(ranks.spread(values, jax.devices()[: len(values)]))


@pytest.mark.parametrize("devices", [[0], [0, 1], [3, 1, 2], [0, 1, 2, 3]], ids=str)
def test_a_write_to_a_peer_is_there_after_its_signal(devices, rng):
    ranks.check_ring(rng, [jax.devices()[each] for each in devices], blocks=3)


def test_through_spilled_shared_memory(rng):
    ranks.check_ring(rng, jax.devices()[:2], blocks=2, shared_bytes=200 << 10)


def churned(value):
    """It takes rank 0 far longer than the others."""
    steps = jax.numpy.where(jax.lax.axis_index("x") == 0, SLOW_STEPS, 1)
    return jax.lax.fori_loop(0, steps, lambda _, value: value * 3 + 1, value)


def after_churning(values):
    return np.stack([functools.reduce(lambda row, _: row * 3 + 1, range(SLOW_STEPS), values[0]), *values[1:] * 3 + 1])


def test_with_no_semaphore_a_peer_is_read_only_once_it_has_its_operand(rng):
    def make(x, y):
        y[...] = churned(x[...])

    def read(x, y):
        y[...] = plgpu.remote_ref(x, neighbour())[...]

    values = rng.integers(1 << 30, size=(3, ROW), dtype=np.int32)
    ranks.check(run(lambda x: kernel(read)(kernel(make)(x)), values), np.roll(after_churning(values), -1, 0))


def test_with_no_semaphore_a_late_write_lands_before_the_peer_goes_on(rng):
    def body(x, y):
        plgpu.remote_ref(y, neighbour())[...] = churned(x[...])

    values = rng.integers(1 << 30, size=(2, ROW), dtype=np.int32)
    ranks.check(run(lambda x: ~kernel(body)(x), values), ~after_churning(values)[::-1])


def test_two_operands_that_are_one_buffer_on_one_rank_alone(rng):
    def body(first, second, y):
        y[...] = plgpu.remote_ref(first, neighbour())[...] - 2 * plgpu.remote_ref(second, neighbour())[...]

    values, devices = rng.integers(1 << 20, size=(3, ROW), dtype=np.int32), jax.devices()[:2]
    both, *apart = map(jax.device_put, values, [*devices, devices[1]])
    sharding = jax.NamedSharding(jax.sharding.Mesh(devices, ["x"]), jax.P("x"))
    operands = [jax.make_array_from_single_device_arrays((2 * ROW,), sharding, [both, each]) for each in apart]
    ranks.check(ranks.on_each(single.kernel(body, both), 2)(*operands), [values[1] - 2 * values[2], -values[0]])


def test_semaphores_count_and_are_taken(rng):
    """A value goes round the ring three times, through one slot that each rank frees for the one before it."""

    def body(x, y, full, free):
        y[1] = x[0]
        pl.semaphore_signal(free, 2, device_id=neighbour(-1))

        @pl.loop(0, 9)
        def _(_):
            pl.semaphore_wait(free, 2)
            plgpu.remote_ref(y, neighbour())[0] = y[1] + x[1]
            pl.semaphore_signal(full, device_id=neighbour())
            pl.semaphore_wait(full)
            y[1] = y[0]
            plgpu.semaphore_signal_parallel(*[plgpu.SemaphoreSignal(free, device_id=neighbour(-1))] * 2)

    values = rng.integers(1 << 20, size=(3, 2, ROW), dtype=np.int32)
    total = values[:, :1] + 3 * values[:, 1].sum(0, dtype=np.int32)
    ranks.check(run(kernel(body, scratch=[SEMAPHORE] * 2), values), total.repeat(2, 1))


def test_a_peer_by_its_place_in_a_mesh_of_two_axes(rng):
    def body(x, y, semaphore):
        peer = {"row": 1 - jax.lax.axis_index("row")}
        plgpu.remote_ref(y, peer)[...] = x[...]
        pl.semaphore_signal(semaphore, device_id=peer)
        pl.semaphore_wait(semaphore)

    mesh, both = jax.sharding.Mesh(np.reshape(jax.devices(), (2, 2)), ["row", "column"]), jax.P(("row", "column"))
    swap = jax.shard_map(kernel(body, scratch=[SEMAPHORE]), mesh=mesh, in_specs=both, out_specs=both, check_vma=False)
    values = rng.integers(1 << 30, size=(4, ROW), dtype=np.int32)
    ranks.check(jax.jit(swap)(values.ravel()), values[[2, 3, 0, 1]])


@pytest.mark.parametrize(("dtype", "width"), [(np.int32, 1), (np.float16, 2), (np.float32, 4)])
def test_multimem_store_and_signal(dtype, width, rng):
    def body(x, y, semaphore):
        row = plgpu.layout_cast(x[0], plgpu.Layout.WG_STRIDED(x.shape[1:], vec_size=width))
        plgpu.multimem_store(row, y.at[jax.lax.axis_index("x")], "x")
        plgpu.semaphore_signal_multicast(semaphore, collective_axes="x")
        pl.semaphore_wait(semaphore, 3)
        y[3] = y[neighbour()]

    values = rng.integers(999, size=(3, 1, 4 * ROW)).astype(dtype)
    gather = kernel(body, jax.ShapeDtypeStruct((4, 4 * ROW), dtype), [SEMAPHORE])
    ranks.check(run(gather, values), [values[[0, 1, 2, (rank + 1) % 3], 0] for rank in range(3)])


@pytest.mark.parametrize(
    ("dtype", "width", "operation"),
    [
        *((np.int32, 1, operation) for operation in REDUCTIONS),
        (np.uint32, 1, "max"),
        (np.float32, 4, "add"),
        (np.float16, 2, "add"),
        (np.float16, 8, "min"),
        (ml_dtypes.bfloat16, 4, "max"),
        (ml_dtypes.float8_e4m3fn, 4, "add"),
        (ml_dtypes.float8_e5m2, 8, "min"),
    ],
)
def test_multimem_load_reduce(dtype, width, operation, rng):
    def body(x, y):
        reduced = plgpu.multimem_load_reduce(x, collective_axes="x", reduction_op=operation)
        y[...] = plgpu.layout_cast(reduced, plgpu.Layout.WG_STRIDED(x.shape, vec_size=width))

    bound = {1: 4, 2: 80, 4: 1 << 22}[np.dtype(dtype).itemsize]  # so that sums are exact
    values = rng.integers(-bound, bound, size=(3, 8 * ROW)).astype(dtype)
    ranks.check(run(kernel(body), values), [functools.reduce(REDUCTIONS[operation], values)] * 3)


def test_tma_from_a_peer_and_to_another(rng):
    def body(x, y, shared, barrier, semaphore):
        plgpu.copy_gmem_to_smem(plgpu.remote_ref(x, neighbour(-1)), shared, barrier)
        plgpu.barrier_wait(barrier)
        plgpu.copy_smem_to_gmem(shared, plgpu.remote_ref(y, neighbour()))
        plgpu.wait_smem_to_gmem(0)
        meet_all(semaphore)

    tiled = (plgpu.TilingTransform((8, 32)), plgpu.SwizzleTransform(128))
    scratch = [plgpu.SMEM((16, 64), np.int32, transforms=tiled), plgpu.Barrier(), SEMAPHORE]
    values = rng.integers(1 << 30, size=(3, 16, 64), dtype=np.int32)
    ranks.check(run(kernel(body, scratch=scratch), values), np.roll(values, 2, 0))


def test_tma_to_all(rng):
    def body(x, y, shared, semaphore):
        shared[...] = x[...]
        plgpu.commit_smem()
        plgpu.copy_smem_to_gmem(shared, plgpu.multicast_ref(y, "x").at[pl.ds(2 * jax.lax.axis_index("x"), 2)])
        plgpu.wait_smem_to_gmem(0)
        meet_all(semaphore)

    gather = kernel(body, jax.ShapeDtypeStruct((6, ROW), np.int32), [plgpu.SMEM((2, ROW), np.int32), SEMAPHORE])
    values = rng.integers(1 << 30, size=(3, 2, ROW), dtype=np.int32)
    ranks.check(run(gather, values), [values.reshape(6, ROW)] * 3)


def test_launches_in_a_loop_and_from_several_threads(rng):
    thrice = ranks.on_each(lambda x: jax.lax.fori_loop(0, 3, lambda _, x: ranks.ring(2)(x), x), 2)

    def work(pair, values):
        for _ in range(4):
            expected = ranks.after_ring(ranks.after_ring(ranks.after_ring(values)))
            ranks.check(thrice(ranks.spread(values, [jax.devices()[each] for each in pair])), expected)
            values = values + 1

    pairs = [(0, 1), (0, 1), (2, 3), (1, 2)]
    with ThreadPoolExecutor(len(pairs)) as pool:
        list(pool.map(work, pairs, [ranks.for_ring(rng, 2, 2) for _ in pairs]))


def test_between_collectives(rng):
    def program(x):
        shifted = jax.lax.ppermute(x, "x", [(0, 1), (1, 0)])
        return jax.lax.psum(ranks.ring()(shifted), "x") + ranks.ring()(x)

    values = ranks.for_ring(rng, 2) >> 2
    ranks.check(run(program, values), ranks.after_ring(values).sum(0) + ranks.after_ring(values))


@pytest.mark.parametrize("device", [2, -1])
def test_a_signal_to_a_device_that_does_not_exist(device, rng):
    error = ranks.error_of(run, ranks.signal_to(device, signaller=1), np.zeros((2, ROW), np.int32))
    assert f"rank 1 has addressed device {device}, and the mesh has 2 devices" in error
    ranks.check_ring(rng, jax.devices()[:2])


def test_ranks_that_come_with_different_kernels(rng):
    def either(x):
        return jax.lax.cond(jax.lax.axis_index("x") == 0, ranks.ring(add=1), ranks.ring(add=2), x)

    assert "its ranks have come with different kernels" in ranks.error_of(run, either, ranks.for_ring(rng, 2))
    ranks.check_ring(rng, jax.devices()[:2])


def test_a_rank_on_which_an_earlier_kernel_has_failed(rng, monkeypatch):
    def spoilt(ctx, its, *rest, original=launch.custom_call):
        return original(ctx, its if its.ranks else dataclasses.replace(its, symbol="absent"), *rest)

    def copy(x, y):
        y[...] = x[...]

    def program(x):
        return ranks.ring()(jax.lax.cond(jax.lax.axis_index("x") == 1, kernel(copy), lambda x: x, x))

    monkeypatch.setattr(launch, "custom_call", spoilt)
    assert "an earlier kernel has failed there: cannot load its" in ranks.error_of(run, program, ranks.for_ring(rng, 2))
    ranks.check_ring(rng, jax.devices()[:2])
