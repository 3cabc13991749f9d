// Each native atomic instruction in each space, as a kernel named OPERATION_TYPE_SPACE.
#include "builtins.h"

typedef int32_t i32;
typedef uint32_t u32;
typedef int64_t i64;
typedef uint64_t u64;
typedef float f32;
typedef double f64;
typedef _Float16 v2f16 __attribute__((ext_vector_type(2)));

#define NATIVE [[clang::atomic(no_fine_grained_memory, no_remote_memory, ignore_denormal_mode)]]
#define ORDER __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_AGENT
#define THREAD (blockIdx.x * blockDim.x + threadIdx.x)
#define PARAMETERS(T) T *cells, const T *data, T *old, unsigned count, int returns

// Thread i works on cell i % count. The two branches use the instruction with and without a return value.
#define APPLY(expression)                                                                                              \
    NATIVE {                                                                                                           \
        auto value = data[THREAD];                                                                                     \
        if (returns) {                                                                                                 \
            old[THREAD] = expression;                                                                                  \
        } else {                                                                                                       \
            compiler_barrier();                                                                                        \
            expression;                                                                                                \
            compiler_barrier();                                                                                        \
        }                                                                                                              \
    }

#define IN_GLOBAL(name, T, expression)                                                                                 \
    KERNEL name##_##T##_global(PARAMETERS(T)) {                                                                        \
        T *cell = cells + THREAD % count;                                                                              \
        APPLY(expression)                                                                                              \
    }
// Odd threads of the flat form, and all of the LDS one, work on a copy of their cell in LDS.
#define THROUGH_LDS(name, space, T, expression, uses_lds, pointer)                                                     \
    KERNEL name##_##T##_##space(PARAMETERS(T)) {                                                                       \
        extern __shared__ uint64_t lds[];                                                                              \
        T *own = cells + THREAD % count, *copy = (T *)lds + threadIdx.x;                                               \
        bool in_lds = uses_lds;                                                                                        \
        if (in_lds)                                                                                                    \
            *copy = *own;                                                                                              \
        T *cell = pointer(in_lds ? copy : own);                                                                        \
        APPLY(expression)                                                                                              \
        __syncthreads();                                                                                               \
        if (in_lds)                                                                                                    \
            *own = *copy;                                                                                              \
    }
#define IN_LDS(name, T, expression) THROUGH_LDS(name, lds, T, expression, true, )
#define IN_FLAT(name, T, expression)                                                                                   \
    THROUGH_LDS(name, flat, T, expression, THREAD % 2 && count == __builtin_amdgcn_grid_size_x(), opaque)
#define IN_BUFFER(name, T, intrinsic)                                                                                  \
    extern "C" __device__ T buffer_##name##_##T(T, __amdgpu_buffer_rsrc_t, int, int,                                   \
                                                int) __asm("llvm.amdgcn.raw.ptr.buffer.atomic." intrinsic);            \
    KERNEL name##_##T##_buffer(PARAMETERS(T)) {                                                                        \
        APPLY(buffer_##name##_##T(value, raw_buffer(cells, count * sizeof(T)), THREAD % count * sizeof(T), 0, 0))      \
    }

#define EVERYWHERE(name, T, expression, intrinsic)                                                                     \
    IN_GLOBAL(name, T, expression)                                                                                     \
    IN_LDS(name, T, expression) IN_FLAT(name, T, expression) IN_BUFFER(name, T, intrinsic)
#define FETCH(operation) __hip_atomic_fetch_##operation(cell, value, ORDER)
#define INTEGERS(bits)                                                                                                 \
    EVERYWHERE(swap, u##bits, __hip_atomic_exchange(cell, value, ORDER), "swap.i" #bits)                               \
    EVERYWHERE(add, u##bits, FETCH(add), "add.i" #bits)                                                                \
    EVERYWHERE(sub, u##bits, FETCH(sub), "sub.i" #bits)                                                                \
    EVERYWHERE(and, u##bits, FETCH(and), "and.i" #bits)                                                                \
    EVERYWHERE(or, u##bits, FETCH(or), "or.i" #bits)                                                                   \
    EVERYWHERE(xor, u##bits, FETCH(xor), "xor.i" #bits)                                                                \
    EVERYWHERE(min, u##bits, FETCH(min), "umin.i" #bits)                                                               \
    EVERYWHERE(max, u##bits, FETCH(max), "umax.i" #bits)                                                               \
    EVERYWHERE(min, i##bits, FETCH(min), "smin.i" #bits)                                                               \
    EVERYWHERE(max, i##bits, FETCH(max), "smax.i" #bits)                                                               \
    EVERYWHERE(inc, u##bits, __builtin_amdgcn_atomic_inc##bits(cell, value, __ATOMIC_RELAXED, "agent"), "inc.i" #bits) \
    EVERYWHERE(dec, u##bits, __builtin_amdgcn_atomic_dec##bits(cell, value, __ATOMIC_RELAXED, "agent"), "dec.i" #bits)
INTEGERS(32)
INTEGERS(64)

#define EXTREMES(T) EVERYWHERE(min, T, FETCH(min), "fmin." #T) EVERYWHERE(max, T, FETCH(max), "fmax." #T)
#ifndef __GFX9__
EXTREMES(f32)
#endif
#if defined(__GFX9__) || defined(__GFX10__)
EXTREMES(f64)
#endif
#ifdef __gfx90a__
IN_GLOBAL(add, f32, FETCH(add))
IN_LDS(add, f32, FETCH(add))
IN_BUFFER(add, f32, "fadd.f32")
#elif !defined(__GFX10__)
EVERYWHERE(add, f32, FETCH(add), "fadd.f32")
#endif
#ifdef __GFX9__
EVERYWHERE(add, f64, FETCH(add), "fadd.f64")
#endif
#if defined(__GFX9__) || defined(__GFX12__)
IN_BUFFER(add, v2f16, "fadd.v2f16")
#endif

#if defined(__GFX10__) || defined(__GFX11__)
// No compiler emits these two. The float swap happens if the cell equals zero.
#ifdef __GFX10__
#define FLOAT_SWAP "global_atomic_fcmpswap"
#define CLAMPED_SUB "global_atomic_csub"
#else
#define FLOAT_SWAP "global_atomic_cmpswap_f32"
#define CLAMPED_SUB "global_atomic_csub_u32"
#endif
#define BY_HAND(mnemonic, operand)                                                                                     \
    ({                                                                                                                 \
        u32 result;                                                                                                    \
        asm volatile(mnemonic " %0, %1, %2, off glc" WAIT : "=&v"(result) : "v"(cell), "v"(operand) : "memory");       \
        __builtin_bit_cast(decltype(value), result);                                                                   \
    })
IN_GLOBAL(zeroswap, f32, BY_HAND(FLOAT_SWAP, (uint2{__builtin_bit_cast(u32, value), 0})))
IN_GLOBAL(csub, u32, BY_HAND(CLAMPED_SUB, value))
#endif
