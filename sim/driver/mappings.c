// The GPUs' page tables: for each, a search tree of ranges that never overlap.
#include "sim/driver/mappings.h"

#include <errno.h>
#include <pthread.h>
#include <search.h>
#include <stdlib.h>
#include <string.h>

#include "sim/address_space.h"
#include "sim/driver/kfd_abi.h"
#include "sim/driver/managed.h"

struct mapping {
    struct memory_region region;
    struct storage *storage;
    const void *owner;
};

_Atomic uint64_t address_space_changes = 1;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static void *trees[MAX_GPUS];

void mappings_reset_after_fork(void) {
    pthread_mutex_init(&lock, NULL);
    memset(trees, 0, sizeof trees);
    address_space_changes++;
}

// Ranges that overlap are equal.
static int compare_ranges(const void *left, const void *right) {
    const struct memory_region *a = left, *b = right;
    if (a->base < b->base)
        return b->base - a->base < a->size ? 0 : -1;
    return a->base - b->base < b->size ? 0 : 1;
}

static struct mapping *mapping_at(unsigned gpu, uint64_t address) {
    struct mapping **node = tfind(&(struct memory_region){.base = address, .size = 1}, &trees[gpu], compare_ranges);
    return node ? *node : NULL;
}

bool address_space_find(unsigned gpu, uint64_t address, struct memory_region *region) {
    pthread_mutex_lock(&lock);
    const struct mapping *mapping = mapping_at(gpu, address);
    if (mapping)
        *region = mapping->region;
    pthread_mutex_unlock(&lock);
    return mapping || managed_find(gpu, address, region);
}

void *address_space_pointer(unsigned gpu, uint64_t address, size_t size) {
    struct memory_region region;
    if (!address_space_find(gpu, address, &region) || !memory_region_holds(&region, address, size))
        return NULL;
    return region.host + (address - region.base);
}

static unsigned memory_flags(const struct device *device, const struct storage *storage, uint32_t kfd_flags) {
    unsigned flags = 0;
    if (kfd_flags & KFD_MEMORY_WRITABLE)
        flags |= MEMORY_WRITABLE;
    if (kfd_flags & KFD_MEMORY_EXECUTABLE)
        flags |= MEMORY_EXECUTABLE;
    if (kfd_flags & (KFD_MEMORY_COHERENT | KFD_MEMORY_EXTENDED_COHERENT))
        flags |= MEMORY_FINE_GRAINED;
    if (kfd_flags & KFD_MEMORY_UNCACHED)
        flags |= MEMORY_FINE_GRAINED | MEMORY_UNCACHED;
    if (!(kfd_flags & KFD_MEMORY_VRAM))
        flags |= MEMORY_HOST;
    else if (storage->label.gpu_id != device->id)
        flags |= MEMORY_PEER;
    return flags;
}

int mapping_add(const struct device *device, uint64_t address, uint64_t size, struct storage *storage, uint64_t offset,
                uint32_t kfd_flags, const void *owner) {
    if (!address || !size || offset > storage->label.size || size > storage->label.size - offset)
        return -EINVAL;
    struct mapping *mapping = malloc(sizeof *mapping);
    if (!mapping)
        return -ENOMEM;
    *mapping = (struct mapping){
        .region = {address, size, storage->host + offset, memory_flags(device, storage, kfd_flags)},
        .storage = storage,
        .owner = owner,
    };
    storage_retain(storage);
    pthread_mutex_lock(&lock);
    struct mapping **node = tsearch(mapping, &trees[device->gpu.index], compare_ranges);
    int result = !node ? -ENOMEM : *node != mapping ? -EINVAL : 0;
    pthread_mutex_unlock(&lock);
    if (result) {
        storage_release(storage);
        free(mapping);
    }
    return result;
}

int mapping_remove(const struct device *device, uint64_t address, const void *owner) {
    pthread_mutex_lock(&lock);
    struct mapping *mapping = mapping_at(device->gpu.index, address);
    bool found = mapping && mapping->owner == owner;
    if (found) {
        tdelete(mapping, &trees[device->gpu.index], compare_ranges);
        address_space_changes++;
    }
    pthread_mutex_unlock(&lock);
    if (!found)
        return -ENOENT;
    storage_release(mapping->storage);
    free(mapping);
    return 0;
}
