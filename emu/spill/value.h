// What is known about a 32-bit value: a signed interval, and bits. Every operation over-approximates.
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct value {
    int32_t min, max;
    uint32_t ones;  // the bits that are always set
    uint32_t maybe; // the bits that are ever set
};

#define VALUE_UNKNOWN ((struct value){INT32_MIN, INT32_MAX, 0, UINT32_MAX})

static inline struct value value_constant(uint32_t bits) {
    return (struct value){(int32_t)bits, (int32_t)bits, bits, bits};
}
static inline bool value_is_constant(struct value value) { return value.min == value.max; }
static inline uint32_t value_width(struct value value) { return (uint32_t)value.max - (uint32_t)value.min; }

// Any two possible values differ by a multiple of this power of two.
static inline uint32_t value_stride(struct value value) {
    uint32_t varying = (value.maybe ^ value.ones) | UINT32_C(1) << 31;
    return varying & -varying;
}

static inline int64_t lesser(int64_t a, int64_t b) { return a < b ? a : b; }
static inline int64_t greater(int64_t a, int64_t b) { return a > b ? a : b; }

struct value value_between(int64_t min, int64_t max); // unknown unless both fit

// Narrows `value` to [min, max]. Returns false, and leaves it alone, if it cannot lie there.
bool value_restrict(struct value *value, int64_t min, int64_t max);

bool value_may_lie_in(struct value value, int64_t min, int64_t max); // by all its known bits

struct value value_join(struct value a, struct value b);
// A value that holds `grown` and can grow only a few more times; `grown` holds `old`.
struct value value_widen(struct value old, struct value grown);

struct value value_add(struct value a, struct value b);
struct value value_subtract(struct value a, struct value b);
struct value value_multiply(struct value a, struct value b);
struct value value_and(struct value a, struct value b);
struct value value_or(struct value a, struct value b);
struct value value_xor(struct value a, struct value b);
struct value value_not(struct value a);
struct value value_least(struct value a, struct value b, bool is_signed);
struct value value_greatest(struct value a, struct value b, bool is_signed);

// Counts use their low five bits, as the hardware's do.
struct value value_shift_left(struct value a, struct value count);
struct value value_shift_right(struct value a, struct value count, bool is_signed);
struct value value_field(struct value a, unsigned first, unsigned bits, bool is_signed);
