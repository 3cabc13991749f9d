// Droppable atomics in places that make rewriting hard.
#include "tests/sim/memory/builtins.h"

#define NATIVE [[clang::atomic(no_fine_grained_memory, no_remote_memory, ignore_denormal_mode)]]
#define ORDER __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_AGENT
#define THREAD (blockIdx.x * blockDim.x + threadIdx.x)

#ifdef __GFX9__
typedef double real;
#else
typedef float real;
#endif

// Every vector register is live across the atomic. Reports the sum of 252 values that were held meanwhile.
KERNEL __launch_bounds__(64) crowded(real *cells, const float *data, float *out) {
    typedef float float4 __attribute__((ext_vector_type(4), aligned(4)));
    float4 held[63], sum = 0;
#pragma unroll
    for (int index = 0; index < 63; index++) {
        held[index] = ((const float4 *)(data + THREAD))[index];
        asm volatile("" : "+v"(held[index]));
    }
    NATIVE { __hip_atomic_fetch_max(&cells[THREAD % 3], (real)held[0].x, ORDER); }
#pragma unroll
    for (int index = 0; index < 63; index++) {
        asm volatile("" : "+v"(held[index])::"memory");
        sum += held[index];
    }
    out[THREAD] = sum.x + sum.y + sum.z + sum.w;
}

__device__ __attribute__((noinline)) void raise(real *cell, real value) {
    NATIVE { __hip_atomic_fetch_max(cell, value, ORDER); }
}

// One flat atomic in a callee reaches the top of a large LDS in odd threads, and `cells` in even ones.
KERNEL spilled(real *cells, const float *data, float *out) {
    extern __shared__ real lds[];
    real *top = lds + 90 * 1024 / sizeof(real);
    *top = -5000;
    __syncthreads();
    raise(threadIdx.x % 2 ? top : &cells[THREAD % 3], data[THREAD]);
    __syncthreads();
    out[THREAD] = *top;
}

// The pointer is not among the arguments.
KERNEL indirect(real **cells, const float *data, float *) {
    NATIVE { __hip_atomic_fetch_max(*cells + THREAD % 3, (real)data[THREAD], ORDER); }
}

// SCC and VCC are live, and on CDNA the operands are AGPRs. Reports 2 if both flags survive.
KERNEL live_flags(real *cells, const float *data, float *out) {
    real value = data[THREAD], old;
    int flags;
    asm volatile(SETTLE "s_cmp_eq_u32 0, 0\n"
#ifdef __GFX9__
                        "s_mov_b64 vcc, -1\nglobal_atomic_max_f64 %0, %2, %3, off glc" WAIT
#elif defined(__GFX10__)
                        "s_mov_b32 vcc_lo, -1\nglobal_atomic_fmax %0, %2, %3, off glc" WAIT
#else
                        "s_mov_b32 vcc_lo, -1\nglobal_atomic_max_f32 %0, %2, %3, off glc" WAIT
#endif
                        "s_cselect_b32 %1, 1, 0\ns_sub_u32 %1, %1, vcc_lo"
#ifdef __GFX9__
                 : "=&a"(old), "=&s"(flags)
                 : "v"(&cells[THREAD % 3]), "a"(value)
#else
                 : "=&v"(old), "=&s"(flags)
                 : "v"(&cells[THREAD % 3]), "v"(value)
#endif
                 : "vcc", "scc", "memory");
    out[THREAD] = flags;
}

KERNEL integers_only(unsigned *cells) {
    NATIVE { __hip_atomic_fetch_or(&cells[THREAD % 3], 1U << THREAD % 32, ORDER); }
}

KERNEL safe(unsigned *cells) { __hip_atomic_fetch_add(&cells[THREAD % 3], 1, ORDER); }
