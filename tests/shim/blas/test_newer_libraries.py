"""TF32 in the BLAS calls of ROCm 7.14 and 10.x, through the libraries of stand_in.c, against NumPy."""

import ctypes
import functools

import numpy as np
import pytest

from tests.shim.blas import products
from tests.shim.blas.products import BATCH_MODE, COMPUTE_TF32, Operand, error, load_stand_ins, random_inputs, rounded
from tests.support import hip

NO_OFFSETS = (0, 0, 0, 0)
ORDER, ROWS, COLUMNS = 3, 4, 5


@pytest.fixture
def gpu(with_stand_ins):
    return with_stand_ins(ROCSHIM_TF32="always")


def matmul(a, b, **options):
    load_stand_ins()
    return products.product("hipblasLtMatmul", a, b, **{"compute": COMPUTE_TF32, "gap": 3, **options})


@pytest.mark.parametrize(
    ("batches", "options"),
    [
        ((3, 3), {}),
        ((3, 3), {"offsets": NO_OFFSETS}),
        ((1, 1), {"offsets": NO_OFFSETS}),
        ((1, 3), {"offsets": NO_OFFSETS, "transposed": (True, True)}),
        ((3, 3), {"offsets": (1 << 33, -5, 7, 7)}),
        ((3, 3), {"offsets": (9, 0, 0, 0), "graph_updates": 0}),
        ((3, 3), {"offsets": NO_OFFSETS, "graph_updates": 2}),
        ((3, 3), {"offsets": NO_OFFSETS, "then_set": ("product", 33, 8)}),
    ],
    ids=str,
)
def test_hipblaslt_rounds_the_matrices_behind_the_pointers(gpu, batches, options):
    a, b = random_inputs(*batches)
    assert error(gpu.call(matmul, a, b, **options).value, rounded(a) @ rounded(b), a, b) < 1e-6


def on_a_chip_that(falls_back, a, b, **options):
    load_stand_ins()
    ctypes.c_int.in_dll(products._library("hipblasLt"), "falls_back").value = falls_back
    return matmul(a, b, **options)


@pytest.mark.parametrize("asks_heuristic", [True, False])
@pytest.mark.parametrize("falls_back", [False, True])
@pytest.mark.parametrize("mode", ["on", "always", "fp32"])
def test_hipblaslt_gets_rounded_inputs_only_if_it_refuses(with_stand_ins, mode, falls_back, asks_heuristic):
    a, b = random_inputs(1, 1)
    result = with_stand_ins(ROCSHIM_TF32=mode).call(on_a_chip_that, falls_back, a, b, asks_heuristic=asks_heuristic)
    convert = rounded if mode == "always" or (mode == "on" and not falls_back) else np.float64
    assert error(result.value, convert(a) @ convert(b), a, b) < 1e-6


@pytest.mark.parametrize("falls_back", [False, True])
def test_an_algorithm_that_is_kept_for_a_later_descriptor_gives_the_same_result(with_stand_ins, falls_back):
    a, b = random_inputs(1, 1)
    result = with_stand_ins(ROCSHIM_TF32="on").call(on_a_chip_that, falls_back, a, b, then_replaced="set")
    convert = np.float64 if falls_back else rounded
    assert error(result.value, convert(a) @ convert(b), a, b) < 1e-6


def test_a_descriptor_that_is_copied_into_takes_the_attributes(with_stand_ins):
    a, b = random_inputs(1, 1)
    options = {"transposed": (False, True), "then_replaced": "copied"}
    result = with_stand_ins(ROCSHIM_TF32="on").call(on_a_chip_that, True, a, b, **options)
    assert error(result.value, a.astype(np.float64) @ b, a, b) < 1e-6


@pytest.mark.parametrize("transposed", [(False, False), (True, True)], ids=str)
@pytest.mark.parametrize("size", [1, 1 << 20])
@pytest.mark.parametrize("field", ["m of A", "rows of B", "columns of B"])
def test_sizes_that_hipblaslt_ignores_do_not_shape_the_copies(gpu, field, size, transposed):
    a, b = random_inputs(1, 1)
    attribute = COLUMNS if field == "columns of B" or (field == "m of A" and transposed[0]) else ROWS
    outcome = gpu.call(matmul, a, b, transposed=transposed, then_set=(field[-1], attribute, size))
    assert error(outcome.value, rounded(a) @ rounded(b), a, b) < 1e-6


def test_a_product_that_asks_for_no_tf32_is_left_alone(gpu):
    a, b = random_inputs(3, 3)
    outcome = gpu.call(matmul, a, b, offsets=NO_OFFSETS, compute=products.COMPUTE_32F)
    assert error(outcome.value, a.astype(np.float64) @ b, a, b) < 1e-6 and not outcome.dispatches("rocshim_round_tf32")


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"offsets": NO_OFFSETS, "then_set": ("A", BATCH_MODE, 3)}, "an unknown batch mode"),
        ({"offsets": NO_OFFSETS, "then_set": ("B", BATCH_MODE, 0)}, "different batch modes"),
        ({"offsets": NO_OFFSETS, "then_set": ("B", 0, 1)}, "different batch counts"),
        ({"then_set": ("B", ORDER, 1)}, "an order other than by columns"),
        ({"then_set": ("product", 200, 1)}, "an unknown descriptor attribute"),
    ],
)
def test_what_the_shim_does_not_know_is_not_copied(gpu, options, cause):
    a, b = random_inputs(3, 3)
    outcome = gpu.call_fresh(matmul, a, b, **options)
    assert error(outcome.value, a.astype(np.float64) @ b, a, b) < 1e-6 and cause in outcome.log


def test_an_unknown_attribute_may_move_the_matrix(gpu):
    """With it the library reads B from its second batch on, which a copy of one batch would not hold."""
    a, b = random_inputs(1, 2)
    outcome = gpu.call_fresh(skip_a_batch, a, b)
    assert error(outcome.value, a.astype(np.float64) @ b[1:], a, b[1:]) < 1e-6
    assert (
        "hipblasLtMatmul asks for TF32, but the shim cannot copy its inputs (an unknown layout attribute)"
        in outcome.log
    )


def skip_a_batch(left, right):
    load_stand_ins()
    a, b, d = Operand(left), Operand(right), Operand(left @ right[:1])
    products._matmul(None, a, b, d, None, None, COMPUTE_TF32, then_set=("B", 200, b.stride))()
    return d.read()


def behind_a_wait(left, right):
    """The non-blocking stream cannot run before the call has returned."""
    load_stand_ins()
    a, b, d = Operand(left, gap=3), Operand(right, transposed=True), Operand(left @ right * np.nan)
    stream, flag = hip.get("hipStreamCreateWithFlags", 1), hip.get("hipHostMalloc", ctypes.c_size_t(4), 0)
    ctypes.c_uint.from_address(flag.value).value = 0
    work = products._gemm("rocblas_sgemm_batched", a, b, d, left.shape[2], stream, mode=products.XF32_MODE)
    hip.call("hipStreamWaitValue32", stream, flag, 1, 0, ctypes.c_uint(0xFFFFFFFF))
    try:
        work()
    finally:
        ctypes.c_uint.from_address(flag.value).value = 1
    hip.call("hipStreamSynchronize", stream)
    return d.read()


def test_rocblas_may_fetch_the_pointers_before_the_stream_has_run(gpu):
    a, b = random_inputs(3, 3)
    assert error(gpu.call_fresh(behind_a_wait, a, b).value, rounded(a) @ rounded(b), a, b) < 1e-6


# Batches, m, k, n, alpha, and whether A and B are transposed.
GROUPS = [(2, 9, 5, 7, 1, (0, 0)), (0, 4, 4, 4, 1, (0, 0)), (1, 3, 3, 3, 0, (0, 1)), (3, 6, 11, 2, -2, (1, 1))]
GROUPED = ["rocblas_sgemm_grouped_batched", "rocblas_gemm_grouped_batched_ex"]
GROUPED += ["hipblasGemmGroupedBatchedEx", "hipblasGemmGroupedBatchedExWithFlags"]


def group_inputs():
    draw = functools.partial(np.random.default_rng(0).standard_normal, dtype=np.float32)
    return [[draw((max(count, 1), *shape)) for shape in ((m, k), (k, n), (m, n))] for count, m, k, n, *_ in GROUPS]


def grouped(name, tf32=True, last_leading=None, alpha_per_batch=False):
    """C becomes alpha A B + C / 2. Returns the status, and each group's C."""

    def array(values, kind=None):
        return np.array(values, kind or (np.int64 if name.endswith("_64") else np.int32)).ctypes.data_as(
            ctypes.c_void_p
        )

    def matrices(operands):
        addresses = [np.int64(each.addresses(count)) for each, count in zip(operands, counts, strict=True)]
        kind = [products.ROCBLAS_F32 if roc else products.HIP_F32] * typed
        return [hip.Buffer(np.concatenate(addresses)).pointer, *kind, array([each.leading for each in operands])]

    load_stand_ins()
    roc, typed = name.startswith("rocblas"), "sgemm" not in name
    counts, m, k, n, alphas, flips = zip(*GROUPS, strict=True)
    a, b, c = (
        [Operand(inputs[which], (*flip, 0)[which], gap=2) for inputs, flip in zip(group_inputs(), flips, strict=True)]
        for which in range(3)
    )
    c[-1].leading = last_leading or c[-1].leading
    handle = products.create("rocblas_create_handle" if roc else "hipblasCreate")
    if roc and tf32:
        products.call("rocblas_set_math_mode", handle, products.XF32_MODE)
    (ctypes.c_int64 * 2).from_address(handle.value)[:] = [alpha_per_batch] * 2  # the pointer mode, and the stride
    scalars = array(alphas, np.float32)
    if alpha_per_batch:  # the shim's kernel may read it, and the stand-in reads it on the host
        ctypes.memmove(pinned := hip.get("hipHostMalloc", ctypes.c_size_t(16), 0), scalars, 16)
        scalars = pinned
    arguments = [array([each.operation for each in operands], np.int32) for operands in (a, b)]
    arguments += [array(m), array(n), array(k), scalars, *matrices(a), *matrices(b), array([0.5] * 4, np.float32)]
    arguments += [*matrices(c) * (1 + typed), ctypes.c_int64(len(GROUPS)), array(counts)]
    arguments += [products.ROCBLAS_F32 if roc else COMPUTE_TF32 if tf32 else products.COMPUTE_32F, 0, 0] * typed
    status = products._library("rocblas" if roc else "hipblas")[name](handle, *arguments)
    return status, [each.read() for each in c]


def check_groups(outcome, convert):
    status, results = outcome.value
    assert status == 0
    for (count, *_, alpha, _), (a, b, c), result in zip(GROUPS, group_inputs(), results, strict=True):
        assert error(result, alpha * convert(a) @ convert(b) + c / 2 if count else c, a, b) < 1e-6


@pytest.mark.parametrize("tf32", [True, False])
@pytest.mark.parametrize("name", [*GROUPED, *(f"{name}_64" for name in GROUPED)])
def test_grouped_products(gpu, name, tf32):
    check_groups(gpu.call(grouped, name, tf32), rounded if tf32 else np.float64)


@pytest.mark.parametrize("name", GROUPED)
def test_by_default_only_what_hipblas_refuses_is_rounded(with_stand_ins, name):
    check_groups(with_stand_ins(ROCSHIM_TF32="on").call(grouped, name), rounded if "hipblas" in name else np.float64)


def test_a_bad_group_fails_before_any_is_written(gpu):
    status, results = gpu.call(grouped, GROUPED[0], last_leading=1).value
    assert status != 0 and all(map(np.array_equal, results, (c for *_, c in group_inputs())))


def test_an_alpha_for_each_batch_is_not_taken_for_one(gpu):
    outcome = gpu.call_fresh(grouped, GROUPED[0], alpha_per_batch=True)
    check_groups(outcome, np.float64)
    assert "an alpha for each batch" in outcome.log
