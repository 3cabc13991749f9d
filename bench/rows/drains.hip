// Kernels with a little over 96K of dynamic LDS, each plain and with one addition in every round of its main loop.
// Word 0 of LDS holds 0 and so does `zero`, so no addition changes a result.
#include "tests/sim/memory/builtins.h"

enum Addition { plain, leave, branch, atomic };
enum { THREADS = 256, WORDS = 24 << 10, HEADER = 64 };

typedef float float4 __attribute__((ext_vector_type(4)));
extern __shared__ __attribute__((aligned(16))) float lds[];

// `leave` ends the kernel, `branch` holds a barrier, and the atomic's result is used. Returns whether to go on.
template <Addition addition> INLINE bool add(unsigned zero, float *sum) {
    auto word = (LOCAL unsigned *)lds;
    if constexpr (addition == atomic)
        *sum += __hip_atomic_fetch_add(word, zero, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_WORKGROUP);
    if (addition == branch && *word) {
        __syncthreads();
        *sum = 0;
    }
    return addition != leave || !*word;
}

// Each thread sums its column of all 96K, 24 loads at a time.
template <Addition addition> INLINE void sweep(float *sums, const float *values, unsigned rounds, unsigned zero) {
#pragma nounroll
    for (unsigned row = 0; row < WORDS / THREADS; row++)
        lds[row * THREADS + threadIdx.x] = values[row * THREADS + threadIdx.x];
    __syncthreads();
    float sum = 0;
#pragma nounroll
    for (unsigned round = 0; round < rounds; round++) {
        if (!add<addition>(zero, &sum))
            return;
#pragma unroll 24
        for (unsigned row = 0; row < WORDS / THREADS; row++)
            sum += lds[row * THREADS + threadIdx.x];
        __syncthreads();
    }
    sums[threadIdx.x] = sum;
}

INLINE void copy_tile(float *to, const float *from) {
#pragma unroll
    for (unsigned index = 0; index < WORDS / 2 / 4; index += THREADS)
        ((float4 *)to)[index + threadIdx.x] = ((const float4 *)from)[index + threadIdx.x];
}

// 128 x 128 results. A round takes 96 rows of each factor, and the first is given transposed.
template <Addition addition>
INLINE void matmul(float *product, const float *a, const float *b, unsigned rounds, unsigned zero) {
    enum { SIDE = 128, DEPTH = WORDS / 2 / SIDE };
    float *a_tile = lds + HEADER, *b_tile = a_tile + WORDS / 2, sums[8][8] = {};
    unsigned row = threadIdx.x / 16 * 8, column = threadIdx.x % 16 * 8;
    lds[0] = 0;
#pragma nounroll
    for (unsigned round = 0; round < rounds; round++) {
        __syncthreads();
        copy_tile(a_tile, a + round * WORDS / 2);
        copy_tile(b_tile, b + round * WORDS / 2);
        if (!add<addition>(zero, &sums[0][0]))
            return;
        __syncthreads();
#pragma unroll 8
        for (unsigned k = 0; k < DEPTH; k++)
#pragma unroll
            for (unsigned index = 0; index < 64; index++)
                sums[index / 8][index % 8] +=
                    a_tile[k * SIDE + row + index / 8] * b_tile[k * SIDE + column + index % 8];
    }
#pragma unroll
    for (unsigned index = 0; index < 64; index++)
        product[(row + index / 8) * SIDE + column + index % 8] = sums[index / 8][index % 8];
}

// A query of 32 numbers for each thread. A round takes 384 keys and values.
template <Addition addition>
INLINE void attention(float *queries, const float *keys, const float *values, unsigned rounds, unsigned zero) {
    enum { DEPTH = 32, KEYS = WORDS / 2 / DEPTH };
    float *key_tile = lds + HEADER, *value_tile = key_tile + WORDS / 2, *own = queries + threadIdx.x * DEPTH;
    float query[DEPTH], sums[DEPTH] = {}, most = -1e30F, total = 0;
    __builtin_memcpy(query, own, sizeof query);
    lds[0] = 0;
#pragma nounroll
    for (unsigned round = 0; round < rounds; round++) {
        __syncthreads();
        copy_tile(key_tile, keys + round * WORDS / 2);
        copy_tile(value_tile, values + round * WORDS / 2);
        __syncthreads();
        if (!add<addition>(zero, &total))
            return;
#pragma unroll 4
        for (unsigned key = 0; key < KEYS; key++) {
            float score = 0;
#pragma unroll
            for (unsigned index = 0; index < DEPTH; index++)
                score += query[index] * key_tile[key * DEPTH + index];
            float new_most = __builtin_fmaxf(most, score), kept = __builtin_amdgcn_exp2f(most - new_most);
            float weight = __builtin_amdgcn_exp2f(score - new_most);
#pragma unroll
            for (unsigned index = 0; index < DEPTH; index++)
                sums[index] = sums[index] * kept + weight * value_tile[key * DEPTH + index];
            total = total * kept + weight;
            most = new_most;
        }
    }
#pragma unroll
    for (unsigned index = 0; index < DEPTH; index++)
        own[index] = sums[index] / total;
}

#define INSTANCES(addition)                                                                                            \
    __launch_bounds__(THREADS) KERNEL sweep_##addition(float *sums, const float *values, unsigned rounds,              \
                                                       unsigned zero) {                                                \
        sweep<addition>(sums, values, rounds, zero);                                                                   \
    }                                                                                                                  \
    __launch_bounds__(THREADS) KERNEL matmul_##addition(float *product, const float *a, const float *b,                \
                                                        unsigned rounds, unsigned zero) {                              \
        matmul<addition>(product, a, b, rounds, zero);                                                                 \
    }                                                                                                                  \
    __launch_bounds__(THREADS) KERNEL attention_##addition(float *queries, const float *keys, const float *values,     \
                                                           unsigned rounds, unsigned zero) {                           \
        attention<addition>(queries, keys, values, rounds, zero);                                                      \
    }

INSTANCES(plain)
INSTANCES(leave)
INSTANCES(branch)
INSTANCES(atomic)
