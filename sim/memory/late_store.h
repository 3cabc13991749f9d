/* Strict mode's check that an LDS store is waited for before the barrier that hands it to another wave. */
#pragma once

#include "sim/memory/transfer.h"

/* It needs wave->memory. */
void late_store_note_barrier(struct wave *wave);

/* Faults if this LDS access meets such a store of another wave. */
void late_store_check(const struct transfer *transfer, uint64_t active, uint32_t base, const uint32_t *offsets);
