// Kernels whose atomics OBSTACLE keeps from being rewritten.
#include "tests/emu/atomics/hard_atomics.hip"
__device__ void set_bits(unsigned *cells) {
    asm volatile(OBSTACLE ::: "s40");
    NATIVE { __hip_atomic_fetch_or(&cells[THREAD % 3], 1U << THREAD % 32, ORDER); }
}
KERNEL direct(unsigned *cells) { set_bits(cells); }
KERNEL through_pointer(unsigned **cells) { set_bits(*cells); }

// It loads what could be a pointer, but its atomic goes by an argument.
KERNEL wide_load(unsigned *cells, const uint64_t *data) {
    asm volatile(OBSTACLE ::: "s40");
    uint64_t zero = data[threadIdx.x];
    asm volatile("global_atomic_or_b32 %0, %1, %2" ::"v"(threadIdx.x % 3 * 4),
                 "v"((1U << threadIdx.x) + (unsigned)zero + (unsigned)(zero >> 32)), "s"(cells)
                 : "memory");
}
