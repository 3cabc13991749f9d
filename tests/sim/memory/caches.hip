// Hand-overs between waves, each with a way to leave out what the memory model demands.
#include "builtins.h"

enum { FULL, NO_RELEASE, NO_ACQUIRE };
#define RELAXED(scope) __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_##scope

INLINE void await(int *flag, int value) {
    while (__hip_atomic_load(flag, RELAXED(AGENT)) < value)
        __builtin_amdgcn_s_sleep(1);
}

// Workgroup 0 hands `rounds` values to each of the others, which count those that they see wrongly.
KERNEL between_groups(int *data, int *flags, int *wrong, int groups, int rounds, int flaw) {
    int *ready = flags, *done = flags + 32;
    for (int round = 1; round <= rounds; round++) {
        if (blockIdx.x == 0) {
            await(done, (round - 1) * (groups - 1));
            data[threadIdx.x] = round;
            if (flaw != NO_RELEASE)
                __builtin_amdgcn_fence(__ATOMIC_RELEASE, "agent");
            compiler_barrier();
            if (threadIdx.x == 0)
                __hip_atomic_exchange(opaque(ready), round, RELAXED(AGENT));
        } else {
            await(ready, round);
            if (flaw != NO_ACQUIRE)
                __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "agent");
            compiler_barrier();
            if (data[threadIdx.x] != round)
                __hip_atomic_fetch_add(wrong, 1, RELAXED(AGENT));
            asm volatile(WAIT ::: "memory");
            if (threadIdx.x == 0)
                __hip_atomic_fetch_add(done, 1, RELAXED(AGENT));
        }
    }
}

INLINE void bare_barrier() {
#ifdef __GFX12__
    asm volatile("s_barrier_signal -1\ns_barrier_wait -1" ::: "memory");
#else
    asm volatile("s_barrier" ::: "memory");
#endif
}

// Each thread reads what a thread of another wave has written, through LDS or global memory.
template <bool by_atomic = false, typename Pointer>
INLINE void between_waves(Pointer data, int *wrong, int rounds, int flaw) {
    int count = 0;
    for (int round = 1; round <= rounds; round++) {
        if (by_atomic)
            __hip_atomic_fetch_add(&data[threadIdx.x], 1, RELAXED(WORKGROUP));
        else
            data[threadIdx.x] = round;
        if (flaw != NO_RELEASE)
            __builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup");
        bare_barrier();
        if (flaw != NO_ACQUIRE)
            __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "workgroup");
        compiler_barrier();
        for (int step = 1; step < 4; step++)
            count += data[(threadIdx.x + 32 * step) % 256] != round;
        __builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup");
        __builtin_amdgcn_s_barrier();
        compiler_barrier();
    }
    __hip_atomic_fetch_add(wrong, count, RELAXED(AGENT));
}

KERNEL through_global(int *data, int *wrong, int rounds, int flaw) { between_waves(data, wrong, rounds, flaw); }

KERNEL through_atomics(int *data, int *wrong, int rounds, int flaw) { between_waves<true>(data, wrong, rounds, flaw); }

KERNEL through_lds(int *, int *wrong, int rounds, int flaw) {
    __shared__ int data[256];
    between_waves(data, wrong, rounds, flaw);
}

// As in a pipelined loop: the next tile is still being stored while the present one, right beside it, is read.
KERNEL store_across_barrier(int *seen) {
    __shared__ int tiles[256][2];
    tiles[threadIdx.x][0] = threadIdx.x;
    __builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup");
    bare_barrier();
    tiles[threadIdx.x][1] = -1;
    bare_barrier();
    seen[threadIdx.x] = tiles[threadIdx.x ^ 64][seen[threadIdx.x]];
}

// A scalar load, a vector store to the same word, and the scalar load again.
KERNEL scalar_after_vector(int *word, int *seen, int invalidates) {
    int before, after;
    asm volatile(SETTLE "s_load_dword %0, %1, 0" WAIT : "=&s"(before) : "s"(word) : "memory");
    *word = before + 1;
    __builtin_amdgcn_fence(__ATOMIC_SEQ_CST, "agent");
    if (invalidates)
        asm volatile("s_dcache_inv" WAIT ::: "memory");
    asm volatile(SETTLE "s_load_dword %0, %1, 0" WAIT : "=&s"(after) : "s"(word) : "memory");
    *seen = after;
}

// No fence and no cache bit: hardware gets there once the line is displaced.
KERNEL careless_poll(int *flag) {
    if (blockIdx.x == 0) {
        for (int pause = 0; pause < 50; pause++)
            __builtin_amdgcn_s_sleep(1);
        *flag = 1;
    }
    while (!*opaque(flag)) {
        __builtin_amdgcn_s_sleep(1);
        compiler_barrier();
    }
}

// Answers each of the host's requests through pinned memory.
KERNEL answer_host(int *mail, int rounds) {
    for (int round = 1; round <= rounds; round++) {
        while (__hip_atomic_load(mail, __ATOMIC_ACQUIRE, __HIP_MEMORY_SCOPE_SYSTEM) != round)
            __builtin_amdgcn_s_sleep(1);
        mail[2] = 3 * mail[1];
        __hip_atomic_store(mail + 3, round, __ATOMIC_RELEASE, __HIP_MEMORY_SCOPE_SYSTEM);
    }
}
