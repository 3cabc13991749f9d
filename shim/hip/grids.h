// A packet counts the work-items along each axis in 32 bits. HIP 7 drops the higher bits, and runs what is left.
#pragma once

#include "shim/hip/hip.h"

static inline bool grid_is_too_long(dim3 grid, dim3 block) {
    return ((uint64_t)grid.x * block.x | (uint64_t)grid.y * block.y | (uint64_t)grid.z * block.z) > UINT32_MAX;
}

// Counts and logs the refusal. False, with nothing done, for a workgroup that HIP rejects in its own way.
bool hip_refuse_grid(struct function function, dim3 grid, dim3 block);

static inline bool hip_grid_fits(struct function function, dim3 grid, dim3 block) {
    return !UNLIKELY(grid_is_too_long(grid, block)) || !hip_refuse_grid(function, grid, block);
}
