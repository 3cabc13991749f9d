// Kernels whose workgroups stay resident until enough others have come. They differ in the registers that they hold.
__device__ uint32_t place() {
#if defined(__GFX9__)
    return __builtin_amdgcn_s_getreg(4 | 8 << 6 | 7 << 11) | __builtin_amdgcn_s_getreg(20 | 3 << 11) << 16;
#else
    return __builtin_amdgcn_s_getreg(23 | 10 << 6 | 10 << 11);
#endif
}

#define WAITER(name, ...)                                                                                              \
    KERNEL __launch_bounds__(256)                                                                                      \
        name(uint32_t *arrived, uint32_t *awaited, uint32_t count, int sleeps, uint32_t *places) {                     \
        asm volatile("" ::: __VA_ARGS__);                                                                              \
        if (threadIdx.x == 0) {                                                                                        \
            __hip_atomic_fetch_add(arrived, 1, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_SYSTEM);                           \
            while (__hip_atomic_load(awaited, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_SYSTEM) < count)                    \
                if (sleeps)                                                                                            \
                    __builtin_amdgcn_s_sleep(1);                                                                       \
            places[blockIdx.x] = place();                                                                              \
        }                                                                                                              \
        __syncthreads();                                                                                               \
    }

WAITER(light, "v0")
WAITER(vgprs_128, "v127")
WAITER(vgprs_256, "v255")
WAITER(sgprs_112, "s99")
