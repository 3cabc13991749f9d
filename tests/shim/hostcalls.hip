#include <cassert>
#include <hip/hip_runtime.h>

static __device__ int &own(int *values) { return values[blockIdx.x * blockDim.x + threadIdx.x]; }

extern "C" __global__ void asserts(int *values) {
    assert(own(values) != -1);
    own(values) += 7;
}

extern "C" __global__ void prints(int *values) {
    if (own(values) < 0)
        printf("found %d, and goes on for longer than one packet holds, which is fifty-six bytes\n", own(values));
    own(values) += 7;
}

// More than the first heap holds, so that the host is asked.
extern "C" __global__ void allocates(int *values) {
    if (!threadIdx.x)
        own(values) = malloc(64 << 20) != nullptr;
}
