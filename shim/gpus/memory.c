// Memory pools, allocations and the links between GPUs. A virtual GPU has pool handles of its own, which tell whose an
// allocation is.
#include <stddef.h>
#include <stdlib.h>

#include "shim/gpus/handles.h"
#include "shim/hsa/batch_copies.h"

// Pools and regions are both one word, and so are the same to a caller.
typedef hsa_status_t pool_visitor(uint64_t pool, void *data);

struct listing {
    const struct gpu *gpu;
    pool_visitor *visit;
    void *data;
};

static hsa_status_t list_pool(uint64_t pool, void *context) {
    const struct listing *listing = context;
    return listing->visit(shown_pool(listing->gpu, pool), listing->data);
}

#define LIST_POOLS(name)                                                                                               \
    HSA_HOOK(hsa_status_t, name, (hsa_agent_t agent, pool_visitor * visit, void *data)) {                              \
        return HSA_NEXT(name)(agent, visit ? list_pool : NULL, &(struct listing){gpu_of_agent(agent), visit, data});   \
    }
LIST_POOLS(hsa_amd_agent_iterate_memory_pools)
LIST_POOLS(hsa_agent_iterate_regions)

static hsa_status_t limit_size(hsa_status_t status, uint64_t pool, bool is_size, size_t *size) {
    const struct gpu *gpu = status == HSA_STATUS_SUCCESS && is_size ? gpu_of_pool(pool) : NULL;
    if (gpu && *size > memory_share(gpu))
        *size = memory_share(gpu);
    return status;
}

HSA_HOOK(hsa_status_t, hsa_amd_memory_pool_get_info,
         (uint64_t pool, hsa_amd_memory_pool_info_t attribute, void *value)) {
    return limit_size(
        HSA_NEXT(hsa_amd_memory_pool_get_info)(pool, attribute, value), pool,
        attribute == HSA_AMD_MEMORY_POOL_INFO_SIZE || attribute == HSA_AMD_MEMORY_POOL_INFO_ALLOC_MAX_SIZE, value);
}

HSA_HOOK(hsa_status_t, hsa_region_get_info, (uint64_t region, hsa_region_info_t attribute, void *value)) {
    return limit_size(HSA_NEXT(hsa_region_get_info)(region, attribute, value), region,
                      attribute == HSA_REGION_INFO_SIZE || attribute == HSA_REGION_INFO_ALLOC_MAX_SIZE, value);
}

// Two GPUs on one chip are peers over a link of one hop, not one device.
HSA_HOOK(hsa_status_t, hsa_amd_agent_memory_pool_get_info,
         (hsa_agent_t agent, uint64_t pool, hsa_amd_agent_memory_pool_info_t attribute, void *value)) {
    hsa_status_t status = HSA_NEXT(hsa_amd_agent_memory_pool_get_info)(agent, pool, attribute, value);
    const struct gpu *user = gpu_of_agent(agent), *owner = gpu_of_pool(pool);
    if (status != HSA_STATUS_SUCCESS || !user || !owner || user == owner || user->chip != owner->chip)
        return status;
    hsa_amd_segment_t segment = HSA_AMD_SEGMENT_GROUP;
    HSA(hsa_amd_memory_pool_get_info)((hsa_amd_memory_pool_t){real_pool(pool)}, HSA_AMD_MEMORY_POOL_INFO_SEGMENT,
                                      &segment);
    bool reachable = segment == HSA_AMD_SEGMENT_GLOBAL;
    if (attribute == HSA_AMD_AGENT_MEMORY_POOL_INFO_ACCESS)
        *(hsa_amd_memory_pool_access_t *)value =
            reachable ? HSA_AMD_MEMORY_POOL_ACCESS_DISALLOWED_BY_DEFAULT : HSA_AMD_MEMORY_POOL_ACCESS_NEVER_ALLOWED;
    if (attribute == HSA_AMD_AGENT_MEMORY_POOL_INFO_NUM_LINK_HOPS)
        *(uint32_t *)value = reachable;
    if (attribute == HSA_AMD_AGENT_MEMORY_POOL_INFO_LINK_INFO && reachable)
        *(hsa_amd_memory_pool_link_info_t *)value = (hsa_amd_memory_pool_link_info_t){
            .atomic_support_32bit = true,
            .atomic_support_64bit = true,
            .coherent_support = true,
            .link_type = HSA_AMD_LINK_INFO_TYPE_PCIE,
            .numa_distance = ONE_PCIE_HOP,
        };
    return status;
}

// ROCr has no answer for a copy within one GPU. The engines that could carry it are those that read from it.
HSA_HOOK(hsa_status_t, hsa_amd_memory_copy_engine_status, (hsa_agent_t to, hsa_agent_t from, uint32_t *engines)) {
    if (to.handle != from.handle && real_agent(to.handle) == real_agent(from.handle))
        HSA(hsa_agent_get_info)((hsa_agent_t){real_agent(from.handle)}, (int)HSA_AMD_AGENT_INFO_NEAREST_CPU, &to);
    return HSA_NEXT(hsa_amd_memory_copy_engine_status)(to, from, engines);
}

HSA_HOOK(hsa_status_t, hsa_amd_memory_async_batch_copy, BATCH_COPY_PARAMETERS) {
    if (!batch_is_readable(operations, count, COPY_RECTANGLES))
        return HSA_NEXT(hsa_amd_memory_async_batch_copy)(operations, count, dependency_count, dependencies);
    struct copy_operation *real = batch_duplicate(operations, count, false);
    if (!real)
        return HSA_STATUS_ERROR_OUT_OF_RESOURCES;
    for (struct copy_operation *copy = real; copy < real + count; copy++) {
        make_agents_real(&copy->src_agent, 1);
        make_agents_real(copy->num_entries ? copy->dst_agent_list : &copy->dst_agent, copy->num_entries ?: 1);
    }
    hsa_status_t status = HSA_NEXT(hsa_amd_memory_async_batch_copy)(real, count, dependency_count, dependencies);
    free(real);
    return status;
}

static bool charge(uint64_t pool, size_t bytes) {
    const struct gpu *gpu = gpu_of_pool(pool);
    if (!gpu || memory_charge(gpu, bytes))
        return true;
    if (memory_share(gpu) != SIZE_MAX)
        explain_used_up_share(gpu, bytes);
    return false;
}

// `made` holds a pointer or a handle.
static hsa_status_t settle(hsa_status_t status, uint64_t pool, size_t bytes, const uint64_t *made) {
    const struct gpu *gpu = gpu_of_pool(pool);
    if (gpu)
        owner_note(status == HSA_STATUS_SUCCESS ? *made : 0, gpu, pool, bytes);
    if (gpu && status == HSA_STATUS_ERROR_OUT_OF_RESOURCES)
        explain_full_card(gpu, bytes);
    return status;
}

#define ALLOCATE(name, parameters, arguments)                                                                          \
    HSA_HOOK(hsa_status_t, name, parameters) {                                                                         \
        return charge(pool, bytes) ? settle(HSA_NEXT(name) arguments, pool, bytes, made)                               \
                                   : HSA_STATUS_ERROR_OUT_OF_RESOURCES;                                                \
    }
ALLOCATE(hsa_memory_allocate, (uint64_t pool, size_t bytes, uint64_t *made), (pool, bytes, made))
ALLOCATE(hsa_amd_memory_pool_allocate, (uint64_t pool, size_t bytes, uint32_t flags, uint64_t *made),
         (pool, bytes, flags, made))
ALLOCATE(hsa_amd_vmem_handle_create,
         (uint64_t pool, size_t bytes, hsa_amd_memory_type_t type, uint64_t flags, uint64_t *made),
         (pool, bytes, type, flags, made))

// The record goes first, since another thread may be given the same address at once.
#define RELEASE(name)                                                                                                  \
    HSA_HOOK(hsa_status_t, name, (uint64_t made)) {                                                                    \
        owner_forget(made);                                                                                            \
        return HSA_NEXT(name)(made);                                                                                   \
    }
RELEASE(hsa_memory_free)
RELEASE(hsa_amd_memory_pool_free)
RELEASE(hsa_amd_vmem_handle_release)

// Each real GPU in the list stands for all the visible GPUs that run on it.
static hsa_status_t show_agents(const hsa_agent_t *real, uint32_t real_count, void *(*allocate)(size_t),
                                uint32_t *count, hsa_agent_t **shown) {
    *count = 0;
    if (!(*shown = allocate((real_count + visible_count) * sizeof **shown)))
        return HSA_STATUS_ERROR_OUT_OF_RESOURCES;
    for (const hsa_agent_t *agent = real; agent < real + real_count; agent++) {
        if (!chip_of_agent(*agent))
            (*shown)[(*count)++] = *agent;
        for (unsigned index = 0; index < visible_count; index++)
            if (visible_gpus[index]->chip->agent.handle == agent->handle)
                (*shown)[(*count)++] = visible_gpus[index]->agent;
    }
    return HSA_STATUS_SUCCESS;
}

HSA_HOOK(hsa_status_t, hsa_amd_pointer_info,
         (const void *pointer, hsa_amd_pointer_info_t *info, void *(*allocate)(size_t), uint32_t *count,
          hsa_agent_t **agents)) {
    hsa_agent_t *real = NULL;
    uint32_t real_count = 0;
    bool lists = allocate && count && agents;
    hsa_status_t status = HSA_NEXT(hsa_amd_pointer_info)(pointer, info, lists ? malloc : NULL, &real_count, &real);
    if (status != HSA_STATUS_SUCCESS || info->type == HSA_EXT_POINTER_TYPE_UNKNOWN)
        return status;
    if (info->size >= offsetof(hsa_amd_pointer_info_t, agentOwner) + sizeof info->agentOwner)
        info->agentOwner = shown_agent(info->agentOwner, owner_of((uintptr_t)info->agentBaseAddress));
    if (lists)
        status = show_agents(real, real_count, allocate, count, agents);
    free(real);
    return status;
}

void memory_hooks_start(void) {
    HSA_INSTALL(hsa_amd_agent_iterate_memory_pools);
    HSA_INSTALL(hsa_agent_iterate_regions);
    HSA_INSTALL(hsa_amd_memory_pool_get_info);
    HSA_INSTALL(hsa_region_get_info);
    HSA_INSTALL(hsa_amd_agent_memory_pool_get_info);
    HSA_INSTALL(hsa_amd_memory_copy_engine_status);
    HSA_INSTALL(hsa_amd_memory_async_batch_copy);
    HSA_INSTALL(hsa_memory_allocate);
    HSA_INSTALL(hsa_amd_memory_pool_allocate);
    HSA_INSTALL(hsa_amd_vmem_handle_create);
    HSA_INSTALL(hsa_memory_free);
    HSA_INSTALL(hsa_amd_memory_pool_free);
    HSA_INSTALL(hsa_amd_vmem_handle_release);
    HSA_INSTALL(hsa_amd_pointer_info);
}
