// Loads and stores of every width in every space, and the special forms.
#include "builtins.h"

enum { THREADS = 128, WINDOW = 44 }; // each thread's bytes; they start anywhere in a cache line
enum Space { in_global, in_lds, in_private, in_flat, in_buffer };

template <typename T> struct __attribute__((packed)) Unaligned {
    T value;
};

struct Dwords3 {
    uint32_t dword[3];
};

template <typename T, typename Wide> INLINE void exchange(uint8_t *window, int from, int to, Wide *loaded) {
    T value = ((Unaligned<T> *)(window + from))->value;
    *loaded = (Wide)value;
    compiler_barrier();
    ((Unaligned<T> *)(window + to))->value = value;
}

template <typename T, typename Wide>
INLINE void exchange(__amdgpu_buffer_rsrc_t buffer, int from, int to, Wide *loaded) {
#define BITS(bits)                                                                                                     \
    if constexpr (sizeof(T) == bits / 8) {                                                                             \
        auto value = __builtin_amdgcn_raw_buffer_load_b##bits(buffer, from, 0, 0);                                     \
        T typed;                                                                                                       \
        __builtin_memcpy(&typed, &value, sizeof typed);                                                                \
        *loaded = (Wide)typed;                                                                                         \
        __builtin_amdgcn_raw_buffer_store_b##bits(value, buffer, to, 0, 0);                                            \
    }
    BITS(8) BITS(16) BITS(32) BITS(64) BITS(96) BITS(128)
}

// A thread with from >= 0 loads a value from its window, reports it, and stores it elsewhere in the window.
template <Space space, typename T, typename Wide>
INLINE void move(uint8_t *bytes, const int *from, const int *to, uint4 *loaded) {
    __shared__ uint32_t shared[THREADS * WINDOW / 4];
    uint32_t own[WINDOW / 4];
    if (space == in_private)
        asm volatile("" : : "v"((__attribute__((address_space(5))) uint32_t *)own)); // keeps it out of registers
    unsigned thread = threadIdx.x, choice = space == in_flat ? thread % 3 : space;
    uint32_t *global = (uint32_t *)bytes + thread * WINDOW / 4;
    uint32_t *window = choice == in_lds ? shared + thread * WINDOW / 4 : choice == in_private ? own : global;
    if (space == in_flat)
        window = opaque(window);
    for (int index = 0; index < WINDOW / 4; index++)
        window[index] = global[index];
    compiler_barrier();
    Wide *report = (Wide *)&loaded[thread];
    if (from[thread] >= 0 && space == in_buffer)
        exchange<T>(raw_buffer(bytes, THREADS * WINDOW), thread * WINDOW + from[thread], thread * WINDOW + to[thread],
                    report);
    else if (from[thread] >= 0)
        exchange<T>((uint8_t *)window, from[thread], to[thread], report);
    compiler_barrier();
    for (int index = 0; index < WINDOW / 4; index++)
        global[index] = window[index];
}

#define MOVE(space, name, T, Wide)                                                                                     \
    KERNEL move_##space##_##name(uint8_t *bytes, const int *from, const int *to, uint4 *loaded) {                      \
        move<in_##space, T, Wide>(bytes, from, to, loaded);                                                            \
    }
#define MOVES(space)                                                                                                   \
    MOVE(space, u8, uint8_t, uint32_t)                                                                                 \
    MOVE(space, i8, int8_t, int32_t)                                                                                   \
    MOVE(space, u16, uint16_t, uint32_t)                                                                               \
    MOVE(space, i16, int16_t, int32_t)                                                                                 \
    MOVE(space, b32, uint32_t, uint32_t)                                                                               \
    MOVE(space, b64, uint2, uint2)                                                                                     \
    MOVE(space, b96, Dwords3, Dwords3)                                                                                 \
    MOVE(space, b128, uint4, uint4)
MOVES(global)
MOVES(lds)
MOVES(private)
MOVES(flat)
MOVES(buffer)

// LDS by its address, for kernels that have no static LDS.
INLINE volatile LOCAL uint32_t *lds_at(unsigned address) {
    asm volatile("" : "+v"(address));
    return (volatile LOCAL uint32_t *)(uint64_t)address;
}

INLINE void copy_to_lds(const uint32_t *in, int dwords) {
    for (int index = threadIdx.x; index < dwords; index += blockDim.x)
        *lds_at(4 * index) = in[index];
    __syncthreads();
}

INLINE void copy_from_lds(uint32_t *out, int dwords) {
    __syncthreads();
    for (int index = threadIdx.x; index < dwords; index += blockDim.x)
        out[index] = *lds_at(4 * index);
}

KERNEL halves(uint32_t *words, uint4 *out) {
    unsigned thread = threadIdx.x;
    copy_to_lds(words, blockDim.x);
    uint32_t low = 0x11112222, high = low, byte = low, from_global = low;
    asm volatile("ds_read_u16_d16 %0, %4 offset:2\nds_read_u16_d16_hi %1, %4\nds_read_i8_d16_hi %2, %4 offset:1\n"
                 "global_load_short_d16_hi %3, %5, off" WAIT "ds_write_b16_d16_hi %4, %6" WAIT
                 : "+&v"(low), "+&v"(high), "+&v"(byte), "+&v"(from_global)
                 : "v"(4 * thread), "v"(words + thread), "v"(0xabcd0000)
                 : "memory");
    out[thread] = {low, high, byte, from_global};
    copy_from_lds(words, blockDim.x);
}

// The destination is also the address.
KERNEL two_addresses(uint32_t *words, const int *addresses, uint2 *out) {
    copy_to_lds(words, 512);
    uint2 pair;
    asm volatile("v_mov_b32 v40, %2\nds_read2st64_b32 v[40:41], v40 offset0:1 offset1:3" WAIT
                 "v_mov_b32 %0, v40\nv_mov_b32 %1, v41"
                 : "=v"(pair.x), "=v"(pair.y)
                 : "v"(addresses[threadIdx.x])
                 : "v40", "v41", "memory");
    out[threadIdx.x] = pair;
    __syncthreads();
    asm volatile("ds_write2_b32 %0, %1, %2 offset0:64 offset1:192" WAIT
                 :
                 : "v"(addresses[threadIdx.x]), "v"(threadIdx.x), "v"(~threadIdx.x)
                 : "memory");
    copy_from_lds(words, 512);
}

KERNEL by_lane(uint32_t *words, uint32_t *out) {
    copy_to_lds(words, 256);
    uint32_t value;
    asm volatile("s_mov_b32 m0, 64\n" SETTLE "ds_read_addtid_b32 %0 offset:8" WAIT
                 "ds_write_addtid_b32 %0 offset:448" WAIT
                 : "=&v"(value)::"m0", "memory");
    out[threadIdx.x] = value;
    copy_from_lds(words, 256);
}

KERNEL append(int *out) {
    __shared__ int counters[4];
    counters[threadIdx.x % 4] = 1000;
    __syncthreads();
    if (threadIdx.x % 3 == 0) {
        out[2 + 2 * threadIdx.x] = __builtin_amdgcn_ds_append((LOCAL int *)&counters[1]);
        out[3 + 2 * threadIdx.x] = __builtin_amdgcn_ds_consume((LOCAL int *)&counters[2]);
    }
    __syncthreads();
    out[threadIdx.x % 2] = counters[1 + threadIdx.x % 2];
}

KERNEL permutes(const int *lanes, int *out) {
    int thread = threadIdx.x, value = thread + 100;
    if (thread % 7 == 3)
        return;
    int *own = out + 6 * thread;
    own[0] = __builtin_amdgcn_ds_bpermute(4 * lanes[thread], value);
    own[1] = __builtin_amdgcn_ds_permute(4 * lanes[thread], value);
    own[2] = __builtin_amdgcn_ds_swizzle(value, 0x1f | 5 << 10);  // lane ^ 5
    own[3] = __builtin_amdgcn_ds_swizzle(value, 0x801b);          // each quad reversed
    own[4] = __builtin_amdgcn_ds_swizzle(value, 0xc000 | 3 << 5); // rotated by 3
    own[5] = __builtin_amdgcn_ds_swizzle(value, 0xe000);          // bits reversed
}

KERNEL buffer_range(uint32_t *words, int size, int skip, const int *offsets, uint4 *out) {
    __amdgpu_buffer_rsrc_t buffer = raw_buffer(words, size);
    uint4 value = __builtin_amdgcn_raw_buffer_load_b128(buffer, offsets[threadIdx.x], skip, 0);
    out[threadIdx.x] = value;
    __builtin_amdgcn_raw_buffer_store_b128(value + 1, buffer, offsets[threadIdx.x], skip, 0);
}

INLINE uint4 descriptor(const void *base, unsigned word1, unsigned records, unsigned word3) {
    return {(uint32_t)(uint64_t)base, (uint32_t)((uint64_t)base >> 32) | word1, records, word3};
}

KERNEL structured(const uint32_t *words, unsigned word1, unsigned records, unsigned word3, uint32_t *out) {
    uint32_t value;
    asm volatile(SETTLE "buffer_load_dword %0, %1, %2, %3 idxen offset:4" WAIT
                 : "=&v"(value)
                 : "v"(threadIdx.x), "s"(descriptor(words, word1, records, word3)), "s"(0));
    out[threadIdx.x] = value;
}

KERNEL scalar_buffer(const uint32_t *words, unsigned size, unsigned offset, uint4 *out) {
    uint4 value;
    asm volatile(SETTLE "s_buffer_load_dwordx4 %0, %1, %2" WAIT
                 : "=&s"(value)
                 : "s"(descriptor(words, 0, size, RAW_BUFFER)), "s"(offset));
    *out = value;
}

KERNEL scalar_narrow(const int8_t *__restrict__ bytes, int index, int *__restrict__ out) {
    out[0] = bytes[index];
    out[1] = ((const uint16_t *)bytes)[index];
}

#if defined(__GFX9__) || defined(__GFX10__)
KERNEL direct_to_lds(uint32_t *words, const int *offsets, int waits, uint32_t *out) {
    __shared__ uint32_t shared[64 * 4 + 16];
    for (int index = threadIdx.x; index < 64 * 4 + 16; index += blockDim.x)
        shared[index] = 7;
    __syncthreads();
    asm volatile("s_mov_b32 m0, %0\n" SETTLE
#ifdef __gfx950__
                 "buffer_load_dwordx4 %1, %2, 0 offen offset:16 lds"
#else
                 "buffer_load_dword %1, %2, 0 offen offset:16 lds"
#endif
                 :
                 : "s"((uint32_t)(uint64_t)(LOCAL uint32_t *)shared + 32), "v"(offsets[threadIdx.x]),
                   "s"(descriptor(words, 0, 1024, RAW_BUFFER))
                 : "m0", "memory");
    if (waits)
        asm volatile(WAIT ::: "memory");
    uint32_t copy[9];
    for (int step = 0; step < 9; step++)
        copy[step] = *lds_at((uint32_t)(uint64_t)(LOCAL uint32_t *)shared + 4 * (threadIdx.x + 32 * step));
    asm volatile(WAIT ::: "memory");
    for (int step = 0; step < 9; step++)
        out[threadIdx.x + 32 * step] = copy[step];
}
#endif

// `in` is a matrix of 16-bit or 8-bit elements with 16 columns on gfx950, and 8 on gfx12.
KERNEL transposed(uint32_t *in, uint4 *wide, uint2 *narrow) {
    unsigned thread = threadIdx.x;
#ifdef __gfx950__
    typedef short short4 __attribute__((ext_vector_type(4)));
    typedef int int2 __attribute__((ext_vector_type(2)));
    copy_to_lds(in, 128);
    auto address = lds_at(8 * thread);
    *(short4 *)&wide[thread] = __builtin_amdgcn_ds_read_tr16_b64_v4i16((LOCAL short4 *)address);
    *(int2 *)&narrow[thread] = __builtin_amdgcn_ds_read_tr8_b64_v2i32((LOCAL int2 *)address);
#elif defined(__GFX12__) && !defined(WAVE64)
    typedef short short8 __attribute__((ext_vector_type(8)));
    typedef int int2 __attribute__((ext_vector_type(2)));
    *(short8 *)&wide[thread] = __builtin_amdgcn_global_load_tr_b128_v8i16((GLOBAL short8 *)in + thread);
    *(int2 *)&narrow[thread] = __builtin_amdgcn_global_load_tr_b64_v2i32((GLOBAL int2 *)in + thread);
#endif
}

KERNEL stray(uint8_t *base, int64_t offset, int how) {
    uint32_t *word = (uint32_t *)(base + (threadIdx.x == 5 ? offset : 0));
    volatile uint32_t own[4];
    if (how == 0)
        *(volatile uint32_t *)word = 1;
    else if (how == 1)
        __hip_atomic_fetch_xor(word, threadIdx.x, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_AGENT);
    else
        own[(uint8_t *)word - base] = 1;
}
