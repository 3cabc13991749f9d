"""What the tests of Mosaic kernels on one GPU share."""

import inspect
import os

import jax
import numpy as np
import pytest
from jax._src.interpreters import mlir
from jax.experimental.mosaic import gpu as mgpu
from jax.experimental.pallas import mosaic_gpu as plgpu
from jaxlib.mlir import ir
from jaxlib.mlir.dialects import arith, gpu, llvm, memref

runs_no_kernel = pytest.mark.skipif(os.environ.get("ROCSIM_EXECUTE") == "0", reason="it runs no kernel")
CHIP = jax.devices()[0].compute_capability
needs_matrix_cores = pytest.mark.skipif(CHIP.startswith("gfx10"), reason="the chip has no matrix cores")
SEMANTICS = pytest.mark.parametrize("semantics", ["Lane", "Warpgroup"])


def shape_of(array):
    return jax.ShapeDtypeStruct(array.shape, array.dtype)


def kernel(body, like, scratch=(), semantics="Lane", auto_barriers=True, **options):
    """`plgpu.kernel`, whose results have the shapes of `like`."""
    is_new = "out_type" in inspect.signature(plgpu.kernel).parameters
    names = ("out_type", "scratch_types") if is_new else ("out_shape", "scratch_shapes")
    options |= dict(zip(names, (jax.tree.map(shape_of, like), scratch), strict=True))
    parameters = plgpu.CompilerParams(
        lowering_semantics=plgpu.LoweringSemantics[semantics], unsafe_no_auto_barriers=not auto_barriers
    )
    return plgpu.kernel(body, compiler_params=parameters, **options)


def below_pallas(body, inputs, like, scratch=(), inout=(), threads=128):
    """Runs one block of a kernel that is written with Mosaic's own library."""
    shapes = jax.tree.map(shape_of, (inputs, like, inout))
    context = mlir.make_ir_context()
    mgpu.dialect.register_dialect(context)
    with context, ir.Location.unknown():
        launch = mgpu.as_gpu_kernel(body, (1, 1, 1), (threads, 1, 1), *shapes[:2], scratch, inout_shape=shapes[2])
    return jax.tree.map(np.asarray, launch(*inputs, *inout))


def tiled(dtype, swizzle=128):
    return plgpu.TilingTransform((8, swizzle // np.dtype(dtype).itemsize)), plgpu.SwizzleTransform(swizzle)


def fetch(source, target, barrier):
    plgpu.copy_gmem_to_smem(source, target, barrier)
    plgpu.barrier_wait(barrier)


def send(source, target, **options):
    plgpu.commit_smem()
    plgpu.copy_smem_to_gmem(source, target, **options)
    plgpu.wait_smem_to_gmem(0)


def per_thread(body, inputs, like, threads=128):
    """Thread t hands column t of `inputs` to `body`, whose results are column t of the output."""

    def whole(context, source, target, _):
        thread = gpu.thread_id(gpu.Dimension.x)
        rows = [arith.constant(ir.IndexType.get(), row) for row in range(max(len(inputs), len(like)))]
        results = body(*(memref.load(source, [row, thread]) for row in rows[: len(inputs)]))
        for row, result in zip(rows[: len(like)], results, strict=True):
            memref.store(result, target, [row, thread])

    return below_pallas(whole, (inputs,), like, threads=threads)


def ptx(text, *words):
    return llvm.inline_asm(words[0].type, words, text, "=r" + ",r" * len(words))
