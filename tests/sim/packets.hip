// Kernels for hand-written packets. They use no hidden argument.

// Workgroups are 8 x 4 x 2, in a grid that is 3 wide and 2 high. Each work-item adds its number, by way of LDS.
KERNEL number(int *out) {
    extern __shared__ int numbers[];
    unsigned group = (blockIdx.z * 2 + blockIdx.y) * 3 + blockIdx.x;
    unsigned item = (threadIdx.z * 4 + threadIdx.y) * 8 + threadIdx.x;
    numbers[63 - item] = group * 64 + 63 - item;
    __syncthreads();
    out[group * 64 + item] += numbers[item];
}

KERNEL copy_word(int *to, const int *from) { *to = *from; }

KERNEL set_word(int *word) { __atomic_store_n(word, 7, __ATOMIC_RELEASE); }

KERNEL await_word(int *word) {
    while (!__atomic_load_n(word, __ATOMIC_ACQUIRE))
        __builtin_amdgcn_s_sleep(1);
}
