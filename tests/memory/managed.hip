// A whole program whose only fine-grained memory is a managed variable.
#include <hip/hip_runtime.h>

#include <cstdio>

__managed__ float highest = -1;

__global__ void raise_highest() {
    [[clang::atomic(no_fine_grained_memory, no_remote_memory)]] {
        __hip_atomic_fetch_max(&highest, (float)threadIdx.x, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_AGENT);
    }
}

int main() {
    raise_highest<<<4, 100>>>();
    if (hipDeviceSynchronize() != hipSuccess)
        return 1;
    std::printf("%g\n", highest);
}
