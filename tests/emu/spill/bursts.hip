// Adjacent loads whose lanes lie on both sides of the cut. Their addresses are known to be in [LOW, LOW + 16K).
#include "tests/emu/spill/synchronise.h"
#include "tests/sim/memory/builtins.h"

#if LANES == 64
#define VCC "vcc"
#else
#define VCC "vcc_lo"
#endif

extern __shared__ uint32_t lds[];

struct Loaded {
    uint4 wide;
    uint2 pair, other;
    uint32_t first, byte, high, in_place, early, flag, padding[2];
};

KERNEL bursts(Loaded *results, const uint2 *addresses, unsigned words) {
    for (unsigned index = threadIdx.x; index < words; index += 128)
        lds[index] = 7 * index + blockIdx.x;
    __syncthreads();
    unsigned own = blockIdx.x * 128 + threadIdx.x;
    uint32_t a = LOW + (addresses[own].x & 0x3ff0), b = LOW + (addresses[own].y & 0x3ff0);
    if (own % 5 == 0)
        return;
    Loaded got = {};
    got.in_place = b;
    // clang-format off
    asm volatile("v_cmp_lt_u32 " VCC ", %[a], %[b]\n"
                 "ds_read_b128 %[wide], %[a] offset:4096\n"
                 "ds_read_b32 %[first], %[a]\n"
                 "ds_read2_b32 %[pair], %[a] offset0:1 offset1:250\n"
                 "ds_read_b64 %[other], %[b] offset:8\n"
                 "ds_read_b32 %[high], %[b] offset:12288\n"
                 "ds_read_u8 %[byte], %[b] offset:1\n"
                 "ds_read_b32 %[in_place], %[in_place]\n"
                 ALL_BUT(5)
                 "v_mov_b32 %[early], %[first]\n"
                 "v_cndmask_b32 %[flag], 0, 1, " VCC "\n"
                 ALL_BUT(0)
                 : [wide] "=&v"(got.wide), [first] "=&v"(got.first), [pair] "=&v"(got.pair), [other] "=&v"(got.other),
                   [high] "=&v"(got.high), [byte] "=&v"(got.byte), [in_place] "+&v"(got.in_place),
                   [early] "=&v"(got.early), [flag] "=&v"(got.flag)
                 : [a] "v"(a), [b] "v"(b)
                 : "memory", "vcc");
    // clang-format on
    results[own] = got;
}
