// Kernels whose atomics OBSTACLE keeps from being rewritten.
#include "tests/emu/atomics/hard_atomics.hip"
__device__ void set_bits(unsigned *cells) {
    asm volatile(OBSTACLE ::: "s40");
    NATIVE { __hip_atomic_fetch_or(&cells[THREAD % 3], 1U << THREAD % 32, ORDER); }
}
KERNEL direct(unsigned *cells) { set_bits(cells); }
KERNEL through_pointer(unsigned **cells) { set_bits(*cells); }
