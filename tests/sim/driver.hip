// Kernels for the tests of the simulated driver.

KERNEL add(int *values, int amount) { values[blockIdx.x * blockDim.x + threadIdx.x] += amount; }

KERNEL copy(int *to, const int *from) { to[threadIdx.x] = from[threadIdx.x]; }

template <int WORDS> __device__ void sum_through_scratch(int *values, int stride) {
    volatile int table[WORDS];
    int id = blockIdx.x * blockDim.x + threadIdx.x, sum = 0;
    for (int i = 0; i < WORDS; i += stride)
        table[i] = id + i;
    for (int i = 0; i < WORDS; i += stride)
        sum += table[i];
    values[id] = sum;
}

KERNEL small_scratch(int *values, int stride) { sum_through_scratch<64>(values, stride); }
KERNEL large_scratch(int *values, int stride) { sum_through_scratch<2048>(values, stride); }

KERNEL set_flag(int *flag, int value) { __atomic_store_n(flag, value, __ATOMIC_RELEASE); }

KERNEL await_flag(int *flag, int *seen) {
    while (!__atomic_load_n(flag, __ATOMIC_ACQUIRE))
        __builtin_amdgcn_s_sleep(1);
    __atomic_store_n(seen, *flag, __ATOMIC_RELEASE);
}

// It ends only if every workgroup is resident at once.
KERNEL meet(int *arrived, int groups) {
    __atomic_fetch_add(arrived, 1, __ATOMIC_SEQ_CST);
    while (__atomic_load_n(arrived, __ATOMIC_ACQUIRE) < groups)
        __builtin_amdgcn_s_sleep(1);
}

KERNEL trap() { __builtin_trap(); }

KERNEL unknown_instruction() { asm volatile(".long 0xbfff0000"); }
