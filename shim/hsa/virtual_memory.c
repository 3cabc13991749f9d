// Notes each mapping with the pool of its handle. Newer ROCr names none for an imported handle, which then counts as
// the host's fine-grained memory.
#include "shim/hsa/virtual_memory.h"

#include <pthread.h>

#include "emu/array.h"
#include "shim/hsa/fine_grained.h"
#include "shim/hsa/guards.h"

struct mapping {
    uint64_t start, size;
    bool is_fine;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static ARRAY(struct mapping) mappings;

bool virtual_memory_holds(uint64_t address, bool *is_fine) {
    pthread_mutex_lock(&lock);
    size_t left = mappings.count;
    while (left && address - mappings.items[left - 1].start >= mappings.items[left - 1].size)
        left--;
    if (left)
        *is_fine = mappings.items[left - 1].is_fine;
    pthread_mutex_unlock(&lock);
    return left;
}

static hsa_status_t stop_at(hsa_amd_memory_pool_t pool, void *wanted) {
    return pool.handle == ((hsa_amd_memory_pool_t *)wanted)->handle ? HSA_STATUS_INFO_BREAK : HSA_STATUS_SUCCESS;
}

static const struct chip *owner_of(hsa_amd_memory_pool_t pool) {
    for (const struct chip *chip = chips; chip < chips + chip_count; chip++)
        if (HSA(hsa_amd_agent_iterate_memory_pools)(chip->agent, stop_at, &pool) == HSA_STATUS_INFO_BREAK)
            return chip;
    return NULL;
}

HSA_HOOK(hsa_status_t, hsa_amd_vmem_map,
         (void *start, size_t size, size_t offset, hsa_amd_vmem_alloc_handle_t handle, uint64_t flags)) {
    hsa_status_t status = HSA_NEXT(hsa_amd_vmem_map)(start, size, offset, handle, flags);
    if (status != HSA_STATUS_SUCCESS)
        return status;
    hsa_amd_memory_pool_t pool = {0};
    uint32_t grain = 0;
    HSA(hsa_amd_vmem_get_alloc_properties_from_handle)(handle, &pool, &(hsa_amd_memory_type_t){0});
    if (pool.handle)
        HSA(hsa_amd_memory_pool_get_info)(pool, HSA_AMD_MEMORY_POOL_INFO_GLOBAL_FLAGS, &grain);
    bool is_fine = !(grain & HSA_AMD_MEMORY_POOL_GLOBAL_FLAG_COARSE_GRAINED);
    pthread_mutex_lock(&lock);
    (void)ARRAY_PUSH(&mappings, (struct mapping){(uintptr_t)start, size, is_fine});
    pthread_mutex_unlock(&lock);
    guards_set((uintptr_t)start, size, is_fine, owner_of(pool));
    return status;
}

// The addresses stay reserved, so nothing else can come to lie there meanwhile.
HSA_HOOK(hsa_status_t, hsa_amd_vmem_unmap, (void *start, size_t size)) {
    hsa_status_t status = HSA_NEXT(hsa_amd_vmem_unmap)(start, size);
    if (status != HSA_STATUS_SUCCESS)
        return status;
    guards_set((uintptr_t)start, size, false, NULL);
    pthread_mutex_lock(&lock);
    for (size_t index = mappings.count; index--;)
        if (mappings.items[index].start - (uintptr_t)start < size)
            mappings.items[index] = mappings.items[--mappings.count];
    pthread_mutex_unlock(&lock);
    return status;
}

// Through the table, since `pool` may be a virtual GPU's.
static __typeof__(hsa_amd_memory_pool_get_info) *ask_pool;

HSA_HOOK(hsa_status_t, hsa_amd_vmem_handle_create,
         (hsa_amd_memory_pool_t pool, size_t size, hsa_amd_memory_type_t type, uint64_t flags,
          hsa_amd_vmem_alloc_handle_t *handle)) {
    uint32_t grain = 0;
    ask_pool(pool, HSA_AMD_MEMORY_POOL_INFO_GLOBAL_FLAGS, &grain);
    if (!(grain & HSA_AMD_MEMORY_POOL_GLOBAL_FLAG_COARSE_GRAINED))
        fine_grained_note_for_good();
    return HSA_NEXT(hsa_amd_vmem_handle_create)(pool, size, type, flags, handle);
}

HSA_HOOK(hsa_status_t, hsa_amd_vmem_import_shareable_handle, (int descriptor, hsa_amd_vmem_alloc_handle_t *handle)) {
    fine_grained_note_for_good();
    return HSA_NEXT(hsa_amd_vmem_import_shareable_handle)(descriptor, handle);
}

struct fabric_handle {
    uint8_t bytes[16];
};

HSA_HOOK(hsa_status_t, hsa_amd_vmem_import_fabric_handle,
         (struct fabric_handle fabric, hsa_amd_vmem_alloc_handle_t *handle)) {
    fine_grained_note_for_good();
    return HSA_NEXT(hsa_amd_vmem_import_fabric_handle)(fabric, handle);
}

void virtual_memory_start(void) {
    mappings.count = 0;
    ask_pool = hsa_current(SLOT_hsa_amd_memory_pool_get_info);
    HSA_INSTALL(hsa_amd_vmem_map);
    HSA_INSTALL(hsa_amd_vmem_unmap);
    HSA_INSTALL(hsa_amd_vmem_handle_create);
    HSA_INSTALL(hsa_amd_vmem_import_shareable_handle);
    HSA_INSTALL(hsa_amd_vmem_import_fabric_handle);
}
