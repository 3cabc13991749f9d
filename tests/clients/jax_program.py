"""usage: jax_program.py PART PARTS   Runs its share of the cases on GPU and CPU, and prints JSON for each."""

import ctypes
import hashlib
import json
import sys

import jax
import numpy as np

from tests.clients import sample
from tests.clients.jax_cases import CASES

ROWS, COLUMNS = (17, 32, 63, 130), (24, 64, 97, 256)
# Of the largest result. Halves may be rounded once on one side, and after each step on the other.
TOLERANCES = {
    "float64": 1e-12,
    "complex128": 1e-12,
    "float32": 2e-5,
    "complex64": 2e-5,
    "float16": 4e-3,
    "bfloat16": 3e-2,
}
# These only choose among their inputs. Two neighbours in the wrong order would be within any tolerance.
EXACT = {"sort", "sort_key_val", "top_k", "unique", "max", "min", "cummax", "scatter_max", "segment_min"}
# Without the shim, the plugin's large sorts are wrong.
HAS_SHIM, OWN_SORTS = hasattr(ctypes.CDLL(None), "rocshim_counter"), {"xla_gpu_enable_cub_radix_sort": False}


def inputs(name, kind):
    choices = sample.generator(f"{name} {kind}")
    shape, numbers = (choices.choice(ROWS), choices.choice(COLUMNS)), np.random.default_rng(choices.getrandbits(32))
    if "int" in kind:
        return [numbers.integers(0 if kind[0] == "u" else -100, 100, shape).astype(kind) for _ in range(2)]
    real, imaginary = numbers.standard_normal((2, 2, *shape))
    return list((real + 1j * imaginary if "complex" in kind else real).astype(kind))


def difference(results, expected, name, kind):
    for actual, wanted in zip(results, expected, strict=True):
        if (actual.shape, actual.dtype) != (wanted.shape, wanted.dtype):
            return f"{actual.dtype}{actual.shape} for {wanted.dtype}{wanted.shape}"
        if name in EXACT or wanted.dtype.name not in TOLERANCES:
            wrong = actual != wanted
        else:
            tolerance = max(TOLERANCES[wanted.dtype.name], TOLERANCES.get(kind, 0))
            actual, wanted = actual.astype(complex), wanted.astype(complex)
            wrong = ~np.isclose(actual, wanted, 0, tolerance * np.abs(wanted[np.isfinite(wanted)]).max(), True)
        if wrong.any():
            return f"{wrong.sum()} of {wrong.size} differ, first {actual[wrong][0]} for {wanted[wrong][0]}"
    return None


def run(name, kind, device):
    results = jax.jit(CASES[name, kind], compiler_options=None if HAS_SHIM else OWN_SORTS)(
        *jax.device_put(inputs(name, kind), device)
    )
    return [np.asarray(each) for each in jax.tree.leaves(results)]


def main(part, parts):
    jax.config.update("jax_enable_x64", True)
    gpu, cpu = jax.devices("gpu")[0], jax.devices("cpu")[0]
    for name, kind in sample.pick("jax", CASES, len({name for name, _ in CASES}), lambda case: case[0])[part::parts]:
        print("running", name, kind, file=sys.stderr, flush=True)
        results = run(name, kind, gpu)
        digest = hashlib.sha256(b"".join(each.tobytes() for each in results)).hexdigest()
        print(json.dumps([name, kind, digest, difference(results, run(name, kind, cpu), name, kind)]), flush=True)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
