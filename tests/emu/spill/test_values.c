// The address analysis may be vague but never wrong: an operation's result holds whatever the hardware could compute.
#include "emu/spill/swizzle.h"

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

Test(spill_values, an_interval_is_ruled_out_only_if_no_number_in_it_fits) {
    for (unsigned round = 0; round < ROUNDS; round++) {
        struct set set = random_set();
        int64_t min = (int64_t)(int32_t)set.members[0] - 200 + random_bits() % 400, max = min + random_bits() % 200;
        bool fits = false;
        for (int64_t number = greater(min, INT32_MIN); number <= lesser(max, INT32_MAX); number++)
            fits |= holds(set.value, number);
        if (value_may_lie_in(set.value, min, max) != fits)
            cr_assert_fail("%ld to %ld", min, max);
    }
}

Test(spill_values, a_swizzle_keeps_an_address_within_its_tile) {
    struct value tile = value_add(value_constant(0xc000), value_shift_left(value_between(0, 2047), value_constant(4)));
    struct value swizzled = value_xor(tile, value_constant(0x70));
    cr_expect(swizzled.min == 0xc000 && swizzled.max == 0x13ff0 && value_stride(swizzled) == 16);
}

// One work-item's value, and a swizzle and an interval that hold it.
struct instance {
    uint32_t number;
    struct fact fact;
};

static struct instance random_scalar(void) {
    uint32_t number = random_bits() % 2 ? random_bits() % 12 : random_bits() >> random_bits() % 32;
    uint32_t other = random_bits() % 4 ? number : number ^ UINT32_C(1) << random_bits() % 16;
    return (struct instance){number, fact_of(value_join(value_constant(number), value_constant(other)))};
}

static struct instance random_result(struct swizzle *table, const struct instance sources[3]) {
    uint32_t a = sources[0].number, b = sources[1].number, c = sources[2].number;
    const uint32_t results[][2] = {
        {OP_v_mov_b32, a},
        {OP_v_and_b32, a & b},
        {OP_v_or_b32, a | b},
        {OP_v_xor_b32, a ^ b},
        {OP_v_add_nc_u32, a + b},
        {OP_v_lshlrev_b32, b << a % 32},
        {OP_v_lshrrev_b32, b >> a % 32},
        {OP_v_bfe_u32, a >> b % 32 & ~(UINT32_MAX << c % 32)},
        {OP_v_bfe_i32, c % 32 ? (int32_t)((uint32_t)((int32_t)a >> b % 32) << (32 - c % 32)) >> (32 - c % 32) : 0},
        {OP_v_and_or_b32, (a & b) | c},
        {OP_v_or3_b32, a | b | c},
        {OP_v_xor3_b32, a ^ b ^ c},
        {OP_v_xad_u32, (a ^ b) + c},
        {OP_v_add3_u32, a + b + c},
        {OP_v_lshl_or_b32, a << b % 32 | c},
        {OP_v_lshl_add_u32, (a << b % 32) + c},
        {OP_v_add_lshl_u32, (a + b) << c % 32},
    };
    const uint32_t *result = results[random_bits() % (sizeof results / sizeof *results)];
    struct fact facts[3] = {sources[0].fact, sources[1].fact, sources[2].fact};
    return (struct instance){result[1], {VALUE_UNKNOWN, .swizzle = swizzle_of_result(table, result[0], facts)}};
}

Test(spill_values, a_swizzle_gives_its_exact_bits_for_any_id) {
    enum { KEPT = 4, STEPS = 100 };
    static struct swizzle table[MAX_SWIZZLES];
    unsigned followed = 0;
    for (unsigned round = 0; round < ROUNDS / 10; round++) {
        memset(table, 0, sizeof table);
        uint32_t id = random_bits() % 1024;
        struct instance kept[KEPT], sources[3];
        for (unsigned i = 0; i < KEPT; i++)
            kept[i] = (struct instance){id, {value_between(0, 1023), .swizzle = swizzle_of_id(table)}};
        for (unsigned step = 0; step < STEPS; step++) {
            for (unsigned i = 0; i < 3; i++)
                sources[i] = random_bits() % 2 ? kept[random_bits() % KEPT] : random_scalar();
            struct instance result = random_result(table, sources);
            struct swizzle own = swizzle_of(table, &result.fact), same = {UINT32_MAX, .constant = result.number};
            uint32_t bits = own.constant;
            for (unsigned bit = 0; bit < ID_BITS; bit++)
                bits ^= id >> bit & 1 ? own.columns[bit] : 0;
            if (bits != (result.number & own.exact) || !swizzles_may_meet(&own, &same))
                cr_assert_fail("round %u, step %u", round, step);
            followed += result.fact.swizzle != 0;
            if (result.fact.swizzle)
                kept[1 + step % (KEPT - 1)] = result;
        }
    }
    cr_expect_gt(followed, ROUNDS);
}
