// The spill pools of a hardware queue: one for each shape, allocated at first need and kept as long as the queue.
#pragma once

#include "emu.h"
#include "shim/hsa/queues.h"

struct pool {
    struct emu_pool shape;
    void *memory;
    struct pool *next;
};

// Takes no lock once the pool exists. On failure it returns NULL and fills the cause of `refusal`.
struct pool *pool_for(struct queue *queue, const struct emu_pool *shape, struct emu_refusal *refusal);

// Frees the pools and the kernels that were rewritten for them. The queue must have stopped.
void pools_drop(struct queue *queue);
