// The layout of a pool, which the host plans and the kernel's prologue and exits use.
//
//     header: for each die, `die_header_bytes`: a ticket counter, then a word per slot that counts the waves in it
//     slots:  for each die, `slots_per_die` of `slot_bytes`
//
// The dies' caches are not coherent with each other, so no cache line belongs to two of them.
#pragma once

#include "emu.h"
#include "emu/array.h"

enum {
    POOL_LINE_BYTES = 256,
    POOL_FIRST_WORD = 4, // after the ticket counter
    POOL_MAX_DIES = 8,
    CUT_ALIGNMENT = 16,     // so no naturally aligned access straddles the cut
    BOUNCE_LANE_BYTES = 16, // the most real LDS that the rewritten code takes for itself, per work-item
};

static inline uint32_t pool_die_header_bytes(const struct emu_pool *pool) {
    return align_up(POOL_FIRST_WORD + 4 * (uint64_t)pool->slots_per_die, POOL_LINE_BYTES);
}
