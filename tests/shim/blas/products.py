"""Matrix products through the real rocBLAS, hipBLAS and hipBLASLt, or those in `BLAS_FOLDER`, for `Gpu.call`.

Arrays are (batch, row, column). `product` returns A @ B, or the name of the call that failed and its status.
"""

import contextlib
import ctypes
import functools
import os
from ctypes import byref, c_float, c_int32, c_int64, c_size_t, c_void_p
from pathlib import Path

import numpy as np

from tests.support import hip, paths, runtimes

ROCBLAS_F32, HIP_F32, PLAIN, TRANSPOSED = 151, 0, 111, 112
COMPUTE_32F, COMPUTE_TF32, XF32_MODE, TENSOR_MODE = 2, 6, 1, 3
RELU_WITH_BIAS, POINTER_MODE = 6, 13
BATCH_MODE, BATCH_OFFSET = 7, 8
COPY_DESCRIPTOR = "_ZN13hipblaslt_ext10copyMatmulEP27hipblasLtMatmulDescOpaque_tS1_"
FILES = {"rocblas": "librocblas.so.5", "hipblasLt": "libhipblaslt.so.1", "hipblas": "libhipblas.so.3"}


def rounded(values):
    return ((values.view(np.uint32) + 0x1000) & 0xFFFFE000).view(np.float32).astype(np.float64)


def error(result, expected, a, b):
    assert not isinstance(result, str), result
    return (abs(result - expected) / (abs(a) @ abs(b))).max()


def random_inputs(a_batches, b_batches):
    rng = np.random.default_rng(0)
    return rng.standard_normal((a_batches, 37, 21), np.float32), rng.standard_normal((b_batches, 21, 50), np.float32)


class Failed(Exception):
    pass


@functools.cache
def _library(prefix):
    folder = os.environ.get("BLAS_FOLDER")
    file = Path(folder, FILES[prefix]) if folder else runtimes.get(7).library(FILES[prefix])
    if file.parent == paths.SID_LIB:
        os.environ["ROCBLAS_TENSILE_LIBPATH"] = str(paths.SID_LIB / "rocblas/5/library")
        os.environ["HIPBLASLT_TENSILE_LIBPATH"] = str(paths.SID_LIB / "hipblaslt/library")
    return ctypes.CDLL(str(file))


@functools.cache
def load_stand_ins():
    kernel = hip.Module(Path(os.environ["BLAS_FOLDER"], "kernel")).function("multiply")
    launch, copy = (ctypes.cast(hip.library()[name], c_void_p) for name in ("hipModuleLaunchKernel", "hipMemcpy"))
    for library in map(_library, FILES):
        for name, pointer in (("kernel", kernel), ("launch", launch), ("copy", copy)):
            c_void_p.in_dll(library, name).value = pointer.value


def call(name, *arguments):
    if status := getattr(_library(next(filter(name.startswith, FILES))), name)(*arguments):
        raise Failed(f"{name}: {status}")


def create(name, *arguments):
    created = c_void_p()
    call(name, byref(created), *arguments)
    return created


class Operand:
    """Column-major matrices on the device, with NaN in `gap` rows after each column. One batch is shared by all."""

    def __init__(self, values, transposed=False, gap=0):
        columns = values if transposed else values.swapaxes(1, 2)
        padded = np.pad(columns, ((0, 0), (0, 0), (0, gap)), constant_values=np.nan)
        self.host = np.ascontiguousarray(padded, np.float32)
        self.buffer = hip.Buffer(self.host)
        self.batches, self.columns, self.leading = self.host.shape
        self.rows, self.operation = self.leading - gap, TRANSPOSED if transposed else PLAIN
        self.stride = self.columns * self.leading * (self.batches > 1)

    def addresses(self, count):
        return self.buffer.pointer.value + 4 * self.stride * np.arange(count)

    def pointers(self, count):
        return hip.Buffer(self.addresses(count)).pointer

    def read(self):
        return self.buffer.read()[..., : self.rows].swapaxes(1, 2)

    def is_untouched(self):
        return self.buffer.read().tobytes() == self.host.tobytes()


def _gemm(name, a, b, d, depth, stream, mode=None, compute=COMPUTE_32F, alpha=1.0, on_device=False):
    """Any of rocBLAS's and hipBLAS's fp32 products, by its name."""
    roc, lower = name.startswith("rocblas"), name.lower()
    size, strided, typed = c_int64 if name.endswith("_64") else c_int32, "strided" in lower, "ex" in lower
    handle = create("rocblas_create_handle" if roc else "hipblasCreate")
    call("rocblas_set_stream" if roc else "hipblasSetStream", handle, stream)
    if mode is not None:
        call("rocblas_set_math_mode" if roc else "hipblasSetMathMode", handle, mode)
    scalars = [byref(c_float(alpha)), byref(c_float(0))]
    if on_device:
        call("rocblas_set_pointer_mode", handle, 1)
        scalars = [hip.Buffer(np.float32([value])).pointer for value in (alpha, 0)]

    def matrix(operand):
        data = operand.pointers(d.batches) if "batched" in lower and not strided else operand.buffer.pointer
        data = c_void_p(8) if alpha == 0 and operand is not d else data
        kind = [ROCBLAS_F32 if roc else HIP_F32] * typed
        return [data, *kind, size(operand.leading), *[c_int64(operand.stride)] * strided]

    arguments = [handle, a.operation, b.operation, size(d.rows), size(d.columns), size(depth), scalars[0]]
    arguments += [*matrix(a), *matrix(b), scalars[1], *matrix(d) * (1 + (roc and typed))]
    arguments += [size(d.batches)] * ("batched" in lower)
    arguments += ([ROCBLAS_F32, 0, 0, 0] if roc else [compute, 160, 0]) * typed
    return lambda: call(name, *arguments)


def _set(name, target, attribute, value):
    call(name, target, attribute, byref(value), c_size_t(ctypes.sizeof(value)))


def _layout(operand, batches):
    sizes = map(c_int64, (operand.rows, operand.columns, operand.leading))
    layout = create("hipblasLtMatrixLayoutCreate", HIP_F32, *sizes)
    _set("hipblasLtMatrixLayoutSetAttribute", layout, 0, c_int32(batches))
    _set("hipblasLtMatrixLayoutSetAttribute", layout, 1, c_int64(operand.stride))
    return layout


def _as_pointer_array(operand, layout, batches, offset):
    """The last batch comes first, so that no stride describes it."""
    _set("hipblasLtMatrixLayoutSetAttribute", layout, 1, c_int64(0))
    _set("hipblasLtMatrixLayoutSetAttribute", layout, BATCH_MODE, c_int32(1))
    if offset:
        _set("hipblasLtMatrixLayoutSetAttribute", layout, BATCH_OFFSET, c_int64(offset))
    return hip.Buffer(np.roll(operand.addresses(batches), 1) - 4 * offset).pointer, layout


def _matmul(
    _name,
    a,
    b,
    d,
    _depth,
    stream,
    compute=COMPUTE_32F,
    bias=None,
    alphas=None,
    offsets=None,
    then_set=None,
    asks_heuristic=True,
    then_replaced=None,
):
    """With `offsets`, for A, B, C and D, batches are arrays of pointers. `then_set` is (whose, attribute, value).
    With `then_replaced` the product gets a new descriptor, whose attributes are "set" again or "copied"."""
    handle, descriptor = create("hipblasLtCreate"), create("hipblasLtMatmulDescCreate", compute, HIP_F32)
    attributes = {0: c_int32(a.operation), 1: c_int32(b.operation)}
    if bias is not None:
        attributes |= {2: c_int32(RELU_WITH_BIAS), 3: hip.Buffer(bias).pointer}
    if alphas is not None:
        attributes[POINTER_MODE] = c_int32(1)
    for attribute, value in attributes.items():
        _set("hipblasLtMatmulDescSetAttribute", descriptor, attribute, value)
    layouts = [_layout(operand, d.batches) for operand in (a, b, d, d)]
    algorithm, found, preference = (c_int64 * 16)(), c_int32(), create("hipblasLtMatmulPreferenceCreate")
    if asks_heuristic:
        call("hipblasLtMatmulAlgoGetHeuristic", handle, descriptor, *layouts, preference, 1, algorithm, byref(found))
        if not found.value:
            raise Failed("hipblasLtMatmulAlgoGetHeuristic: no algorithm")
    else:
        algorithm = None
    if then_replaced:
        model, descriptor = descriptor, create("hipblasLtMatmulDescCreate", compute, HIP_F32)
        if then_replaced == "copied":
            assert _library("hipblasLt")[COPY_DESCRIPTOR](model, descriptor) == 0
        else:
            for attribute, value in attributes.items():
                _set("hipblasLtMatmulDescSetAttribute", descriptor, attribute, value)
    pairs = [(operand.buffer.pointer, layout) for operand, layout in zip((a, b, d, d), layouts, strict=True)]
    if offsets:
        operands = zip((a, b, d, d), layouts, offsets, strict=True)
        pairs = [_as_pointer_array(operand, layout, d.batches, offset) for operand, layout, offset in operands]
    if then_set:
        whose, attribute, value = then_set
        kind, target = (
            ("MatmulDesc", descriptor) if whose == "product" else ("MatrixLayout", layouts["AB".index(whose)])
        )
        _set(f"hipblasLt{kind}SetAttribute", target, attribute, (c_int64 if attribute in (4, 5) else c_int32)(value))
    alpha = byref(c_float(1)) if alphas is None else hip.Buffer(alphas).pointer
    arguments = [alpha, *pairs[0], *pairs[1], byref(c_float(0)), *pairs[2], *pairs[3]]
    return lambda: call("hipblasLtMatmul", handle, descriptor, *arguments, algorithm, None, c_size_t(0), stream)


def _capture(stream, work):
    hip.call("hipStreamBeginCapture", stream, 0)
    work()
    graph = c_void_p()
    hip.call("hipStreamEndCapture", stream, byref(graph))
    return graph


def _replay(stream, work, updates):
    """Destroys each graph early, and has the shim free whatever it no longer holds."""
    graph = _capture(stream, work)
    executable = hip.get("hipGraphInstantiate", graph, None, None, c_size_t(0))
    for _ in range(updates):
        hip.call("hipGraphDestroy", graph)
        graph = _capture(stream, work)
        hip.call("hipGraphExecUpdate", executable, graph, byref(c_void_p()), byref(c_int32()))
    hip.call("hipGraphDestroy", graph)
    work()
    return lambda: hip.call("hipGraphLaunch", executable, stream)


def _upload_in_stream(operand, stream):
    size, source = operand.buffer.size, hip.Buffer(operand.host)
    hip.call("hipMemset", operand.buffer.pointer, 0xFF, size)
    hip.synchronize()
    return lambda: hip.call("hipMemcpyAsync", operand.buffer.pointer, source.pointer, size, 3, stream)


def product(name, left, right, transposed=(False, False), gap=0, graph_updates=None, **options):
    """A is written by earlier work in the same stream, and after any capture."""
    a, b = Operand(left, transposed[0], gap), Operand(right, transposed[1], gap)
    d = Operand(np.full((max(len(left), len(right)), left.shape[1], right.shape[2]), np.nan), gap=gap)
    stream = hip.get("hipStreamCreateWithFlags", 1)
    try:
        work = (_matmul if name == "hipblasLtMatmul" else _gemm)(name, a, b, d, left.shape[2], stream, **options)
        upload = _upload_in_stream(a, stream)
        if graph_updates is not None:
            work = _replay(stream, work, graph_updates)
        upload()
        work()
    except Failed as failure:
        return str(failure)
    hip.call("hipStreamSynchronize", stream)
    assert a.is_untouched() and b.is_untouched()
    return d.read()


def mode_read_back(mode):
    handle, kept = create("hipblasCreate"), c_int32(-1)
    with contextlib.suppress(Failed):
        call("hipblasSetMathMode", handle, mode)
    call("hipblasGetMathMode", handle, byref(kept))
    call("hipblasDestroy", handle)
    return kept.value
