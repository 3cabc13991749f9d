// Kernels that use LDS as programs do. `words` is the size of their dynamic LDS in dwords.
#include "tests/emu/spill/synchronise.h"
#include "tests/sim/memory/builtins.h"

extern __shared__ uint32_t lds[];

INLINE unsigned flat_id() { return threadIdx.x + blockDim.x * (threadIdx.y + blockDim.y * threadIdx.z); }
INLINE unsigned group_size() { return blockDim.x * blockDim.y * blockDim.z; }

// Where item `index` of `count` goes if they are spread evenly over all of LDS.
INLINE unsigned spread(unsigned index, unsigned count, unsigned words) { return index * (words / count); }

// It orders LDS alone, so the compiler neither waits for global memory nor invalidates a cache.
INLINE void lds_barrier() {
    __builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup", "local");
    __builtin_amdgcn_s_barrier();
    __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "workgroup", "local");
}

// Each round passes every thread's value to the thread a wave further on, through the same addresses.
KERNEL rotate(uint32_t *values, unsigned words, unsigned rounds) {
    unsigned size = group_size(), thread = flat_id();
    uint32_t *own = &values[blockIdx.x * size + thread], value = *own;
    for (unsigned round = 0; round < rounds; round++) {
        lds[spread(thread, size, words)] = value;
        lds_barrier();
        value = lds[spread((thread + 65) % size, size, words)] * 3 + 1;
        lds_barrier();
    }
    *own = value;
}

// It asks for x alone, so its other ids must stay hidden and cannot tell the first wave from the rest.
KERNEL count_by_x(uint32_t *counts, unsigned words) {
    uint32_t *count = &lds[words - 1 - threadIdx.x];
    *count = blockIdx.x;
    lds_barrier();
    __hip_atomic_fetch_add(count, 1, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_WORKGROUP);
    lds_barrier();
    counts[blockIdx.x * 8 + threadIdx.x] = *count;
}

// The compiler leaves out the barriers of a workgroup that is one wave.
__launch_bounds__(32) KERNEL one_wave(uint32_t *values, unsigned words) {
    uint32_t *own = &values[blockIdx.x * 32 + threadIdx.x];
    lds[spread(threadIdx.x, 32, words)] = *own;
    lds_barrier();
    *own = lds[spread(31 - threadIdx.x, 32, words)];
}

// Only the last 64 of 256 threads stay to the end, and read what the others left behind.
KERNEL early_exit(uint32_t *values, unsigned words) {
    uint32_t *own = &values[blockIdx.x * 256 + threadIdx.x];
    volatile LOCAL uint32_t *top = (LOCAL uint32_t *)lds + words - 256;
    top[threadIdx.x] = *own;
    lds_barrier();
    if (threadIdx.x < 192)
        return;
    uint32_t sum = 0;
#pragma nounroll
    for (unsigned step = 0; step < 64; step++)
        sum += top[(threadIdx.x + 3 * step) % 256];
    *own = sum;
}

// The first wave leaves at once, so it is the second's own count that keeps the slot from the next workgroup.
KERNEL first_wave_leaves(uint32_t *values, unsigned words) {
    unsigned lanes = __builtin_amdgcn_wavefrontsize();
    if (threadIdx.x < lanes)
        return;
    uint32_t *own = &values[blockIdx.x * lanes + threadIdx.x - lanes];
    volatile LOCAL uint32_t *word = (LOCAL uint32_t *)lds + words - threadIdx.x;
    *word = *own;
#pragma nounroll
    for (unsigned step = 0; step < 32; step++) {
        __builtin_amdgcn_s_sleep(1);
        *word += 1;
    }
    *own = *word;
}

// Two neighbouring waves take turns, and no wait stands between a data store and its flag's. The sleep
// lets the other wave look before this one has waited for anything.
KERNEL handshake(uint32_t *values, unsigned words, unsigned rounds, unsigned flags_at, unsigned data_at) {
    unsigned lanes = __builtin_amdgcn_wavefrontsize(), pair = threadIdx.x % lanes;
    volatile LOCAL uint32_t *flag = (LOCAL uint32_t *)lds + flags_at + pair;
    volatile LOCAL uint32_t *data = (LOCAL uint32_t *)lds + data_at + pair;
    uint32_t *own = &values[blockIdx.x * 2 * lanes + threadIdx.x], value = *own;
    *flag = 0;
    lds_barrier();
    for (unsigned round = 0; round < rounds; round++) {
        unsigned turn = 2 * round + threadIdx.x / lanes;
        while (__builtin_amdgcn_ballot_w64(*flag != turn))
            __builtin_amdgcn_s_sleep(1);
        value += turn ? *data : 0;
        asm volatile("ds_write_b32 %0, %1\nds_add_u32 %2, %3\ns_sleep 1" ::"v"(data), "v"(value), "v"(flag), "v"(1)
                     : "memory");
    }
    *own = value;
}

// The flag is in global memory, so the fence's wait for LDS is all that orders the data before it.
KERNEL global_flag(uint32_t *values, uint32_t *flags, unsigned words) {
    unsigned lanes = __builtin_amdgcn_wavefrontsize(), lane = threadIdx.x % lanes, pair = blockIdx.x * 2 * lanes + lane;
    uint32_t *data = &lds[spread(lane, lanes, words)];
    if (threadIdx.x < lanes) {
        *data = values[pair];
        asm volatile(ALL_BUT(0)::: "memory");
        __hip_atomic_fetch_or(&flags[pair], lane + 1, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_AGENT);
        __builtin_amdgcn_s_sleep(1);
    } else {
        while (!__hip_atomic_load(&flags[pair], __ATOMIC_ACQUIRE, __HIP_MEMORY_SCOPE_AGENT))
            __builtin_amdgcn_s_sleep(1);
        values[pair + lanes] = *data;
    }
}

struct Bin {
    uint32_t count;
    float sum;
    uint64_t wide;
    float least;
    uint32_t product;
};

// Lanes and waves contend for 16 bins.
KERNEL contend(Bin *results, const uint32_t *keys, unsigned words) {
    auto bin_at = [=](unsigned index) { return (Bin *)&lds[spread(index, 16, words) & ~1]; };
    if (threadIdx.x < 16)
        *bin_at(threadIdx.x) = Bin{0, 0, 0, 1e9, 1};
    lds_barrier();
    uint32_t key = keys[blockIdx.x * 256 + threadIdx.x];
    Bin *bin = bin_at(key % 16);
    __hip_atomic_fetch_add(&bin->count, 1, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_WORKGROUP);
    __hip_atomic_fetch_add(&bin->sum, (float)key, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_WORKGROUP);
    __hip_atomic_fetch_add(&bin->wide, (uint64_t)key << 28, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_WORKGROUP);
    __hip_atomic_fetch_min(&bin->least, (float)key, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_WORKGROUP);
    for (uint32_t old = 1; !__hip_atomic_compare_exchange_strong(&bin->product, &old, old * (key | 1), __ATOMIC_RELAXED,
                                                                 __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_WORKGROUP);) {
    }
    lds_barrier();
    if (threadIdx.x < 16)
        results[blockIdx.x * 16 + threadIdx.x] = *bin_at(threadIdx.x);
}

// One wave's pointers lead to LDS, private and global memory.
KERNEL generic_pointers(uint32_t *values, uint32_t *spare, unsigned words) {
    uint32_t mine[2], thread = threadIdx.x, value = values[thread];
    uint32_t *shared = &lds[spread(thread, 128, words)];
    uint32_t *where = opaque(thread % 3 == 0 ? &spare[thread] : thread % 7 == 0 ? &mine[value % 2] : shared);
    *shared = 7;
    compiler_barrier();
    *where = value;
    lds_barrier();
    value = *opaque(where) + lds[spread((thread + 96) % 128, 128, words)];
    values[thread] = value;
}

__device__ __attribute__((noinline)) uint32_t exchange(LOCAL uint32_t *where, uint32_t value) {
    uint32_t old = *where;
    *where = value;
    return old;
}

__device__ __attribute__((noinline)) void publish(unsigned index, uint32_t value) {
    if (exchange((LOCAL uint32_t *)lds + index, value) == value + 1)
        __builtin_amdgcn_s_sleep(1);
    compiler_barrier();
}

KERNEL calls(uint32_t *values, unsigned words) {
    publish(spread(threadIdx.x, 128, words), values[threadIdx.x]);
    lds_barrier();
    values[threadIdx.x] = exchange((LOCAL uint32_t *)lds + spread(127 - threadIdx.x, 128, words), 0) + threadIdx.x;
}

__device__ uint32_t launches = 5;
__constant__ uint32_t primes[4] = {2, 3, 5, 7};

KERNEL count_launch() { launches++; }

KERNEL static_and_globals(uint32_t *values, unsigned words) {
    __shared__ uint32_t fixed[2048];
    fixed[16 * threadIdx.x] = values[threadIdx.x] * primes[threadIdx.x % 4];
    lds[spread(threadIdx.x + 1, 128, words) - 1] = launches;
    lds_barrier();
    values[threadIdx.x] = fixed[16 * (127 - threadIdx.x)] + lds[spread(128 - threadIdx.x, 128, words) - 1];
    if (threadIdx.x == 0)
        launches += 10;
}

// Every workgroup waits for all the others while it holds its slot.
KERNEL all_at_once(uint32_t *values, uint32_t *arrived, unsigned words, unsigned groups) {
    uint32_t *own = &values[blockIdx.x * 64 + threadIdx.x];
    lds[words - 1 - threadIdx.x] = *own;
    lds_barrier();
    if (threadIdx.x == 0)
        __hip_atomic_fetch_add(arrived, 1, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_AGENT);
    while (__hip_atomic_load(arrived, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_AGENT) < groups)
        __builtin_amdgcn_s_sleep(8);
    *own = lds[words - 64 + threadIdx.x];
}

// Code that only a person writes. Each `at` is a byte address; the four of a thread lie on either side of the cut.
KERNEL by_hand(uint4 *results, const uint4 *addresses, unsigned words) {
    for (unsigned index = 4 * threadIdx.x; index < words; index += 4 * 128)
        *(uint4 *)&lds[index] = uint4{0, 1, 2, 3} + index;
    lds_barrier();
    unsigned own = blockIdx.x * 128 + threadIdx.x;
    uint4 at = addresses[own], result;
    uint32_t a, b, c, d;

    // Counted waits, with an op that uses no LDS among them, and the last in another block.
    asm volatile("ds_read_b32 %1, %5\nds_read_b32 %2, %6\nds_swizzle_b32 %3, %7 offset:0x1f\nds_read_b32 %4, "
                 "%8\n" ALL_BUT(3) "v_mov_b32 %0, %1\n" ALL_BUT(
                     2) "v_xor_b32 %0, %0, %2\n"
                        "ds_read_b32 %1, %7\ns_cbranch_execz 0\n" ALL_BUT(1) "v_lshl_add_u32 %0, %4, 4, %0\n" ALL_BUT(
                            0) "v_xad_u32 %0, %0, %1, %3\n"
                 : "=&v"(result.x), "=&v"(a), "=&v"(b), "=&v"(c), "=&v"(d)
                 : "v"(at.x), "v"(at.y), "v"(at.z), "v"(at.w)
                 : "memory");

    // Two loads into one register finish in order.
    asm volatile("ds_read_b32 %0, %1\nds_read_b32 %0, %2\n" ALL_BUT(0)
                 : "=&v"(result.y)
                 : "v"(at.x), "v"(at.y)
                 : "memory");

    // A load is done before the stores that follow a barrier, though nothing waits for it.
    asm volatile("ds_read_b32 %0, %1\n" BARRIER ALL_BUT(0) : "=&v"(result.w) : "v"(at.w) : "memory");

    // A store's data may be overwritten at once.
    uint4 wide = at;
    asm volatile("ds_write_b128 %1, %0\nv_mov_b32 v20, 0\n" ALL_BUT(0)
                 : "+{v[20:23]}"(wide)
                 : "v"(at.x & ~15)
                 : "memory");
    lds_barrier();

    // A store is known to be complete once a later load is, so this barrier needs no wait for all.
    uint32_t mine = 4 * spread(threadIdx.x, 128, words), theirs = 4 * spread(threadIdx.x ^ 96, 128, words);
    asm volatile("ds_write_b32 %3, %5\nds_swizzle_b32 %1, %5 offset:0x1f\nds_swizzle_b32 %2, %5 offset:0x1f\n" ALL_BUT(
                     1) BARRIER "ds_read_b32 %0, %4\n" ALL_BUT(0)
                 : "=&v"(result.z), "=&v"(a), "=&v"(b)
                 : "v"(mine), "v"(theirs), "v"(own)
                 : "memory");
    results[own] = result;
}
