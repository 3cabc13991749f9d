// Kernels that fill WORDS words of LDS, read them once, and work on a small part of them many times, each in its own
// way. That part starts at word HOT. hot_parts.py has what they yield.
extern __shared__ uint32_t lds[];

enum { THREADS = 256, HOT_WORDS = 2048, ROUNDS = 48, TABLE = 1500, SIDE = 16 };

#define INLINE __device__ __attribute__((always_inline)) inline
#define BOUNDED __attribute__((amdgpu_flat_work_group_size(THREADS, THREADS)))
#define ARGUMENTS uint32_t *out, const uint32_t *in, unsigned words, unsigned rounds

INLINE uint32_t fill_and_sum(const uint32_t *in, unsigned own, unsigned threads, unsigned words) {
    for (unsigned index = own; index < words; index += threads)
        lds[index] = in[index];
    __syncthreads();
    uint32_t sum = 0;
    for (unsigned index = threads - 1 - own; index < words; index += threads)
        sum += lds[index];
    __syncthreads();
    return sum;
}

INLINE uint32_t column(const uint32_t *part, unsigned threads, uint32_t sum) {
    for (unsigned index = threadIdx.x; index < HOT_WORDS; index += threads)
        sum = sum * 3 + part[index];
    return sum;
}

BOUNDED KERNEL constant_bounds(ARGUMENTS) {
    uint32_t sum = fill_and_sum(in, threadIdx.x, THREADS, WORDS);
    for (unsigned round = 0; round < ROUNDS; round++) {
        sum = column(lds + HOT, THREADS, sum);
        __syncthreads();
    }
    out[threadIdx.x] = sum;
}

KERNEL given_bounds(ARGUMENTS) {
    uint32_t sum = fill_and_sum(in, threadIdx.x, blockDim.x, words);
    for (unsigned round = 0; round < rounds; round++) {
        sum = column(lds + HOT, blockDim.x, sum);
        __syncthreads();
    }
    out[threadIdx.x] = sum;
}

__device__ __attribute__((noinline)) uint32_t called_column(const uint32_t *part, uint32_t sum) {
    return column(part, THREADS, sum);
}

// The function also reads global memory, so its loads are flat ones.
BOUNDED KERNEL generic_pointer(ARGUMENTS) {
    uint32_t sum = called_column(in, fill_and_sum(in, threadIdx.x, THREADS, WORDS));
    for (unsigned round = 0; round < ROUNDS; round++) {
        sum = called_column(lds + HOT, sum);
        __syncthreads();
    }
    out[threadIdx.x] = sum;
}

KERNEL look_up(ARGUMENTS) {
    uint32_t sum = fill_and_sum(in, threadIdx.x, THREADS, WORDS);
    for (unsigned round = 0; round < 8 * ROUNDS; round++)
        sum = sum * 3 + lds[HOT + sum % TABLE];
    out[threadIdx.x] = sum;
}

KERNEL histogram(ARGUMENTS) {
    uint32_t sum = fill_and_sum(in, threadIdx.x, THREADS, WORDS);
    for (unsigned round = 0; round < 8 * ROUNDS; round++)
        __hip_atomic_fetch_add(&lds[HOT + (sum + round * 5) % HOT_WORDS], 1, __ATOMIC_RELAXED,
                               __HIP_MEMORY_SCOPE_WORKGROUP);
    __syncthreads();
    out[threadIdx.x] = column(lds + HOT, THREADS, sum);
}

// The workgroup is a square, and multiplies two tiles out of a ring of four pairs.
KERNEL tiles(ARGUMENTS) {
    unsigned own = threadIdx.y * SIDE + threadIdx.x;
    uint32_t sum = fill_and_sum(in, own, THREADS, WORDS);
    auto ring = (uint32_t (*)[2][SIDE][SIDE])(lds + HOT);
    for (unsigned round = 0; round < rounds / 4; round++) {
        for (unsigned k = 0; k < SIDE; k++)
            sum += ring[round % 4][0][threadIdx.y][k] * ring[round % 4][1][k][threadIdx.x];
        __syncthreads();
    }
    out[own] = sum;
}

// Half of LDS is read three times more, so what is coldest is not merely what is not hot.
BOUNDED KERNEL warm_half(ARGUMENTS) {
    uint32_t sum = fill_and_sum(in, threadIdx.x, THREADS, WORDS);
    for (unsigned round = 0; round < ROUNDS; round++) {
        sum = column(lds + HOT, THREADS, sum);
        for (unsigned index = threadIdx.x; round < 3 && index < WORDS / 2; index += THREADS)
            sum += lds[(HOT < WORDS / 2 ? WORDS / 2 : 0) + index];
        __syncthreads();
    }
    out[threadIdx.x] = sum;
}
