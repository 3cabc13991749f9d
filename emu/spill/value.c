// Arithmetic on intervals and known bits.
#include "emu/spill/value.h"

#define SIGN_BIT (UINT32_C(1) << 31)

// The highest set bit and all below it.
static uint32_t smear(uint32_t bits) { return bits ? UINT32_MAX >> __builtin_clz(bits) : 0; }

// Lets the interval and the bits sharpen each other.
static struct value combine(int64_t min, int64_t max, uint32_t ones, uint32_t maybe) {
    if (min < INT32_MIN || max > INT32_MAX)
        min = INT32_MIN, max = INT32_MAX;
    uint32_t open_sign = (ones ^ maybe) & SIGN_BIT, fixed_low = value_stride((struct value){0, 0, ones, maybe}) - 1;
    min = greater(min, (int32_t)(ones | open_sign));
    max = lesser(max, (int32_t)(maybe & ~open_sign));
    min += (ones - (uint32_t)min) & fixed_low;
    max -= ((uint32_t)max - ones) & fixed_low;
    if (min > max)
        return VALUE_UNKNOWN;
    uint32_t varying = smear((uint32_t)min ^ (uint32_t)max);
    return (struct value){min, max, ones | ((uint32_t)min & ~varying), maybe & ((uint32_t)min | varying)};
}

static struct value from_bits(uint32_t ones, uint32_t maybe) { return combine(INT32_MIN, INT32_MAX, ones, maybe); }

struct value value_between(int64_t min, int64_t max) { return combine(min, max, 0, UINT32_MAX); }

bool value_restrict(struct value *value, int64_t min, int64_t max) {
    uint32_t fixed_low = value_stride(*value) - 1;
    min = greater(min, value->min);
    max = lesser(max, value->max);
    if (min + ((value->ones - (uint32_t)min) & fixed_low) > max)
        return false;
    struct value narrow = combine(min, max, value->ones, value->maybe);
    if (narrow.min < min || narrow.max > max || (narrow.ones & ~narrow.maybe))
        return false;
    *value = narrow;
    return true;
}

// The interval is taken apart into aligned blocks, in each of which the high bits are fixed.
bool value_may_lie_in(struct value value, int64_t min, int64_t max) {
    max = lesser(max, value.max);
    for (int64_t first = greater(min, value.min), size; first <= max; first += size) {
        size = INT64_C(1) << __builtin_ctzll(first | SIGN_BIT);
        while (first + size - 1 > max)
            size /= 2;
        if (!((value.ones & ~(uint32_t)first & -size) | ((uint32_t)first & ~value.maybe)))
            return true;
    }
    return false;
}

struct value value_join(struct value a, struct value b) {
    return (struct value){lesser(a.min, b.min), greater(a.max, b.max), a.ones & b.ones, a.maybe | b.maybe};
}

struct value value_widen(struct value old, struct value grown) {
    if (grown.min == old.min && grown.max == old.max)
        return grown;
    uint32_t fixed_low = value_stride(grown) - 1;
    return from_bits(grown.ones & fixed_low, grown.maybe | ~fixed_low);
}

struct value value_add(struct value a, struct value b) {
    uint32_t least = a.ones + b.ones, most = a.maybe + b.maybe;
    uint32_t varying = (least ^ most) | (a.ones ^ a.maybe) | (b.ones ^ b.maybe);
    return combine((int64_t)a.min + b.min, (int64_t)a.max + b.max, least & ~varying, least | varying);
}

struct value value_not(struct value a) { return (struct value){~a.max, ~a.min, ~a.maybe, ~a.ones}; }

struct value value_subtract(struct value a, struct value b) { return value_not(value_add(value_not(a), b)); }

// The known bits of a product, as a sum of shifted copies. A swizzle may be a product whose copies do not overlap.
static struct value bits_of_multiple(struct value a, uint32_t factor) {
    struct value sum = value_constant(0);
    for (; factor; factor &= factor - 1)
        sum = value_add(sum, from_bits(a.ones << __builtin_ctz(factor), a.maybe << __builtin_ctz(factor)));
    return sum;
}

struct value value_multiply(struct value a, struct value b) {
    if (value_is_constant(a))
        return value_is_constant(b) ? value_constant(a.ones * b.ones) : value_multiply(b, a);
    int64_t corners[] = {(int64_t)a.min * b.min, (int64_t)a.min * b.max, (int64_t)a.max * b.min,
                         (int64_t)a.max * b.max};
    int64_t min = lesser(lesser(corners[0], corners[1]), lesser(corners[2], corners[3]));
    int64_t max = greater(greater(corners[0], corners[1]), greater(corners[2], corners[3]));
    unsigned zeros = __builtin_ctz(a.maybe | SIGN_BIT) + __builtin_ctz(b.maybe | SIGN_BIT);
    struct value bits = value_is_constant(b) ? bits_of_multiple(a, b.ones) : VALUE_UNKNOWN;
    return combine(min, max, bits.ones, zeros < 32 ? bits.maybe & UINT32_MAX << zeros : 0);
}

// The result of changing only the bits `touched` of `a`, whose known bits are given.
static struct value near(struct value a, uint32_t touched, uint32_t ones, uint32_t maybe) {
    if (touched & SIGN_BIT)
        return from_bits(ones, maybe);
    return combine((int32_t)(a.min & ~smear(touched)), (int32_t)(a.max | smear(touched)), ones, maybe);
}

struct value value_and(struct value a, struct value b) {
    uint32_t ones = a.ones & b.ones, maybe = a.maybe & b.maybe;
    struct value result = ~b.ones < ~a.ones ? near(a, ~b.ones, ones, maybe) : near(b, ~a.ones, ones, maybe);
    value_restrict(&result, INT32_MIN, lesser(a.min >= 0 ? a.max : INT32_MAX, b.min >= 0 ? b.max : INT32_MAX));
    return result;
}

struct value value_or(struct value a, struct value b) {
    if (!(a.maybe & b.maybe))
        return value_add(a, b);
    uint32_t ones = a.ones | b.ones, maybe = a.maybe | b.maybe;
    return b.maybe < a.maybe ? near(a, b.maybe, ones, maybe) : near(b, a.maybe, ones, maybe);
}

struct value value_xor(struct value a, struct value b) {
    if (!(a.maybe & b.maybe))
        return value_add(a, b);
    uint32_t varying = (a.ones ^ a.maybe) | (b.ones ^ b.maybe), ones = (a.ones ^ b.ones) & ~varying;
    return b.maybe < a.maybe ? near(a, b.maybe, ones, ones | varying) : near(b, a.maybe, ones, ones | varying);
}

struct value value_least(struct value a, struct value b, bool is_signed) {
    struct value either = value_join(a, b);
    if (is_signed || either.min >= 0)
        value_restrict(&either, INT32_MIN, lesser(a.max, b.max));
    else if (a.min >= 0 || b.min >= 0)
        value_restrict(&either, 0, a.min >= 0 ? a.max : b.max);
    return either;
}

struct value value_greatest(struct value a, struct value b, bool is_signed) {
    struct value either = value_join(a, b);
    if (is_signed || either.min >= 0)
        value_restrict(&either, greater(a.min, b.min), INT32_MAX);
    return either;
}

struct value value_shift_left(struct value a, struct value count) {
    if (!value_is_constant(count))
        return VALUE_UNKNOWN;
    unsigned by = count.ones % 32;
    return combine(a.min * (INT64_C(1) << by), a.max * (INT64_C(1) << by), a.ones << by, a.maybe << by);
}

struct value value_shift_right(struct value a, struct value count, bool is_signed) {
    if (!value_is_constant(count))
        return a.min >= 0 ? value_between(0, a.max) : VALUE_UNKNOWN;
    unsigned by = count.ones % 32;
    if (is_signed || a.min >= 0)
        return combine(a.min >> by, a.max >> by, (int32_t)a.ones >> by, (int32_t)a.maybe >> by);
    return from_bits(a.ones >> by, a.maybe >> by);
}

struct value value_field(struct value a, unsigned first, unsigned bits, bool is_signed) {
    if (bits == 0)
        return value_constant(0);
    if (first + bits > 32)
        return VALUE_UNKNOWN;
    struct value at_top = value_shift_left(a, value_constant(32 - first - bits));
    return value_shift_right(at_top, value_constant(32 - bits), is_signed);
}
