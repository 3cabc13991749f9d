// A packet counts the work-items along each axis in 32 bits. HIP 7.2 drops the higher bits, and runs what is left.
#pragma once

#include "shim/hip/hip.h"

enum { LARGEST_WORKGROUP = 1024 };

// Whether the shim refuses the grid. It leaves alone a workgroup that HIP rejects in its own way.
bool large_grid_is_too_long(dim3 grid, dim3 block);

static inline bool grid_is_too_long(dim3 grid, dim3 block) {
    return UNLIKELY((grid.x | grid.y | grid.z) > UINT32_MAX / LARGEST_WORKGROUP) && large_grid_is_too_long(grid, block);
}

// Counts and logs the refusal.
void hip_refuse_grid(struct function function, dim3 grid, dim3 block);

static inline bool hip_grid_fits(struct function function, dim3 grid, dim3 block) {
    if (!grid_is_too_long(grid, block))
        return true;
    hip_refuse_grid(function, grid, block);
    return false;
}
