// Kernels that find their cells only once they run.
#include "tests/emu/atomics/hard_atomics.hip"

__device__ unsigned *global_cells;

static __device__ void set_bits(unsigned *cells) {
    NATIVE { __hip_atomic_fetch_or(&cells[THREAD % 3], 1U << THREAD % 32, ORDER); }
}

KERNEL by_chain(unsigned ***box) { set_bits(**box); }
KERNEL by_global(unsigned ***) { set_bits(global_cells); }
KERNEL by_argument(unsigned *cells) { set_bits(cells); }
