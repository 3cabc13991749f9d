// The address analysis may be vague but never wrong: an operation's result holds whatever the hardware could compute.
#include "emu/spill/value.h"

#include <criterion/criterion.h>

enum { MEMBERS = 4, ROUNDS = 20000 };

struct set {
    uint32_t members[MEMBERS];
    struct value value;
};

static uint32_t random_bits(void) {
    static uint64_t state = 1;
    state = state * 6364136223846793005 + 1442695040888963407;
    return state >> 32;
}

// Numbers near one another, as addresses are, around zero, a power of two or anywhere.
static struct set random_set(void) {
    uint32_t centres[] = {0, UINT32_C(1) << random_bits() % 32, random_bits(), random_bits() >> 14};
    uint32_t centre = centres[random_bits() % 4], scale = random_bits() % 12, narrow = 1 + random_bits() % 31;
    struct set set;
    for (unsigned i = 0; i < MEMBERS; i++) {
        set.members[i] = centre + ((uint32_t)((int32_t)random_bits() >> narrow) << scale);
        set.value = value_join(i ? set.value : value_constant(set.members[0]), value_constant(set.members[i]));
    }
    return set;
}

static bool holds(struct value value, uint32_t member) {
    return value.min <= (int32_t)member && (int32_t)member <= value.max && !(value.ones & ~member) &&
           !(member & ~value.maybe);
}

#define CHECK(value, member)                                                                                           \
    if (!holds(value, member))                                                                                         \
    cr_assert_fail(#value " lacks the result for %#x and %#x", x, y)

Test(spill_values, every_operation_holds_its_results) {
    for (unsigned round = 0; round < ROUNDS; round++) {
        struct set first = random_set(), second = random_set();
        struct value a = first.value, b = second.value, restricted = a;
        uint32_t x = first.members[round % MEMBERS], y = second.members[round / MEMBERS % MEMBERS];
        unsigned by = random_bits() % 32, bits = 1 + random_bits() % (32 - by);
        struct value count = value_constant(by + 32);
        CHECK(value_add(a, b), x + y);
        CHECK(value_subtract(a, b), x - y);
        CHECK(value_multiply(a, b), x * y);
        CHECK(value_and(a, b), x & y);
        CHECK(value_or(a, b), x | y);
        CHECK(value_xor(a, b), x ^ y);
        CHECK(value_least(a, b, false), lesser(x, y));
        CHECK(value_least(a, b, true), lesser((int32_t)x, (int32_t)y));
        CHECK(value_greatest(a, b, false), greater(x, y));
        CHECK(value_greatest(a, b, true), greater((int32_t)x, (int32_t)y));
        CHECK(value_shift_left(a, count), x << by);
        CHECK(value_shift_right(a, count, false), x >> by);
        CHECK(value_shift_right(a, count, true), (int32_t)x >> by);
        CHECK(value_shift_right(a, b, false), x >> y % 32);
        CHECK(value_field(a, by, bits, false), x << (32 - by - bits) >> (32 - bits));
        CHECK(value_field(a, by, bits, true), (int32_t)(x << (32 - by - bits)) >> (32 - bits));
        CHECK(value_widen(a, value_join(a, b)), y);
        if (!value_restrict(&restricted, lesser((int32_t)x, (int32_t)y), greater((int32_t)x, (int32_t)y)))
            cr_assert_fail("%#x was ruled out", x);
        CHECK(restricted, x);
    }
}

Test(spill_values, a_swizzle_keeps_an_address_within_its_tile) {
    struct value tile = value_add(value_constant(0xc000), value_shift_left(value_between(0, 2047), value_constant(4)));
    struct value swizzled = value_xor(tile, value_constant(0x70));
    cr_expect(swizzled.min == 0xc000 && swizzled.max == 0x13ff0 && value_stride(swizzled) == 16);
}
