"""Inputs for each corpus kernel, and the answers that NumPy gives.

A problem is (grid, arguments, {index of an output argument: expected value}).
"""

import numpy as np

TOLERANCE = {"fp32": 1e-4, "tf32": 5e-3, "fp16": 5e-3, "bf16": 3e-2, "i32": 0}  # of the largest expected magnitude


def stored(x, kind):
    if kind == "bf16":
        return (x.astype(np.float32).view(np.uint32) >> 16).astype(np.uint16)
    return x.astype({"fp16": np.float16, "fp32": np.float32, "i32": np.int32}[kind])


def value(x):
    if x.dtype == np.uint16:
        x = (x.astype(np.uint32) << 16).view(np.float32)
    return x.astype(np.float64)


def normal(rng, kind, *shape):
    return stored(rng.standard_normal(shape), kind)


def matmul(rng, kind, BM, BN, BK, PREC):
    m, n, depth = 2 * BM, BN, 6 * BK
    a, b = normal(rng, kind, m, depth), normal(rng, kind, depth, n)
    return (2,), [a, b, normal(rng, kind, m, n), n, depth], {2: value(a) @ value(b)}


def attn_fwd(rng, kind, BM, BN, D):
    n, scale = max(BM, 4 * BN), D**-0.5
    q, k, v = (normal(rng, kind, n, D) for _ in range(3))
    w = np.tril(np.exp2(value(q) @ value(k).T * scale))
    expected = {3: w @ value(v) / w.sum(1)[:, None], 4: np.log2(w.sum(1))}
    return (n // BM,), [q, k, v, normal(rng, kind, n, D), normal(rng, "fp32", n), n, scale], expected


def attn_bwd(rng, kind, BM, BN, D):
    n, scale = max(3 * BM, BN) // BN * BN, D**-0.5
    n += n % BM
    inputs = [normal(rng, kind, n, D) for _ in range(4)]
    q, k, v, do = map(value, inputs)
    w = np.exp2(q @ k.T * scale)
    lse = np.log2(w.sum(1))
    w /= w.sum(1)[:, None]
    delta = (w @ v * do).sum(1)
    ds = w * (do @ v.T - delta[:, None])
    outputs = [np.zeros((n, D), np.float32), normal(rng, kind, n, D), normal(rng, kind, n, D)]
    arguments = [*inputs, stored(lse, "fp32"), stored(delta, "fp32"), *outputs, n, scale]
    return (n // BN,), arguments, {6: ds @ k * scale, 7: ds.T @ q * scale, 8: w.T @ do}


def scan(rng, kind, BM, BN):
    x = normal(rng, kind, 3, BM, BN)
    return (3,), [x, np.zeros_like(x)], {1: value(x).cumsum(1)}


def sort(rng, kind, N):
    x = normal(rng, kind, 2, N)
    return (2,), [x, np.zeros_like(x)], {1: np.sort(value(x))}


def gather(rng, kind, N, M):
    x, index = normal(rng, kind, N), rng.integers(0, N, 3 * M, dtype=np.int32)
    return (3,), [x, index, normal(rng, kind, 3 * M)], {2: value(x)[index]}


def histogram(rng, kind, N, BINS):
    x = rng.integers(0, BINS, N, dtype=np.int32)
    return (1,), [x, np.full(BINS, -1, np.int32)], {1: np.bincount(x, minlength=BINS)}
