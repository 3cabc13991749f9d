// What the random kernels are made of. LDS is addressed by integers, as the hardware does it.
#pragma once

#define INLINE __device__ inline __attribute__((always_inline))
#define CALLED __device__ __attribute__((noinline))
#define LDS __attribute__((address_space(3)))
#define VECTOR(name, type, count) typedef type name __attribute__((ext_vector_type(count)))

typedef uint8_t u8;
typedef int8_t i8;
typedef uint16_t u16;
typedef int16_t i16;
typedef uint32_t u32;
typedef int32_t i32;
typedef uint64_t u64;
typedef int64_t i64;
typedef float f32;
typedef double f64;
VECTOR(u16x2, u16, 2);
VECTOR(i16x4, i16, 4);
VECTOR(f16x2, _Float16, 2);
VECTOR(u96, u32, 3);
VECTOR(u128, u32, 4);

extern __shared__ __attribute__((aligned(16))) char dynamic[];
__device__ u32 module_table[16] = {3, 1, 4, 1, 5, 9, 2, 6, 5, 3, 5, 8, 9, 7, 9, 3};

#define ADDRESS_OF(array) ((u32)(u64)(LDS char *)(array))
INLINE LDS char *lds(u32 address) { return (LDS char *)(u64)address; }
INLINE u32 mix(u32 state, u32 value) { return (state << 5 | state >> 27) ^ (value * 0x9e3779b1); }

// For the end of a loop that starts with a barrier, where clang 22 can leave this wait out and so make a race.
INLINE void finish_lds() {
#ifdef __GFX12__
    asm volatile("s_wait_dscnt 0" ::: "memory");
#else
    asm volatile("s_waitcnt lgkmcnt(0)" ::: "memory");
#endif
}

// On CDNA the compiler takes any assembly text, even none, for the break that XNACK needs between two loads.
#ifdef __GFX9__
#define NOTHING "s_nop 0"
#else
#define NOTHING ""
#endif

// These hide a value from the compiler, and from the rewriter's interval analysis if it comes from an argument.
template <class T> INLINE T in_vgpr(T value) {
    asm volatile(NOTHING : "+v"(value));
    return value;
}
INLINE char *generic(LDS char *pointer) { return in_vgpr((char *)pointer); }

// Within a kernel: a cell in global memory and one in scratch.
#define generic_global ((char *)(out + 4))
#define generic_private in_vgpr((char *)&private_cell)

template <class T> INLINE T make(u32 seed) {
    u128 words = {seed, ~seed, seed + 77, seed ^ 0x5a5a5a5a};
    T value;
    __builtin_memcpy(&value, &words, sizeof value);
    return value;
}
template <class T> INLINE u32 fold(T value) { return (u32)value; }
INLINE u32 fold(u64 value) { return value + 3 * (value >> 32); }
INLINE u32 fold(i64 value) { return fold((u64)value); }
INLINE u32 fold(f32 value) { return __builtin_bit_cast(u32, value); }
INLINE u32 fold(f64 value) { return fold(__builtin_bit_cast(u64, value)); }
INLINE u32 fold(f16x2 value) { return __builtin_bit_cast(u32, value); }
INLINE u32 fold(u96 value) { return value.x + 3 * value.y + 5 * value.z; }
INLINE u32 fold(u128 value) { return value.x + 3 * value.y + 5 * value.z + 7 * value.w; }

// `space` is LDS, or nothing for a generic pointer. `alignment` is what the compiler may assume.
#define AT(type, alignment, space, pointer)                                                                            \
    (*({                                                                                                               \
        typedef type __attribute__((aligned(alignment), may_alias)) loose;                                             \
        (space loose *)(pointer);                                                                                      \
    }))

INLINE u32 with_half(u32 word, int half, u16 value) {
    u16x2 halves = __builtin_bit_cast(u16x2, word);
    halves[half] = value;
    return __builtin_bit_cast(u32, halves);
}

#define ATOMIC(operation, pointer, value)                                                                              \
    __hip_atomic_##operation(pointer, value, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_WORKGROUP)
#define COMPARE_AND_SWAP(pointer, expected, value)                                                                     \
    ({                                                                                                                 \
        auto old = expected;                                                                                           \
        __hip_atomic_compare_exchange_strong(pointer, &old, value, __ATOMIC_RELAXED, __ATOMIC_RELAXED,                 \
                                             __HIP_MEMORY_SCOPE_WORKGROUP);                                            \
        old;                                                                                                           \
    })

static CALLED u32 swap_word(u32 address, u32 value) {
    u32 old = AT(u32, 4, LDS, lds(address + 4));
    AT(u32, 4, LDS, lds(address + 4)) = value;
    return old;
}

static CALLED u32 rotate_cell(u32 address, u32 value) {
    u128 old = AT(u128, 16, LDS, lds(address));
    AT(u128, 16, LDS, lds(address)) = u128{value, old.x, old.y, old.z};
    return old.w + (value & 4 ? swap_word(address, value + 1) : 0);
}

static CALLED u32 add_through_generic(char *pointer, u32 value) { return AT(u32, 4, , pointer + 8) += value; }

#ifdef POINTER_CALLS
__device__ u32 (*functions[2])(u32, u32) = {swap_word, rotate_cell};
#endif
