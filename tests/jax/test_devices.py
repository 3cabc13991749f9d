"""Four virtual GPUs."""

import jax
import numpy as np


def test_each_device_computes(rng):
    values = rng.standard_normal((4, 64), np.float32)
    devices = jax.devices()
    results = [-jax.device_put(row, device) for row, device in zip(values, devices, strict=True)]
    assert [result.device for result in results] == devices
    np.testing.assert_array_equal(results, -values)


def test_collectives_in_one_process(rng):
    values = rng.integers(-99, 99, (4, 4, 8)).astype(np.float32)

    def exchange(x):
        return jax.lax.psum(2 * x, "i"), jax.lax.all_gather(x, "i"), jax.lax.all_to_all(x, "i", 0, 0)

    total, gathered, transposed = jax.pmap(exchange, "i")(values)

    np.testing.assert_array_equal(total, [2 * values.sum(0)] * 4)
    np.testing.assert_array_equal(gathered, [values] * 4)
    np.testing.assert_array_equal(transposed, values.transpose(1, 0, 2))
