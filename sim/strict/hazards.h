/* Strict mode's check for the no-ops and waits that the hardware needs between certain instructions. */
#pragma once

#include "sim/arena.h"
#include "sim/wave.h"

#include <pthread.h>

/* The outcome of running one block after one history. NULL is the history at a kernel's entry. */
struct hazard_passage {
    const struct hazard_history *before, *after;
    const struct hazard_passage *next;
};
typedef _Atomic(const struct hazard_passage *) hazard_passages; /* those of one block */

/* The histories of one kernel. Its owner lends the memory for them and for the passages, and the lock on that. */
struct hazard_memo {
    pthread_mutex_t *lock;
    struct arena *arena;
    struct hazard_history **histories;
};

/* Works a new passage out, or faults. */
void hazards_check_closely(struct wave *wave, struct hazard_memo *memo, hazard_passages *passages,
                           const struct site *sites, uint32_t count);

/* To be called as the wave enters a block, which has `count` instructions. */
static inline void hazards_check(struct wave *wave, struct hazard_memo *memo, hazard_passages *passages,
                                 const struct site *sites, uint32_t count) {
    const struct hazard_passage *passage = atomic_load_explicit(passages, memory_order_acquire);
    while (passage && passage->before != wave->history)
        passage = passage->next;
    if (passage)
        wave->history = passage->after;
    else
        hazards_check_closely(wave, memo, passages, sites, count);
}
