"""Triton programs that test_triton.py runs under the shim, with the demo's stand-in for PyTorch."""

import numpy as np
import triton
import triton.language as tl
from triton.experimental import gluon
from triton.experimental.gluon import language as gl


@triton.jit
def product(A, B, C, PRECISION: tl.constexpr):
    at = tl.arange(0, 64)[:, None] * 64 + tl.arange(0, 64)[None, :]
    tl.store(C + at, tl.dot(tl.load(A + at), tl.load(B + at), input_precision=PRECISION))


@triton.jit
def reverse(X, Y, N: tl.constexpr):
    """Gathers through N * 4 bytes of LDS."""
    at = tl.arange(0, 256)
    tl.store(Y + at, tl.gather(tl.load(X + tl.arange(0, N)), 255 - at, 0))


def multiply(a, b, precision):
    import torch

    result = torch.Tensor(np.zeros_like(a))
    product[(1,)](torch.Tensor(a), torch.Tensor(b), result, precision, num_warps=16)
    return result.read()


@gluon.jit
def gluon_product(A, B, C):
    loads: gl.constexpr = gl.BlockedLayout([1, 1], [1, 64], [4, 1], [1, 0])
    sums: gl.constexpr = gl.amd.AMDMFMALayout(2, [32, 32, 2], True, [2, 2])
    at = gl.arange(0, 64, gl.SliceLayout(1, loads))[:, None] * 64 + gl.arange(0, 64, gl.SliceLayout(0, loads))[None, :]
    a = gl.convert_layout(gl.load(A + at), gl.DotOperandLayout(0, sums, 1))
    b = gl.convert_layout(gl.load(B + at), gl.DotOperandLayout(1, sums, 1))
    gl.store(C + at, gl.convert_layout(gl.amd.cdna3.mfma(a, b, gl.zeros([64, 64], gl.float32, sums)), loads))


def multiply_in_gluon(a, b):
    import torch

    result = torch.Tensor(np.zeros_like(a))
    gluon_product[(1,)](torch.Tensor(a), torch.Tensor(b), result)
    return result.read()


def tune(values, sizes):
    """The size that the autotuner picks when each one that it tries is faster than the one before."""
    import torch

    times = iter(range(len(sizes), 0, -1))

    def measure(launch, quantiles):
        launch()
        return [next(times)] * len(quantiles)

    tuned = triton.autotune([triton.Config({"N": size}, num_warps=8) for size in sizes], [], do_bench=measure)(reverse)
    result = torch.Tensor(np.zeros(256, np.float32))
    tuned[(1,)](torch.Tensor(values), result)
    return tuned.best_config.kwargs["N"], result.read()


def lds_seen_by(modules):
    ask = "triton.runtime.driver.active.utils.get_device_properties(0)['max_shared_mem']"
    return [eval(ask, {"__name__": module, "triton": triton}) for module in modules]
