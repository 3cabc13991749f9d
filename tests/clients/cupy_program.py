"""Runs the named operations in CuPy and in NumPy, and prints a verdict and a digest of the result for each.

usage: cupy_program.py SEED NAME...
"""

import hashlib
import sys

import numpy as np

# The inputs are small whole numbers, so that no sum depends on the order of atomics.
OPERATIONS = {
    "sum": lambda xp, a: a.sum(1),
    "sum_all": lambda xp, a: a.sum(),
    "argmax": lambda xp, a: a.argmax(0),
    "variance": lambda xp, a: a.var(0),
    "any": lambda xp, a: (a > 98).any(1),
    "cumsum": lambda xp, a: a.cumsum(),
    "cumsum_rows": lambda xp, a: a.cumsum(1),
    "nonzero": lambda xp, a: xp.flatnonzero(a > 50),
    "mask": lambda xp, a: a[a < 0],
    "sort": lambda xp, a: xp.sort(a.ravel()),
    "sort_rows": lambda xp, a: xp.sort(a, 1),
    "argsort": lambda xp, a: xp.argsort(a.ravel(), kind="stable"),
    "lexsort": lambda xp, a: xp.lexsort(a[:3]),
    "unique": lambda xp, a: xp.unique(a),
    "median": lambda xp, a: xp.median(a, 0),
    "searchsorted": lambda xp, a: xp.searchsorted(xp.sort(a[0]), a[1]),
    "bincount": lambda xp, a: xp.bincount(abs(a).astype("i4").ravel()),
    "histogram": lambda xp, a: xp.histogram(a, xp.asarray([-100.0, -7.5, 0.5, 31.5, 100.0]))[0],
    "integer_product": lambda xp, a: xp.dot(a.astype("i4"), a.T.astype("i4")),
    "fft": lambda xp, a: xp.fft.rfft(a.astype("f8")),
}


def main(seed, *names):
    import cupy

    for name in names:
        random = np.random.default_rng([int(seed), list(OPERATIONS).index(name)])
        data = random.integers(-99, 100, random.integers(40, 300, 2)).astype(random.choice(["i4", "i8", "f4", "f8"]))
        result, expected = OPERATIONS[name](cupy, cupy.asarray(data)).get(), OPERATIONS[name](np, data)
        is_right = result.shape == expected.shape and np.allclose(result, expected, rtol=1e-5, atol=1e-6)
        print("OK" if is_right else "FAILED", name, hashlib.sha256(result.tobytes()).hexdigest(), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
