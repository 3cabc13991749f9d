// Occupancy. A spilled kernel takes all of the chip's LDS and no more, so that is what HIP is asked about.
#include "shim/hip/launch.h"
#include "shim/hsa/promises.h"

static size_t occupied_by(struct function function, size_t dynamic, bool is_launch) {
    struct function_lds lds;
    if ((!dynamic && !any_static_lds_is_hidden()) || dynamic > MOST_LDS || !hip_function_lds(function, &lds))
        return dynamic;
    size_t total = lds.fixed + dynamic;
    if (is_launch || lds.shown == lds.usable ? !may_launch_with(&lds, dynamic) : total > lds.shown)
        total = total > lds.real ? total : lds.real + 1; // no workgroup fits
    else if (total > lds.real)
        total = lds.real;
    return total > lds.fixed_in_hip ? total - lds.fixed_in_hip : 0;
}

static size_t occupied(struct function function, size_t dynamic) { return occupied_by(function, dynamic, false); }

unsigned hip_resident_workgroups(struct function function, size_t dynamic) {
    int grid = 0, size = 0;
    size_t lds = occupied_by(function, dynamic, true);
    if (function.is_stub)
        HIP(hipOccupancyMaxPotentialBlockSize)(&grid, &size, function.handle, lds, 1);
    else
        HIP(hipModuleOccupancyMaxPotentialBlockSize)(&grid, &size, (hipFunction_t)function.handle, lds, 1);
    return grid;
}

static hipError_t promised(struct function function, hipError_t result) {
    if (result == hipSuccess)
        promise_note(hip_function_name(function));
    return result;
}

#define OCCUPANCY(name, parameters, arguments)                                                                         \
    HIP_HOOK(name, parameters, arguments) {                                                                            \
        lds = occupied(FUNCTION(function), lds);                                                                       \
        return promised(FUNCTION(function), NEXT(name) arguments);                                                     \
    }

OCCUPANCY(hipOccupancyMaxActiveBlocksPerMultiprocessor, (int *blocks, const void *function, int size, size_t lds),
          (blocks, function, size, lds))
OCCUPANCY(hipOccupancyMaxActiveBlocksPerMultiprocessorWithFlags,
          (int *blocks, const void *function, int size, size_t lds, unsigned flags),
          (blocks, function, size, lds, flags))
OCCUPANCY(hipOccupancyMaxPotentialBlockSize, (int *grid, int *size, const void *function, size_t lds, int limit),
          (grid, size, function, lds, limit))
OCCUPANCY(hipModuleOccupancyMaxActiveBlocksPerMultiprocessor,
          (int *blocks, hipFunction_t function, int size, size_t lds), (blocks, function, size, lds))
OCCUPANCY(hipModuleOccupancyMaxActiveBlocksPerMultiprocessorWithFlags,
          (int *blocks, hipFunction_t function, int size, size_t lds, unsigned flags),
          (blocks, function, size, lds, flags))
OCCUPANCY(hipModuleOccupancyMaxPotentialBlockSize,
          (int *grid, int *size, hipFunction_t function, size_t lds, int limit), (grid, size, function, lds, limit))
OCCUPANCY(hipModuleOccupancyMaxPotentialBlockSizeWithFlags,
          (int *grid, int *size, hipFunction_t function, size_t lds, int limit, unsigned flags),
          (grid, size, function, lds, limit, flags))

#define CLUSTER_OCCUPANCY(name)                                                                                        \
    HIP_HOOK(name, (int *most, const void *function, const struct stub_config *config), (most, function, config)) {    \
        if (!config)                                                                                                   \
            return NEXT(name)(most, function, config);                                                                 \
        struct stub_config asked = *config;                                                                            \
        asked.lds = occupied(FUNCTION(function), asked.lds);                                                           \
        return promised(FUNCTION(function), NEXT(name)(most, function, &asked));                                       \
    }
CLUSTER_OCCUPANCY(hipOccupancyMaxActiveClusters)
CLUSTER_OCCUPANCY(hipOccupancyMaxPotentialClusterSize)

// Only a workgroup that has a compute unit to itself can spill.
HIP_HOOK(hipOccupancyAvailableDynamicSMemPerBlock, (size_t *available, const void *function, int blocks, int size),
         (available, function, blocks, size)) {
    struct function_lds lds;
    hipError_t result =
        promised(FUNCTION(function), NEXT(hipOccupancyAvailableDynamicSMemPerBlock)(available, function, blocks, size));
    if (result == hipSuccess && hip_function_lds(FUNCTION(function), &lds)) {
        size_t total = blocks == 1 ? lds.shown : *available + lds.fixed_in_hip;
        total = total < lds.shown ? total : lds.shown;
        *available = total > lds.fixed ? total - lds.fixed : 0;
    }
    return result;
}
