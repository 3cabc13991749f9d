"""The companion's Triton patches, through Triton's own AMD driver."""

import numpy as np
import pytest

from tests.python import triton_programs
from tests.support import h100, paths
from tests.support.rig import Gpu, like

VALUES = np.random.default_rng(0).standard_normal(32768, np.float32)


def gpu(**options):
    return Gpu(like("gfx1201"), PYTHONPATH=paths.python_path(paths.ROOT / "demo/stand_in"), **options)


@pytest.mark.parametrize(
    ("setting", "precision", "expected"),
    [
        ("on", "tf32", h100.TRITON_PRODUCT),
        ("on", None, h100.EXACT_PRODUCT),
        ("fp32", "tf32", h100.EXACT_PRODUCT),
        ("on", "tf32x3", h100.EXACT_PRODUCT),
    ],
    ids=["truncated as on the H100", "the default stays fp32", "full precision on request", "tf32x3"],
)
def test_dot(setting, precision, expected):
    product = gpu(ROCSHIM_TF32=setting).call(triton_programs.multiply, h100.A, h100.B, precision).value
    assert h100.distance(product, expected) < 1e-6


def test_always_rounds_as_the_default_does():
    product = gpu(ROCSHIM_TF32="always").call(triton_programs.multiply, h100.A, h100.B, "tf32").value
    assert h100.distance(product, h100.TRITON_PRODUCT) < 1e-6


@pytest.mark.parametrize(
    ("default", "expected"), [("ieee", h100.EXACT_PRODUCT), ("tf32", h100.TRITON_PRODUCT)], ids=["ieee", "tf32"]
)
def test_gluons_matrix_product(default, expected):
    environment = {**gpu().settings, "TRITON_F32_DEFAULT": default}
    product = Gpu("gfx90a", **environment).call(triton_programs.multiply_in_gluon, h100.A, h100.B).value
    assert h100.distance(product, expected) < 1e-6


def test_a_nan_stays_a_nan():
    a = h100.A.copy()
    a.view(np.uint32)[3, 5] = 0x7F800001
    product = gpu(ROCSHIM_TF32="on").call(triton_programs.multiply, a, h100.B, "tf32").value
    np.testing.assert_array_equal(np.isnan(product).all(1), np.arange(64) == 3)


@pytest.mark.parametrize("options", [{"shim": False}, {"ROCSHIM_TF32": "off"}], ids=str)
def test_triton_refuses_tf32_otherwise(options, tmp_path):
    with pytest.raises(Exception, match="input_precision must be one of"):
        gpu(TRITON_CACHE_DIR=tmp_path, **options).call(triton_programs.multiply, h100.A, h100.B, "tf32")


@pytest.mark.parametrize("shim", [False, True])
def test_the_autotuner_keeps_to_what_fits(shim):
    size, result = gpu(shim=shim).call(triton_programs.tune, VALUES, [1024, 2048, 32768]).value
    assert size == 2048
    np.testing.assert_array_equal(result, VALUES[255::-1])


def test_the_autotuner_spills_when_nothing_fits():
    outcome = gpu().call(triton_programs.tune, VALUES, [32768, 65536])
    assert outcome.value[0] == 32768
    np.testing.assert_array_equal(outcome.value[1], VALUES[255::-1])


def test_packages_that_choose_their_tiles_see_the_real_size():
    choosers, others = (
        ["fla.utils", "torch._inductor.utils", "vllm.x", "sglang.x"],
        ["flash", "triton.compiler", "test"],
    )
    assert gpu().call(triton_programs.lds_seen_by, choosers + others).value == [65536] * 4 + [163840] * 3
