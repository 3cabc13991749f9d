"""XLA's autotuner tries oversized GEMM tiles under the shim, and chooses one only when nothing else is left."""

import ctypes

import jax
import numpy as np
import pytest

from tests.jax.reference import assert_close

# The oversized tile does far fewer loads, so it would win on time alone.
FITTING = "block_m: 16 block_n: 16 block_k: 16 num_stages: 1 num_warps: 1"
if jax.__version_info__ < (0, 11):
    OVERSIZED = "block_m: 64 block_n: 64 block_k: 128 num_stages: 5 num_warps: 8"
else:  # these can run the tile above in 16 KB, so one operand must be too large by itself
    OVERSIZED = "block_m: 256 block_n: 16 block_k: 256 num_stages: 2 num_warps: 8"


def spilled_launches():
    counter = ctypes.CDLL(None).rocshim_counter
    counter.restype = ctypes.c_uint64
    return counter(b"spilled_launches")


@pytest.mark.skipif(jax.__version_info__ < (0, 9), reason="XLA cannot be given a list of candidates")
@pytest.mark.parametrize("candidates", [(OVERSIZED, FITTING), (OVERSIZED,)], ids=["one fits", "none fits"])
def test_the_chosen_gemm(candidates, rng, tmp_path):
    rows = 256 * len(candidates)  # XLA remembers its choice for a shape
    a, b = (rng.standard_normal(shape).astype(np.float16) for shape in ((rows, 1024), (1024, 128)))
    listing = tmp_path / "candidates.textproto"
    listing.write_text("".join(f"config {{ {candidate} split_k: 1 num_ctas: 1 }}\n" for candidate in candidates))
    options = {
        "xla_gpu_autotune_level": 4,
        "xla_gpu_cublas_fallback": False,
        "xla_gpu_experimental_disable_binary_libraries": True,
        "xla_gpu_gemm_autotuner_override_file": str(listing),
    }

    at_start = spilled_launches()
    product = jax.jit(jax.numpy.matmul).lower(a, b).compile(options)
    after_tuning = spilled_launches()
    assert_close(product(a, b), a.astype(float) @ b.astype(float), 2e-3)

    if FITTING in candidates:
        assert at_start < after_tuning == spilled_launches()
    else:
        assert spilled_launches() > after_tuning


def test_a_sort_of_many_operands_takes_a_tile_that_fits(rng):
    operands = [rng.permutation(2048).astype(np.float32) for _ in range(12)]
    at_start = spilled_launches()
    results = np.asarray(jax.lax.sort(operands, is_stable=False))
    np.testing.assert_array_equal(results, np.asarray(operands)[:, np.argsort(operands[0])])
    assert spilled_launches() == at_start
