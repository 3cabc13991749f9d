// The layout of a pool, which the host plans and the kernel's prologue and exits use.
//
//     header: a line for each slot, whose first word counts the waves in it; then a line for each die's ticket counter
//     slots:  `slots_per_die` of `slot_bytes` for each die in turn
//
// The dies' caches are not coherent with each other, so no cache line is ever used by two of them.
#pragma once

#include "emu.h"
#include "emu/array.h"

enum {
    POOL_LINE_SHIFT = 7,
    POOL_MAX_DIES = 8,
    MIN_SLOT_BYTES = 1024,  // so a slot's offset leaves room for a work-item's index in its low bits
    CUT_ALIGNMENT = 16,     // so no naturally aligned access straddles the cut
    MAX_BOUNCE_STRIDE = 16, // bytes of real LDS per work-item
};

static inline uint32_t largest_workgroup(const struct emu_kernel *kernel) {
    return kernel->max_workgroup_size && kernel->max_workgroup_size < 1024 ? kernel->max_workgroup_size : 1024;
}

// The real LDS that a bounce area takes, with a gap below it that absorbs a store across the cut.
static inline uint32_t bounce_bytes_for(uint32_t items, uint32_t stride) {
    return CUT_ALIGNMENT + align_up(items, 64) * stride;
}

static inline uint32_t bounce_bytes(const struct emu_kernel *kernel, uint32_t stride) {
    return bounce_bytes_for(largest_workgroup(kernel), stride);
}

// Where real LDS ends at the limit, a store across that needs a gap too, above what the rewritten code keeps there.
static inline uint32_t gap_at_limit(const struct emu_spill *spill) {
    return spill->real_lds == spill->lds_size ? CUT_ALIGNMENT : 0;
}

uint32_t slot_bytes_for(uint32_t spilled_bytes);

// Plans a launch with `lds_size` static plus dynamic bytes, of which at most `resident` are to stay in real LDS.
// Returns false, with `spill` zeroed, if the launch needs no spill or the target is unknown.
bool spill_plan(const struct emu_chip *chip, const struct emu_kernel *kernel, uint32_t lds_size, uint32_t resident,
                struct emu_spill *spill);
