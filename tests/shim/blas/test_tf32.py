"""TF32 requests to the real BLAS libraries, against a product recorded on an H100 and against NumPy."""

import numpy as np
import pytest

from tests.shim.blas import products
from tests.shim.blas.products import COMPUTE_TF32, TENSOR_MODE, XF32_MODE, error, random_inputs, rounded
from tests.support import paths
from tests.support.rig import Gpu

pytestmark = pytest.mark.slow  # the libraries are a download of 6.6 GB
A, B, RECORDED, _ = np.fromfile(paths.ROOT / "tests/data/h100_64x64.f32", "<f4").reshape(4, 1, 64, 64)
REQUESTS = {
    "rocblas": ("rocblas_sgemm", {"mode": XF32_MODE}),
    "hipblas xf32 mode": ("hipblasSgemm", {"mode": XF32_MODE}),
    "hipblas tensor mode": ("hipblasSgemm", {"mode": TENSOR_MODE}),
    "hipblas compute type": ("hipblasGemmEx", {"compute": COMPUTE_TF32}),
    "hipblaslt": ("hipblasLtMatmul", {"compute": COMPUTE_TF32}),
}
BATCHINGS = ("", "_batched", "_strided_batched")
FORMS = [
    *(f"rocblas_{form.format(batching)}" for form in ("sgemm{}", "gemm{}_ex") for batching in BATCHINGS),
    *(f"hipblasGemm{batch}Ex{flags}" for batch in ("", "Batched", "StridedBatched") for flags in ("", "WithFlags")),
]


def multiply(name, a, b, target="gfx1100", settings=None, **options):
    return (
        Gpu(target, rocm=7, **({"ROCSHIM_TF32": "always"} if settings is None else settings))
        .call(products.product, name, a, b, **options)
        .value
    )


def tf32(name):
    return {"mode": XF32_MODE} if name.startswith("rocblas") else {"compute": COMPUTE_TF32}


@pytest.mark.parametrize("request_name", REQUESTS)
@pytest.mark.parametrize("target", ["gfx1201", "gfx1151", "gfx1030", "gfx90a", "gfx1100"])
def test_the_product_is_the_h100s(target, request_name):
    if (request_name, target) == ("hipblaslt", "gfx1030"):
        pytest.skip("Debian's hipBLASLt has no kernels for it")
    name, options = REQUESTS[request_name]
    assert error(multiply(name, A, B, target, **options), RECORDED, A, B) < 1e-6


@pytest.mark.parametrize("request_name", REQUESTS)
@pytest.mark.parametrize("settings", [{"shim": False}, {"ROCSHIM_TF32": "off"}], ids=["no shim", "off"])
def test_the_libraries_alone_fail_or_ignore_it(settings, request_name):
    name, options = REQUESTS[request_name]
    result = multiply(name, A, B, settings=settings, **options)
    assert isinstance(result, str) or error(result, RECORDED, A, B) > 1e-4


@pytest.mark.parametrize("request_name", REQUESTS)
@pytest.mark.parametrize("target", ["gfx1151", "gfx1100"])
def test_by_default_only_what_the_library_refuses_is_rounded(target, request_name):
    name, options = REQUESTS[request_name]
    alone = multiply(name, A, B, target, {"shim": False}, **options)
    result = multiply(name, A, B, target, {}, **options)
    assert error(result, RECORDED, A, B) < 1e-6 if isinstance(alone, str) else np.array_equal(result, alone)


def test_hipblaslt_falls_back_without_a_heuristic_too():
    result = multiply("hipblasLtMatmul", A, B, settings={}, compute=COMPUTE_TF32, asks_heuristic=False)
    assert error(result, A.astype(np.float64) @ B, A, B) < 1e-6


def test_hipblaslt_rounds_with_an_algorithm_from_another_descriptor():
    result = multiply("hipblasLtMatmul", A, B, "gfx1151", {}, compute=COMPUTE_TF32, then_replaced="set")
    assert error(result, RECORDED, A, B) < 1e-6


def test_hipblaslt_copies_a_descriptor_as_without_the_shim():
    options = {"compute": COMPUTE_TF32, "transposed": (False, True), "then_replaced": "copied"}
    assert error(multiply("hipblasLtMatmul", A, B, settings={}, **options), A.astype(np.float64) @ B, A, B) < 1e-6


@pytest.mark.parametrize(("whose", "attribute"), [("A", 4), ("B", 4), ("B", 5)])
def test_hipblaslt_ignores_some_sizes_of_the_inputs(whose, attribute):
    result = multiply("hipblasLtMatmul", A, B, compute=COMPUTE_TF32, then_set=(whose, attribute, 1))
    assert error(result, RECORDED, A, B) < 1e-6


@pytest.mark.parametrize("request_name", REQUESTS)
def test_fp32_accepts_it_at_full_precision(request_name):
    name, options = REQUESTS[request_name]
    result = multiply(name, A, B, settings={"ROCSHIM_TF32": "fp32"}, **options)
    assert error(result, A.astype(np.float64) @ B, A, B) < 1e-6


@pytest.mark.parametrize("name", ["rocblas_sgemm", "hipblasGemmEx", "hipblasLtMatmul"])
def test_other_products_keep_their_precision(name):
    assert error(multiply(name, A, B), A.astype(np.float64) @ B, A, B) < 1e-6


def test_gfx942_keeps_its_own_kernels():
    outcome = Gpu("gfx942", rocm=7, ROCSHIM_TF32="always").call(products.product, "rocblas_sgemm", A, B, mode=XF32_MODE)
    assert not outcome.dispatches("rocshim_round_tf32")
    assert 1e-5 < error(outcome.value, A.astype(np.float64) @ B, A, B) < 2e-3


@pytest.mark.parametrize("name", [*FORMS, *(f"{form}_64" for form in FORMS)])
def test_every_form_with_transposes_and_gaps(name):
    a, b = random_inputs(*((3, 3) if "batched" in name.lower() else (1, 1)))
    result = multiply(name, a, b, transposed=(name.endswith("64"), "ex" in name.lower()), gap=3, **tf32(name))
    assert error(result, rounded(a) @ rounded(b), a, b) < 1e-6


@pytest.mark.parametrize("batches", [(3, 3), (1, 3)], ids=["strided", "shared"])
def test_hipblaslt_with_batches_and_an_epilogue(batches):
    (a, b), bias = random_inputs(*batches), np.linspace(-1, 1, 37, dtype=np.float32)
    result = multiply("hipblasLtMatmul", a, b, transposed=(True, False), gap=3, compute=COMPUTE_TF32, bias=bias)
    assert error(result, np.maximum(rounded(a) @ rounded(b) + bias[:, None], 0), a, b) < 1e-6


@pytest.mark.parametrize("updates", [0, 2])
@pytest.mark.parametrize("name", ["rocblas_sgemm_batched", "hipblasLtMatmul"])
def test_under_graph_capture(name, updates):
    a, b = random_inputs(300, 300)  # copies of over 2 MB are unmapped when they are freed
    assert error(multiply(name, a, b, graph_updates=updates, **tf32(name)), rounded(a) @ rounded(b), a, b) < 1e-6


@pytest.mark.parametrize("on_device", [False, True])
def test_inputs_are_not_read_when_alpha_is_zero(on_device):
    assert (multiply("rocblas_sgemm", A, B, mode=XF32_MODE, alpha=0, on_device=on_device) == 0).all()


def test_hipblaslt_takes_an_alpha_on_the_device_for_one_of_each_row():
    (a, b), alphas = random_inputs(1, 1), np.linspace(0, 1, 37, dtype=np.float32)
    result = multiply("hipblasLtMatmul", a, b, compute=COMPUTE_TF32, alphas=alphas)
    assert error(result, alphas[:, None] * (rounded(a) @ rounded(b)), a, b) < 1e-6


def test_ties_round_away_from_zero_and_nothing_becomes_infinite():
    bits = {0x3F801000: 0x3F802000, 0xBF801000: 0xBF802000, 0x3F800FFF: 0x3F800000, 0x7F7FFFFF: 0x7F7FE000}
    a = np.uint32([*bits, 0xFF800000, 0x7F800001, 0xFFFFFFFF]).view(np.float32).reshape(1, -1, 1)
    result = multiply("rocblas_sgemm", a, np.ones((1, 1, 1), np.float32), mode=XF32_MODE).ravel()
    assert list(result[:5].view(np.uint32)) == [*bits.values(), 0xFF800000] and np.isnan(result[5:]).all()


@pytest.mark.parametrize("mode", [0, XF32_MODE, TENSOR_MODE])
def test_a_mode_reads_back_as_it_was_set(mode):
    assert Gpu("gfx1100", rocm=7, ROCSHIM_TF32="always").call(products.mode_read_back, mode).value == mode
