/* Strict mode's check for the no-ops and waits that the hardware needs between certain instructions. */
#pragma once

#include "sim/engine/control.h"

/* The outcome of running one block after one history. NULL is the history at a kernel's entry. */
struct hazard_passage {
    const struct hazard_history *before, *after;
    const struct hazard_passage *next;
};

/* Works a new passage out, or faults. */
void hazards_check_closely(struct wave *wave, struct block *block);

/* To be called as the wave enters the block. */
static inline void hazards_check(struct wave *wave, struct block *block) {
    const struct hazard_passage *passage = atomic_load_explicit(&block->passages, memory_order_acquire);
    while (passage && passage->before != wave->control->history)
        passage = passage->next;
    if (passage)
        wave->control->history = passage->after;
    else
        hazards_check_closely(wave, block);
}
