// The spill pools. A hardware queue has one for each number of slots, which gives way to one with larger slots when a
// kernel needs them. A pool lasts as long as the variants that were placed for it. All this is under their lock.
#pragma once

#include "emu.h"
#include "shim/hsa/queues.h"

struct pool {
    struct emu_pool shape;
    void *header, *slots;
    const struct queue *queue;
    unsigned users;
    bool is_retired; // its variants are, and it gets no new one
    struct pool *next;
};

enum pool_outcome { POOL_FOUND, POOL_FAILED, POOL_MUST_WAIT };

// Adds a user to a pool with slots of at least `shape`'s size. If that fails, it fills the cause of `refusal`.
enum pool_outcome pool_hold(const struct queue *queue, const struct emu_pool *shape, bool may_wait, struct pool **held,
                            struct emu_refusal *refusal);
void pool_release(struct pool *pool);
