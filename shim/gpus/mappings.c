// Virtual memory and shared virtual memory, whose agents sit inside descriptors.
//
// A chip gets the widest access that any of its GPUs has, so taking access from one does not take it from the others.
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "shim/gpus/handles.h"

struct mapping {
    char *start;
    size_t size;
    uint64_t handle;
    uint8_t access[MOST_CHIPS]; // by GPU; hsa_access_permission_t has a bit for reading and one for writing
    struct mapping *next;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct mapping *mappings;

static bool starts_within(const struct mapping *mapping, const void *start, size_t size) {
    return (uintptr_t)mapping->start - (uintptr_t)start < size;
}

// Memory lives on while it is mapped, even after its handle has been released.
HSA_HOOK(hsa_status_t, hsa_amd_vmem_map, (void *start, size_t size, size_t offset, uint64_t handle, uint64_t flags)) {
    struct mapping *mapping = calloc(1, sizeof *mapping);
    hsa_status_t status =
        mapping ? HSA_NEXT(hsa_amd_vmem_map)(start, size, offset, handle, flags) : HSA_STATUS_ERROR_OUT_OF_RESOURCES;
    if (status != HSA_STATUS_SUCCESS) {
        free(mapping);
        return status;
    }
    owner_retain(handle);
    owner_note((uintptr_t)start, owner_of(handle), 0, 0);
    pthread_mutex_lock(&lock);
    *mapping = (struct mapping){.start = start, .size = size, .handle = handle, .next = mappings};
    mappings = mapping;
    pthread_mutex_unlock(&lock);
    return status;
}

static void forget_mappings(const void *start, size_t size) {
    for (struct mapping **link = &mappings, *mapping; (mapping = *link);) {
        if (!starts_within(mapping, start, size)) {
            link = &mapping->next;
            continue;
        }
        *link = mapping->next;
        owner_forget((uintptr_t)mapping->start);
        owner_forget(mapping->handle);
        free(mapping);
    }
}

HSA_HOOK(hsa_status_t, hsa_amd_vmem_unmap, (void *start, size_t size)) {
    pthread_mutex_lock(&lock);
    hsa_status_t status = HSA_NEXT(hsa_amd_vmem_unmap)(start, size);
    if (status == HSA_STATUS_SUCCESS)
        forget_mappings(start, size);
    pthread_mutex_unlock(&lock);
    return status;
}

HSA_HOOK(hsa_status_t, hsa_amd_vmem_retain_alloc_handle, (uint64_t *handle, void *address)) {
    hsa_status_t status = HSA_NEXT(hsa_amd_vmem_retain_alloc_handle)(handle, address);
    if (status == HSA_STATUS_SUCCESS)
        owner_retain(*handle);
    return status;
}

HSA_HOOK(hsa_status_t, hsa_amd_vmem_get_alloc_properties_from_handle,
         (uint64_t handle, uint64_t *pool, hsa_amd_memory_type_t *type)) {
    hsa_status_t status = HSA_NEXT(hsa_amd_vmem_get_alloc_properties_from_handle)(handle, pool, type);
    if (status == HSA_STATUS_SUCCESS && owner_pool(handle))
        *pool = owner_pool(handle);
    return status;
}

static hsa_access_permission_t access_of_others(const struct gpu *gpu, const void *start, size_t size) {
    unsigned access = 0;
    for (const struct mapping *mapping = mappings; mapping; mapping = mapping->next)
        for (unsigned index = 0; starts_within(mapping, start, size) && index < gpu_count; index++)
            if (gpus[index].chip == gpu->chip && index != gpu->index)
                access |= mapping->access[index];
    return access;
}

HSA_HOOK(hsa_status_t, hsa_amd_vmem_set_access,
         (void *start, size_t size, const hsa_amd_memory_access_desc_t *wanted, size_t count)) {
    if (!wanted || !count)
        return HSA_NEXT(hsa_amd_vmem_set_access)(start, size, wanted, count);
    hsa_status_t status = HSA_STATUS_SUCCESS;
    pthread_mutex_lock(&lock);
    for (size_t index = 0; index < count && status == HSA_STATUS_SUCCESS; index++) {
        hsa_amd_memory_access_desc_t real = wanted[index];
        const struct gpu *gpu = gpu_of_agent(real.agent_handle);
        if (gpu) {
            real.agent_handle = gpu->chip->agent;
            real.permissions |= access_of_others(gpu, start, size);
        }
        status = HSA_NEXT(hsa_amd_vmem_set_access)(start, size, &real, 1);
        for (struct mapping *mapping = mappings; mapping && gpu && status == HSA_STATUS_SUCCESS;
             mapping = mapping->next)
            if (starts_within(mapping, start, size))
                mapping->access[gpu->index] = wanted[index].permissions;
    }
    pthread_mutex_unlock(&lock);
    return status;
}

HSA_HOOK(hsa_status_t, hsa_amd_vmem_get_access, (void *address, hsa_access_permission_t *access, hsa_agent_t agent)) {
    hsa_status_t status = HSA_NEXT(hsa_amd_vmem_get_access)(address, access, agent);
    const struct gpu *gpu = status == HSA_STATUS_SUCCESS ? gpu_of_agent(agent) : NULL;
    pthread_mutex_lock(&lock);
    for (const struct mapping *mapping = mappings; gpu && mapping; mapping = mapping->next)
        if ((uintptr_t)address - (uintptr_t)mapping->start < mapping->size)
            *access = mapping->access[gpu->index];
    pthread_mutex_unlock(&lock);
    return status;
}

static bool names_location(uint64_t attribute) {
    return attribute == HSA_AMD_SVM_ATTRIB_PREFERRED_LOCATION || attribute == HSA_AMD_SVM_ATTRIB_PREFETCH_LOCATION;
}

// These three are in falling order of access.
static bool names_access(uint64_t attribute) {
    return attribute >= HSA_AMD_SVM_ATTRIB_AGENT_ACCESSIBLE && attribute <= HSA_AMD_SVM_ATTRIB_AGENT_NO_ACCESS;
}

// Adds a pair in real terms and returns the new count. ROCr allows one access attribute for each agent.
static size_t add_attribute(hsa_amd_svm_attribute_pair_t *list, size_t count, hsa_amd_svm_attribute_pair_t pair) {
    const struct gpu *gpu = gpu_of_agent((hsa_agent_t){pair.value});
    if (gpu && (names_location(pair.attribute) || names_access(pair.attribute)))
        pair.value = gpu->chip->agent.handle;
    if (gpu && pair.attribute == HSA_AMD_SVM_ATTRIB_AGENT_NO_ACCESS && gpus_on_chip(gpu->chip) > 1)
        pair.attribute = HSA_AMD_SVM_ATTRIB_AGENT_ACCESSIBLE;
    for (size_t index = 0; names_access(pair.attribute) && index < count; index++)
        if (names_access(list[index].attribute) && list[index].value == pair.value) {
            list[index].attribute = pair.attribute < list[index].attribute ? pair.attribute : list[index].attribute;
            return count;
        }
    list[count] = pair;
    return count + 1;
}

HSA_HOOK(hsa_status_t, hsa_amd_svm_attributes_set,
         (void *start, size_t size, hsa_amd_svm_attribute_pair_t *list, size_t count)) {
    if (!list || !count)
        return HSA_NEXT(hsa_amd_svm_attributes_set)(start, size, list, count);
    hsa_amd_svm_attribute_pair_t *real = calloc(count, sizeof *real);
    if (!real)
        return HSA_STATUS_ERROR_OUT_OF_RESOURCES;
    size_t real_count = 0;
    for (size_t index = 0; index < count; index++)
        real_count = add_attribute(real, real_count, list[index]);
    hsa_status_t status = HSA_NEXT(hsa_amd_svm_attributes_set)(start, size, real, real_count);
    free(real);
    return status;
}

// One pair at a time, so that each query for access gets its own agent back.
HSA_HOOK(hsa_status_t, hsa_amd_svm_attributes_get,
         (void *start, size_t size, hsa_amd_svm_attribute_pair_t *list, size_t count)) {
    if (!list || !count)
        return HSA_NEXT(hsa_amd_svm_attributes_get)(start, size, list, count);
    hsa_status_t status = HSA_STATUS_SUCCESS;
    for (hsa_amd_svm_attribute_pair_t *pair = list; pair < list + count && status == HSA_STATUS_SUCCESS; pair++) {
        hsa_amd_svm_attribute_pair_t asked = *pair;
        bool asks_access = asked.attribute == HSA_AMD_SVM_ATTRIB_ACCESS_QUERY;
        if (asks_access)
            pair->value = real_agent(asked.value);
        status = HSA_NEXT(hsa_amd_svm_attributes_get)(start, size, pair, 1);
        if (asks_access)
            pair->value = asked.value;
        else if (names_location(asked.attribute))
            pair->value = shown_agent((hsa_agent_t){pair->value}, NULL).handle;
    }
    return status;
}

// The agents go with the ranges by their places, so one that comes twice must stay so.
HSA_HOOK(hsa_status_t, hsa_amd_svm_discard_and_prefetch_batch_async,
         (void **starts, size_t *sizes, uint32_t count, const hsa_agent_t *agents, uint32_t agent_count,
          uint32_t dependency_count, const hsa_signal_t *dependencies, hsa_signal_t done)) {
    hsa_agent_t *real = NULL;
    if (agents && agent_count) {
        if (!(real = malloc(agent_count * sizeof *real)))
            return HSA_STATUS_ERROR_OUT_OF_RESOURCES;
        make_agents_real(memcpy(real, agents, agent_count * sizeof *real), agent_count);
    }
    hsa_status_t status = HSA_NEXT(hsa_amd_svm_discard_and_prefetch_batch_async)(
        starts, sizes, count, real ? real : agents, agent_count, dependency_count, dependencies, done);
    free(real);
    return status;
}

void mapping_hooks_start(void) {
    HSA_INSTALL(hsa_amd_svm_discard_and_prefetch_batch_async);
    HSA_INSTALL(hsa_amd_vmem_map);
    HSA_INSTALL(hsa_amd_vmem_unmap);
    HSA_INSTALL(hsa_amd_vmem_retain_alloc_handle);
    HSA_INSTALL(hsa_amd_vmem_get_alloc_properties_from_handle);
    HSA_INSTALL(hsa_amd_vmem_set_access);
    HSA_INSTALL(hsa_amd_vmem_get_access);
    HSA_INSTALL(hsa_amd_svm_attributes_set);
    HSA_INSTALL(hsa_amd_svm_attributes_get);
}

void mapping_hooks_stop(void) {
    pthread_mutex_lock(&lock);
    forget_mappings(NULL, SIZE_MAX);
    pthread_mutex_unlock(&lock);
}
