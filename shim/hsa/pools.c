// Allocates and frees spill pools.
#include "shim/hsa/pools.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "shim/hsa/variants.h"
#include "shim/ledger.h"
#include "shim/log.h"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static struct pool *find(struct queue *queue, const struct emu_pool *shape) {
    struct pool *pool = queue->pools;
    while (pool && (pool->shape.slot_bytes != shape->slot_bytes || pool->shape.slots_per_die != shape->slots_per_die ||
                    pool->shape.bytes != shape->bytes))
        pool = pool->next;
    return pool;
}

static hsa_status_t allocate(const struct chip *chip, struct pool *pool) {
    hsa_status_t status = HSA(hsa_amd_memory_pool_allocate)(chip->memory, pool->shape.bytes, 0, &pool->memory);
    if (status != HSA_STATUS_SUCCESS)
        return status;
    status = HSA(hsa_amd_memory_fill)(pool->memory, 0, (pool->shape.header_bytes + 3) / 4);
    if (status != HSA_STATUS_SUCCESS)
        HSA(hsa_amd_memory_pool_free)(pool->memory);
    return status;
}

static struct pool *add(struct queue *queue, const struct emu_pool *shape, struct emu_refusal *refusal) {
    struct pool *pool = malloc(sizeof *pool);
    if (pool)
        *pool = (struct pool){.shape = *shape, .next = queue->pools};
    hsa_status_t status = pool ? allocate(queue->chip, pool) : HSA_STATUS_ERROR_OUT_OF_RESOURCES;
    if (status != HSA_STATUS_SUCCESS) {
        *refusal = (struct emu_refusal){0};
        snprintf(refusal->cause, sizeof refusal->cause, "cannot allocate a spill pool of %" PRIu64 " bytes: %s",
                 shape->bytes, hsa_status_text(status));
        free(pool);
        return NULL;
    }
    counter_add(COUNTER_POOL_BYTES, shape->bytes);
    log_info("allocated a spill pool of %" PRIu64 " bytes on GPU %u: %u slots of %u bytes", shape->bytes,
             queue->chip->index, shape->slots_per_die * shape->dies, shape->slot_bytes);
    return queue->pools = pool;
}

struct pool *pool_for(struct queue *queue, const struct emu_pool *shape, struct emu_refusal *refusal) {
    struct pool *pool = find(queue, shape);
    if (pool)
        return pool;
    pthread_mutex_lock(&lock);
    if (!(pool = find(queue, shape)))
        pool = add(queue, shape, refusal);
    pthread_mutex_unlock(&lock);
    return pool;
}

void pools_drop(struct queue *queue) {
    for (struct pool *pool; (pool = queue->pools); free(pool)) {
        queue->pools = pool->next;
        variants_drop_pool(pool);
        if (hsa_is_up())
            HSA(hsa_amd_memory_pool_free)(pool->memory);
    }
}
