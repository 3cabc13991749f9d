"""Kernels with much static LDS, and their comparison with the CPU."""

import numpy as np

from tests.shim import mirror
from tests.support import hip

KERNELS = (mirror.HERE / "kernels.hip").read_text()
LIMIT_ERROR = "local memory ({}) exceeds limit (65536)"
# With room for it, LLVM moves the private array to LDS: 16 bytes for each of 1,024 work-items.
PRIVATE_ARRAY = """
extern "C" __global__ void with_array(int *data) {
    __shared__ volatile int tile[%d];
    int own[4];
    for (int index = 0; index < 4; index++)
        own[index] = data[index + threadIdx.x];
    tile[data[98]] = data[threadIdx.x] = own[data[99]];
}
"""


def with_static(size):
    return f"""{KERNELS}
extern "C" __global__ void fixed(unsigned *out) {{
    __shared__ unsigned static_lds[{size // 4}];
    mirror_through(static_lds, out, {size // 4}, 9);
}}
"""


def run_fixed(image):
    (out,) = hip.run(image, "fixed", 2, mirror.THREADS, [np.zeros(2 * mirror.SAMPLES, np.uint32)])
    np.testing.assert_array_equal(out, mirror.expected(2, 9))
