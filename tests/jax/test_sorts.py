"""Sorts: XLA's own kernel, whose barriers lack a fence, and the sizes from which it would call rocPRIM."""

import weakref

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax._src import compiler


@pytest.mark.parametrize("shape", [(300,), (1024,), (3, 2500)])
def test_argsort(shape, rng):
    """XLA runs the later calls from a graph."""
    for _ in range(4):
        values = rng.standard_normal(shape, np.float32)
        np.testing.assert_array_equal(jnp.argsort(values), np.argsort(values, stable=True))


@pytest.mark.parametrize("kind", [np.int32, np.float32])
def test_a_large_sort(kind, rng):
    values = rng.integers(1, 1 << 20, 40_000).astype(kind)
    np.testing.assert_array_equal(jnp.sort(values), np.sort(values))


def test_a_large_sort_with_options_of_its_own(rng):
    values = rng.integers(1, 1 << 20, 1 << 15, np.uint32)
    compiled = jax.jit(jnp.sort).lower(values).compile({"xla_gpu_autotune_level": 0})
    np.testing.assert_array_equal(compiled(values), np.sort(values))


def test_a_large_sort_after_options_for_a_stand_in_backend(rng):
    """Tests of JAX itself pass such objects. The patch must neither give up over one, nor hold on to it."""

    class Backend:
        platform = "stand-in"

    kept = weakref.ref(backend := Backend())
    compiler.get_compile_options(1, 1, backend=backend)
    del backend
    assert kept() is None
    values = rng.integers(1, 1 << 20, 33_000, np.int32)
    np.testing.assert_array_equal(jnp.sort(values), np.sort(values))
