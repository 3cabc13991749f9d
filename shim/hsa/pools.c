// Allocates and frees spill pools, and holds those of a card to a budget.
#include "shim/hsa/pools.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "shim/hsa/variants.h"
#include "shim/ledger.h"
#include "shim/log.h"

enum { BUDGET = 1 << 30 };

static struct pool *pools;
static uint64_t overdrafts[MOST_CHIPS];

static struct pool *find(const struct queue *queue, const struct emu_pool *shape) {
    struct pool *pool = pools;
    while (pool && (pool->is_retired || pool->queue != queue || pool->shape.slots_per_die != shape->slots_per_die))
        pool = pool->next;
    return pool;
}

static void free_memory(const struct pool *pool) {
    if (pool->header)
        HSA(hsa_amd_memory_pool_free)(pool->header);
    if (pool->slots)
        HSA(hsa_amd_memory_pool_free)(pool->slots);
}

// ROCr rounds large allocations up to 2 MiB. The slots are often a multiple of that, so the header lies apart.
static hsa_status_t allocate(const struct chip *chip, struct pool *pool) {
    uint32_t header_bytes = pool->shape.header_bytes;
    hsa_status_t status =
        HSA(hsa_amd_memory_pool_allocate)(chip->memory, pool->shape.bytes - header_bytes, 0, &pool->slots);
    if (status == HSA_STATUS_SUCCESS)
        status = HSA(hsa_amd_memory_pool_allocate)(chip->memory, header_bytes, 0, &pool->header);
    if (status == HSA_STATUS_SUCCESS)
        status = HSA(hsa_amd_memory_fill)(pool->header, 0, header_bytes / 4);
    if (status != HSA_STATUS_SUCCESS)
        free_memory(pool);
    return status;
}

static struct pool *add(const struct queue *queue, const struct emu_pool *shape, struct emu_refusal *refusal) {
    struct pool *pool = malloc(sizeof *pool);
    if (pool)
        *pool = (struct pool){.shape = *shape, .queue = queue, .next = pools};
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
    return pools = pool;
}

// Under a profiler nothing tells when a launch has ended. One's own queue cannot be waited for: its next packet is the
// one that asks.
static bool can_give_way(const struct pool *pool, const struct queue *asking) {
    return pool->queue->chip == asking->chip && pool->queue != asking && !pool->queue->is_relayed;
}

static uint64_t bytes_on(const struct chip *chip) {
    uint64_t bytes = 0;
    for (const struct pool *pool = pools; pool; pool = pool->next)
        bytes += pool->queue->chip == chip ? pool->shape.bytes : 0;
    return bytes;
}

static bool has_room(const struct queue *queue, uint64_t bytes) {
    bool any_can_give_way = false;
    for (const struct pool *pool = pools; pool; pool = pool->next)
        any_can_give_way |= can_give_way(pool, queue);
    return bytes_on(queue->chip) + bytes <= BUDGET + overdrafts[queue->chip->index] || !any_can_give_way;
}

// The launches that hold the pools may be waiting for this one, or for what its thread does next. A program that does
// so once will do so again, so the budget stays larger.
static void overdraw(const struct chip *chip, uint64_t bytes) {
    overdrafts[chip->index] = bytes_on(chip) + bytes - BUDGET;
    log_warn("the spill pools of GPU %u may now take %" PRIu64
             " MiB, since other streams' launches did not end in time",
             chip->index, (BUDGET + overdrafts[chip->index]) >> 20);
}

// An idle one is freed at once. False if there is none to retire.
static bool retire_one(const struct queue *asking, bool only_if_idle) {
    struct pool *oldest = NULL;
    for (struct pool *pool = pools; pool; pool = pool->next)
        if (!pool->is_retired && can_give_way(pool, asking) &&
            (!only_if_idle || queue_has_passed(pool->queue, pool->queue->rewritten_end)))
            oldest = pool;
    if (oldest)
        variants_retire_pool(oldest);
    return oldest;
}

static bool make_room(const struct queue *queue, uint64_t bytes) {
    while (!has_room(queue, bytes))
        if (!retire_one(queue, true) && !retire_one(queue, false))
            return false;
    return true;
}

enum pool_outcome pool_hold(const struct queue *queue, const struct emu_pool *shape, bool may_wait, struct pool **held,
                            struct emu_refusal *refusal) {
    struct pool *pool = find(queue, shape);
    if (!pool || pool->shape.slot_bytes < shape->slot_bytes) {
        if (pool)
            variants_retire_pool(pool);
        if (!make_room(queue, shape->bytes)) {
            if (may_wait)
                return POOL_MUST_WAIT;
            overdraw(queue->chip, shape->bytes);
        }
        while (!(pool = add(queue, shape, refusal)))
            if (!retire_one(queue, true))
                return POOL_FAILED;
    }
    pool->users++;
    *held = pool;
    return POOL_FOUND;
}

void pool_release(struct pool *pool) {
    if (--pool->users)
        return;
    struct pool **link = &pools;
    while (*link != pool)
        link = &(*link)->next;
    *link = pool->next;
    if (hsa_is_up())
        free_memory(pool);
    free(pool);
}
