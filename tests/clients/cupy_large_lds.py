"""Reverses an array through static and through dynamic LDS above the chip's, as a CuPy program for NVIDIA does."""

import cupy
import numpy as np

WORDS = 24 << 10
SOURCE = """
__device__ void reverse(int *lds, int *data, int words) {
    for (int index = threadIdx.x; index < words; index += blockDim.x) lds[words - 1 - index] = data[index];
    __syncthreads();
    for (int index = threadIdx.x; index < words; index += blockDim.x) data[index] = lds[index];
}
extern "C" __global__ void fixed(int *data) { __shared__ int lds[WORDS]; reverse(lds, data, WORDS); }
extern "C" __global__ void dynamic(int *data) { extern __shared__ int lds[]; reverse(lds, data, WORDS); }
""".replace("WORDS", str(WORDS))


def check(kernel, lds):
    values = np.random.default_rng(1).integers(1 << 30, size=WORDS, dtype=np.int32)
    kernel((1,), (256,), (data := cupy.asarray(values),), shared_mem=lds)
    np.testing.assert_array_equal(data.get(), values[::-1])


module = cupy.RawModule(code=SOURCE)
check(module.get_function("fixed"), 0)
for kernel in (module.get_function("dynamic"), cupy.RawKernel(SOURCE, "dynamic")):
    kernel.max_dynamic_shared_size_bytes = 4 * WORDS
    kernel.preferred_shared_memory_carveout = 50
    check(kernel, 4 * WORDS)
    print(kernel.max_dynamic_shared_size_bytes)
try:
    kernel.max_dynamic_shared_size_bytes = 1 << 20
except cupy.cuda.driver.CUDADriverError as error:
    print(str(error).partition(":")[0])
check(kernel, 4 * WORDS)
