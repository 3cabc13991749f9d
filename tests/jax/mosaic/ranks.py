"""Kernels that reach other GPUs, and ways to run them, for the tests and for the programs that those start."""

import jax
import numpy as np
from jax.experimental import pallas as pl
from jax.experimental.pallas import mosaic_gpu as plgpu

from tests.jax.mosaic import single

ROW = 128
SEMAPHORE = plgpu.SemaphoreType.REGULAR


def kernel(body, result=None, scratch=(), **options):
    """A function of one array. Its result is like that array, unless given."""
    return lambda x: single.kernel(body, result or x, scratch, **options)(x)


def on_each(function, ranks):
    """Over an abstract mesh, so that its argument chooses the devices."""
    mesh = jax.sharding.AbstractMesh((ranks,), ("x",))
    return jax.jit(jax.shard_map(function, mesh=mesh, in_specs=jax.P("x"), out_specs=jax.P("x"), check_vma=False))


def spread(values, devices):
    """Each device gets one of `values`."""
    whole = np.concatenate(values)
    sharding = jax.NamedSharding(jax.sharding.Mesh(devices, ["x"]), jax.P("x"))
    return jax.make_array_from_callback(whole.shape, sharding, whole.__getitem__)


def check(result, expected):
    """Each shard that this process has."""
    assert result.addressable_shards
    for shard in result.addressable_shards:
        np.testing.assert_array_equal(np.asarray(shard.data), np.concatenate(expected)[shard.index])


def error_of(function, *args):
    try:
        jax.block_until_ready(function(*args))
    except jax.errors.JaxRuntimeError as error:
        return str(error)
    return ""


def neighbour(step=1):
    return (jax.lax.axis_index("x") + step) % jax.lax.axis_size("x")


def meet_all(semaphore, arrivals=1):
    """A barrier for every workgroup of every rank. `arrivals` counts those of one rank so far."""
    for step in range(jax.lax.axis_size("x")):
        pl.semaphore_signal(semaphore, device_id=neighbour(step))
    pl.semaphore_wait(semaphore, arrivals * jax.lax.axis_size("x"), decrement=False)


def ring(blocks=1, shared_bytes=4 * ROW, add=0, rounds=1, is_alone=False):
    """Each workgroup writes a row to the next rank, through the end of its shared memory. Once all have, each copies
    the row of another workgroup that its own rank was sent. `after_ring` gives the result. One that is alone writes
    to itself."""

    def meet(semaphore, arrivals):
        if not is_alone:
            return meet_all(semaphore, arrivals)
        pl.semaphore_signal(semaphore)
        return pl.semaphore_wait(semaphore, arrivals, decrement=False)

    def body(x, y, shared):
        block, staged = jax.lax.axis_index("block"), shared.at[pl.ds(shared.shape[0] - ROW, ROW)]
        staged[...] = x[block, 0, :ROW] + add
        (y if is_alone else plgpu.remote_ref(y, neighbour()))[block, 0, :ROW] = staged[...]
        semaphore = pl.get_global(SEMAPHORE)
        pl.loop(1, rounds + 1)(lambda done: meet(semaphore, done * blocks))
        y[block, 1, :ROW] = y[blocks - 1 - block, 0, :ROW]

    return kernel(body, scratch=[plgpu.SMEM((shared_bytes // 4,), np.int32)], grid=(blocks,), grid_names=("block",))


def for_ring(rng, ranks, blocks=1):
    return rng.integers(1 << 30, size=(ranks, blocks, 2, ROW), dtype=np.int32)


def after_ring(values):
    sent = np.roll(values[:, :, 0], 1, 0)
    return np.stack([sent, sent[:, ::-1]], 2)


def check_ring(rng, devices, blocks=1, function=None, **options):
    values = for_ring(rng, len(devices), blocks)
    function = function or on_each(ring(blocks, **options), len(devices))
    check(function(spread(values, devices)), after_ring(values))


def signal_to(device, signaller):
    """One rank signals that device, and all wait for a signal."""

    def body(x, y, semaphore):
        pl.when(jax.lax.axis_index("x") == signaller)(lambda: pl.semaphore_signal(semaphore, device_id=device))
        pl.semaphore_wait(semaphore)
        y[...] = x[...]

    return kernel(body, scratch=[SEMAPHORE])
