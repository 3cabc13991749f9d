"""The TF32 products that were recorded on an NVIDIA H100. tests/data/README.md describes them."""

import numpy as np

from tests.support import paths

A, B, JAX_PRODUCT, TRITON_PRODUCT = np.fromfile(paths.ROOT / "tests/data/h100_64x64.f32", "<f4").reshape(4, 64, 64)
EXACT_PRODUCT = A.astype(float) @ B.astype(float)


def distance(product, reference):
    """The largest difference, as a share of |A| @ |B|."""
    return (np.abs(np.asarray(product, float) - reference) / (np.abs(A).astype(float) @ np.abs(B))).max()
