"""The spill at the ends of what the settings allow, and of its own tables."""

import numpy as np
import pytest

from tests.emu.spill.configurations import native
from tests.support import compiler, hip

KIB = 1024
SOURCE = """
#define LOCAL __attribute__((address_space(3)))
extern __shared__ uint32_t lds[];
typedef uint64_t __attribute__((aligned(1))) unaligned;

__device__ __attribute__((noinline)) uint32_t through(const uint32_t *pointer) { return *pointer; }

// Each thread has eight bytes at its address, and reads them back by a DS and by a flat instruction.
KERNEL round_trip(uint64_t *values, const uint32_t *addresses) {
    char *place = (char *)lds + addresses[threadIdx.x];
    *(unaligned *)place = values[threadIdx.x];
    __syncthreads();
    values[threadIdx.x] = *(unaligned *)place + through(addresses[0] ? (uint32_t *)place : addresses);
}

// Each word leads to the next, so each load is a run of its own.
KERNEL chase(uint32_t *starts, const uint32_t *next, unsigned words) {
    for (unsigned index = threadIdx.x; index < words; index += 64)
        lds[index] = next[index];
    __syncthreads();
    uint32_t at = starts[threadIdx.x];
#pragma unroll
    for (unsigned step = 0; step < 1100; step++)
        at = lds[at];
    starts[threadIdx.x] = at;
}

KERNEL bounce(float *value) { __builtin_amdgcn_ds_faddf((LOCAL float *)lds + (int)*value, 1, 0, 0, 0); }
"""


@pytest.mark.parametrize("target", ["gfx1030", "gfx1100", "gfx1201", "gfx942"])
@pytest.mark.parametrize(("chip", "resident"), [(1, None), (256, None), (1023, None), (1024, 1024 * KIB - 16)])
def test_any_cut_up_to_the_largest_size(target, chip, resident):
    cut, limit = resident or chip * KIB, 1024 * KIB
    addresses = np.uint32([cut - 3, cut - 16, cut + 8, limit - 8, *np.linspace(32, limit - 64, 60).astype(int) | 32])
    addresses[4:] = np.where(abs(addresses[4:].astype(int) - cut) < 32, 64, addresses[4:])
    values = addresses.astype(np.uint64) * 0x9E3779B97F4A7C15
    settings = {"ROCSIM_LDS": f"{chip}K", "ROCSHIM_LDS": "1M"}
    image = compiler.kernel(SOURCE, target)
    got = native(target, resident).run(image, "round_trip", 1, 64, values, addresses, lds=limit, **settings)[0]
    assert (got == values + (values & 0xFFFFFFFF)).all()


def test_more_runs_than_are_put_out_of_line():
    gpu, rng = native("gfx1100"), np.random.default_rng(4)
    following = rng.permutation(gpu.lds // 4).astype(np.uint32)
    expected = starts = np.uint32([5] * 32 + [*range(32)])  # the first wave is wholly on one side at each step
    for _ in range(1100):
        expected = following[expected]
    got = gpu.run(compiler.kernel(SOURCE, gpu.target), "chase", 1, 64, starts, following, len(following))[0]
    assert (got == expected).all()


def test_a_bounce_area_that_the_chip_cannot_hold_is_refused():
    image = compiler.kernel(SOURCE, "gfx1100")
    with pytest.raises(hip.HipError, match=r"(?s)hipErrorNotSupported.*bytes of real LDS, and the GPU has 1024"):
        native("gfx1100").run(image, "bounce", 1, 64, np.float32([0]), ROCSIM_LDS="1K", ROCSHIM_LDS="1M")
