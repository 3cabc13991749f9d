#include "shim/hip/grids.h"

bool large_grid_is_too_long(dim3 grid, dim3 block) {
    return block.x <= LARGEST_WORKGROUP && block.y <= LARGEST_WORKGROUP && block.z <= LARGEST_WORKGROUP &&
           ((uint64_t)grid.x * block.x | (uint64_t)grid.y * block.y | (uint64_t)grid.z * block.z) > UINT32_MAX &&
           settings()->grids;
}

// HIP 7 takes a hipFunction_t where it declares a stub. Setting an attribute that does not exist checks either kind.
static const char *name_of(struct function function) {
    const char *name = function.handle ? hip_function_name(function) : NULL;
    if (!name && function.handle && HIP(hipFuncSetAttribute)(function.handle, (hipFuncAttribute)0, 0) == hipSuccess)
        name = hip_function_name((struct function){function.handle, false});
    return name ? name : "(unknown)";
}

void hip_refuse_grid(struct function function, dim3 grid, dim3 block) {
    uint64_t lengths[] = {(uint64_t)grid.x * block.x, (uint64_t)grid.y * block.y, (uint64_t)grid.z * block.z};
    unsigned axis = lengths[0] > UINT32_MAX ? 0 : lengths[1] > UINT32_MAX ? 1 : 2;
    const struct gpu *gpu = hip_current_gpu();
    refuse_grid(name_of(function), gpu ? gpu->chip : NULL, axis, lengths[axis]);
}
