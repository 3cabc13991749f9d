// ROCm's device libraries, which are written for the hardware's own rounding, range reduction and lane patterns.
#include <hip/hip_runtime.h>

template <class T> __device__ void evaluate(const T *inputs, T *results, unsigned count) {
    unsigned index = blockIdx.x * blockDim.x + threadIdx.x;
    T value = inputs[index];
    T values[] = {exp(value),  exp2(value), log(value),  log2(value),  sin(value),   cos(value),  tan(value),
                  atan(value), tanh(value), cbrt(value), log1p(value), expm1(value), asinh(value)};
    for (unsigned row = 0; row < sizeof values / sizeof *values; row++)
        results[row * count + index] = values[row];
}

extern "C" __global__ void float32(const float *inputs, float *results, unsigned count) {
    evaluate(inputs, results, count);
}
extern "C" __global__ void float64(const double *inputs, double *results, unsigned count) {
    evaluate(inputs, results, count);
}

extern "C" __device__ unsigned __ockl_wfscan_add_u32(unsigned, bool inclusive);

extern "C" __global__ void across_lanes(const unsigned *inputs, unsigned *results) {
    unsigned lane = threadIdx.x, value = inputs[lane];
    results[lane] = __ockl_wfscan_add_u32(value, true);
    results[64 + lane] = __ockl_wfscan_add_u32(value, false);
    results[128 + lane] = __ockl_wfred_add_u32(value);
    results[192 + lane] = __ockl_wfred_max_u32(value);
    results[256 + lane] = __shfl_xor(value, 5) + __popcll(__ballot(value & 1));
}
