/* Strict mode's caches: which ones a wave uses, and when their contents move. */
#pragma once

#include "sim/memory/transfer.h"

/* What a cache instruction does. */
enum cache_action {
    INVALIDATE_INNER = 1 << 0,
    INVALIDATE_OUTER = 1 << 1,
    INVALIDATE_SCALAR = 1 << 2,
    WRITE_BACK = 1 << 3,
};

/* Fine-grained memory is never cached, and the runtimes' copy kernels are not worth the time. */
static inline bool coherence_applies(const struct wave *wave, const struct memory_region *region) {
    return wave->strict && !(region->flags & MEMORY_FINE_GRAINED) && !wave->dispatch->internal;
}

/* A load or store at host addresses. Returns the lanes that it left out because they straddle two lines. */
uint64_t coherence_transfer(const struct transfer *transfer, uint64_t active, uintptr_t base, const uint32_t *offsets);
void coherence_reload(const struct transfer *transfer, uint64_t active, uintptr_t base, const uint32_t *offsets);
void coherence_scalar_load(struct wave *wave, uintptr_t host, uint32_t *dwords, unsigned count, enum bypass bypass);

/* Atomics and scalar stores go straight to memory, as does all that concerns uncached memory. */
void coherence_before_atomic(struct wave *wave, uintptr_t host, bool cu_is_ordered);
void coherence_before_uncached(struct wave *wave, bool cu_is_ordered);

/* Where a workgroup spans two caches, an atomic that returns nothing is held back until its wave waits for it, uses
 * global memory again or starts another time slice. coherence_settle_atomic() then performs it. */
void coherence_hold_atomic(const struct transfer *transfer, unsigned lane, void *host);
void coherence_settle_atomic(struct wave *wave);

void coherence_control(struct wave *wave, unsigned actions);
void coherence_move(struct wave *wave, struct placement destination);

/* These three need wave->memory. */
void coherence_waited(struct wave *wave);
void coherence_age_stores(struct wave *wave);
void coherence_wave_end(struct wave *wave);

/* From any thread. */
void coherence_invalidate_all(const struct gpu *gpu);
void coherence_write_back_all(const struct gpu *gpu);
