/* Moves each lane's data between vector registers and host memory. */
#pragma once

#include "sim/wave.h"

#define MAX_ACCESS_DWORDS 4

/* Lane l's bytes are at `base + offsets[l]`. A load reads a lane's offset before it writes that lane's registers, so
 * `offsets` may be one of them. A store goes up the lanes: the highest one wins an address. */
struct lane_format {
    void (*load)(uint32_t *registers, unsigned lanes, uint64_t active, uintptr_t base, const uint32_t *offsets);
    void (*store)(const uint32_t *registers, unsigned lanes, uint64_t active, uintptr_t base, const uint32_t *offsets);
    unsigned bytes;
};

/* By ISA_SIGNED, ISA_D16 and ISA_D16_HI in `flags`; NULL for no such width. With `clears_other_half`, a d16 load
 * writes its whole register, as it does under ECC. */
const struct lane_format *lane_format_for(unsigned bytes, uint32_t flags, bool clears_other_half);

extern const struct lane_format byte_format, dword_format;
extern const uint32_t zero_per_lane[MAX_LANES], four_per_lane[MAX_LANES]; /* 0, 0, 0... and 0, 4, 8... */

/* The lanes with `low <= offsets[lane] <= low + span`. */
uint64_t lanes_within(const uint32_t *offsets, unsigned lanes, uint32_t low, uint32_t span);
/* The lanes whose value is that of the first of `among`. */
static inline uint64_t lanes_like_first(const uint32_t *values, unsigned lanes, uint64_t among) {
    return among & lanes_within(values, lanes, values[__builtin_ctzll(among)], 0);
}

void lanes_add(uint32_t *sums, const uint32_t *values, unsigned lanes, uint32_t addend);

static inline unsigned lanes_count(const struct wave *wave, uint64_t active) {
    return active == wave->lane_mask ? wave->lanes : (unsigned)__builtin_popcountll(active);
}

#define FOR_EACH_LANE(lane, mask)                                                                                      \
    for (uint64_t lane##_left = (mask), lane; lane##_left && (lane = __builtin_ctzll(lane##_left), true);              \
         lane##_left &= lane##_left - 1)
