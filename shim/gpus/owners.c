// Remembers which GPU owns what, which ROCr cannot, and how much memory each has taken.
#include <pthread.h>
#include <stdlib.h>

#include "shim/address_map.h"
#include "shim/gpus/handles.h"
#include "shim/settings.h"

struct owned {
    const struct gpu *gpu;
    uint64_t pool;
    size_t bytes;
    unsigned references;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct address_map owners;
static _Atomic size_t taken[MOST_CHIPS];

size_t memory_share(const struct gpu *gpu) {
    size_t size = 0;
    unsigned sharers = settings()->split_gpu_memory ? gpus_on_chip(gpu->chip) : 1;
    if (sharers == 1 || HSA(hsa_amd_memory_pool_get_info)(gpu->chip->memory, HSA_AMD_MEMORY_POOL_INFO_SIZE, &size))
        return SIZE_MAX;
    return size / sharers / SHARE_GRANULE * SHARE_GRANULE;
}

size_t memory_taken(const struct gpu *gpu) { return taken[gpu->index]; }
size_t memory_left(const struct gpu *gpu) { return memory_share(gpu) - taken[gpu->index]; }

bool memory_charge(const struct gpu *gpu, size_t bytes) {
    size_t share = memory_share(gpu), before = taken[gpu->index];
    while (bytes <= share - before)
        if (atomic_compare_exchange_weak(&taken[gpu->index], &before, before + bytes))
            return true;
    return false;
}

void memory_refund(const struct gpu *gpu, size_t bytes) { taken[gpu->index] -= bytes; }

static void drop(uint64_t key) {
    struct owned *owned = address_map_remove(&owners, key);
    if (owned)
        memory_refund(owned->gpu, owned->bytes);
    free(owned);
}

// Without memory for the record, the thing counts as its real GPU's.
void owner_note(uint64_t key, const struct gpu *gpu, uint64_t pool, size_t bytes) {
    struct owned *owned = gpu && key ? malloc(sizeof *owned) : NULL;
    if (owned)
        *owned = (struct owned){gpu, pool, bytes, 1};
    pthread_mutex_lock(&lock);
    drop(key);
    bool kept = owned && address_map_put(&owners, key, owned);
    pthread_mutex_unlock(&lock);
    if (!kept && gpu) {
        memory_refund(gpu, bytes);
        free(owned);
    }
}

static struct owned change_references(uint64_t key, int change) {
    struct owned copy = {0};
    pthread_mutex_lock(&lock);
    struct owned *owned = address_map_get(&owners, key);
    if (owned) {
        copy = *owned;
        if (!(owned->references += change))
            drop(key);
    }
    pthread_mutex_unlock(&lock);
    return copy;
}

void owner_retain(uint64_t key) { change_references(key, 1); }
void owner_forget(uint64_t key) { change_references(key, -1); }
const struct gpu *owner_of(uint64_t key) { return change_references(key, 0).gpu; }
uint64_t owner_pool(uint64_t key) { return change_references(key, 0).pool; }

void owners_stop(void) {
    pthread_mutex_lock(&lock);
    for (size_t bucket = 0; bucket < sizeof owners.buckets / sizeof *owners.buckets; bucket++)
        for (struct address_node *node = owners.buckets[bucket]; node; node = node->next)
            drop(node->key);
    pthread_mutex_unlock(&lock);
}
