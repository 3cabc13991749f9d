"""A 32x128 fp8 matrix times a 128x32 fp4 one, each with a scale for every 32 values of k."""

import triton
import triton.language as tl


@triton.jit
def scaled_dot(a, a_scales, b, b_scales, d):
    rows, columns = tl.arange(0, 32)[:, None], tl.arange(0, 32)[None, :]
    blocks = rows * 4 + tl.arange(0, 4)[None, :]
    left = tl.load(a + rows * 128 + tl.arange(0, 128)[None, :])
    right = tl.load(b + tl.arange(0, 64)[:, None] * 32 + columns)
    product = tl.dot_scaled(left, tl.load(a_scales + blocks), "e4m3", right, tl.load(b_scales + blocks), "e2m1")
    tl.store(d + rows * 32 + columns, product)
