// A kernel that works on a managed variable.
__attribute__((managed)) float highest = -1;

extern "C" __global__ void raise_highest() {
    [[clang::atomic(no_fine_grained_memory, no_remote_memory)]] {
        __hip_atomic_fetch_max(&highest, (float)threadIdx.x, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_AGENT);
    }
}
