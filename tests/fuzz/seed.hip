// The kernel that the fuzzers start from: LDS accesses of several kinds, a loop, a call and a global.
extern __shared__ int lds[];
__device__ int table[4] = {1, 2, 3, 4};

__device__ __attribute__((noinline)) int fetch(const int *pointer) { return *pointer + table[*pointer & 3]; }

KERNEL seed(int *out, int count) {
    for (int index = threadIdx.x; index < count; index += 64)
        lds[index] = lds[index + 9] + ((short *)lds)[out[index]];
    __syncthreads();
    __hip_atomic_fetch_max(out, __atomic_fetch_add(&lds[count], 1, __ATOMIC_RELAXED), __ATOMIC_RELAXED,
                           __HIP_MEMORY_SCOPE_AGENT);
    out[1] = fetch(count & 1 ? out : lds);
}
