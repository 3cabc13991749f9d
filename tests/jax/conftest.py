"""These tests run inside the JAX rig, under the preloads: see `make test-jax`. Inputs and answers come from NumPy."""

import os

import jax
import numpy as np
import pytest
from rocshim_companion import patching

collect_ignore = [] if patching.is_known("mosaic") else ["mosaic"]


def pytest_collection_modifyitems(items):
    """With no kernel executed, a test that still passes has checked nothing."""
    if os.environ.get("ROCSIM_EXECUTE") == "0":
        for item in items:
            item.add_marker(pytest.mark.xfail(strict=True, raises=AssertionError, reason="no kernel was executed"))


@pytest.fixture(autouse=True, scope="session")
def on_rocm():
    if "rocm" not in jax.devices()[0].client.platform_version.lower():
        pytest.exit("JAX fell back to the CPU", 1)


@pytest.fixture
def rng(request):
    """Its own numbers for each test, so that none can pass on what another left in memory."""
    return np.random.default_rng(list(request.node.name.encode()))


@pytest.fixture
def x64():
    jax.config.update("jax_enable_x64", True)
    yield
    jax.config.update("jax_enable_x64", False)
