/* Loads that strict mode lets later accesses of their wave overtake.
 *
 * Every load writes its register at once. One dword load from LDS and one from global memory are remembered, and read
 * again when the wave waits for them, unless something has happened since that they must not be later than. */
#pragma once

#include "sim/memory/transfer.h"

struct late_load {
    uint64_t active; /* 0: none */
    struct transfer transfer;
    uint64_t ticket;
    uint64_t vector_loads, vector_stores; /* the last tickets when it was issued, or that it is known to allow */
    uintptr_t base;
    uint32_t offsets[MAX_LANES];
};

/* Before an access to LDS, and to cached global memory at host addresses. */
void late_load_note_lds(const struct transfer *transfer, uint64_t active, uint32_t base, const uint32_t *offsets);
void late_load_note_global(const struct transfer *transfer, uint64_t active, uintptr_t base, const uint32_t *offsets);

/* These three need wave->memory. */
void late_load_note_atomic(struct wave *wave, uintptr_t host);
void late_load_waited(struct wave *wave);
void late_load_finish(struct wave *wave); /* what it has loaded so far is final */
