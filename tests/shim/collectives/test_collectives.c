// Who serves a communicator, and the corners of the collectives' arithmetic.
#include <criterion/criterion.h>
#include <math.h>

#include "shim/collectives/elements.h"
#include "shim/collectives/verdict.h"

// A rank on virtual GPU `index` of a node with two real ones.
static struct rank_facts rank(uint32_t index, enum reach reach) {
    return (struct rank_facts){.card = index % 2, .virtual_gpu = index, .reach = reach};
}

Test(verdict, distinct_cards_are_left_to_rccl) {
    cr_assert_eq(verdict_for((struct rank_facts[]){rank(0, REACH_MEETING), rank(3, REACH_MEETING)}, 2), VERDICT_RCCL);
}

Test(verdict, shim_serves_if_any_two_share_a_card) {
    struct rank_facts ranks[] = {rank(0, REACH_UNKNOWN), rank(1, REACH_UNKNOWN), rank(2, REACH_UNKNOWN)};
    cr_assert_eq(verdict_for(ranks, 3), VERDICT_SHIM);
}

Test(verdict, one_virtual_gpu_twice_is_refused_only_where_rccl_would) {
    struct rank_facts ranks[] = {rank(2, REACH_UNKNOWN), rank(2, REACH_UNKNOWN)};
    cr_assert_eq(verdict_for(ranks, 2), VERDICT_DUPLICATE);
    ranks[1].host = 1;
    cr_assert_eq(verdict_for(ranks, 2), VERDICT_SHIM);
    cr_assert_not(rccl_would_refuse(ranks, 2));
}

Test(verdict, two_launches_are_refused_only_where_the_shim_would_serve) {
    struct rank_facts ranks[] = {rank(0, REACH_UNKNOWN), rank(1, REACH_UNKNOWN), rank(2, REACH_UNKNOWN)};
    ranks[0].job = 1;
    cr_assert_eq(verdict_for(ranks, 3), VERDICT_SHIM);
    ranks[1].job = 3;
    cr_assert_eq(verdict_for(ranks, 3), VERDICT_STRANGERS);
    cr_assert_eq(verdict_for(ranks, 2), VERDICT_RCCL);
}

Test(verdict, course_while_ranks_are_missing) {
    static const struct {
        enum reach first, second;
        enum course apart, sharing;
    } cases[] = {
        {REACH_UNKNOWN, REACH_UNKNOWN, COURSE_WAIT_A_WHILE, COURSE_WAIT_A_WHILE},
        {REACH_LOOPBACK, REACH_LOOPBACK, COURSE_WAIT_A_WHILE, COURSE_WAIT},
        {REACH_MEETING, REACH_REMOTE_ROOT, COURSE_WAIT, COURSE_WAIT},
        {REACH_REMOTE_ROOT, REACH_REMOTE_ROOT, COURSE_ASK_RCCL, COURSE_REFUSE},
        {REACH_LAUNCHED, REACH_LAUNCHED, COURSE_ASK_RCCL, COURSE_REFUSE},
        {REACH_LAUNCHED, REACH_UNKNOWN, COURSE_WAIT_A_WHILE, COURSE_WAIT_A_WHILE},
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        struct rank_facts apart[] = {rank(0, cases[i].first), rank(1, cases[i].second)};
        struct rank_facts sharing[] = {rank(0, cases[i].first), rank(2, cases[i].second)};
        cr_expect_eq(course_for(apart, 2), cases[i].apart, "case %zu", i);
        cr_expect_eq(course_for(sharing, 2), cases[i].sharing, "case %zu", i);
    }
}

Test(elements, format_of_8_bit_floats_follows_rccls_release) {
    static const int versions[] = {22105, 22707, 22803, 23004};
    static const char *const expected[][2] = {
        {"gfx90a", "FooF"}, {"gfx942", "FFFF"}, {"gfx1100", "FFFF"}, {"gfx1151", "FoFF"}, {"gfx1201", "Fooo"}};
    for (size_t chip = 0; chip < sizeof expected / sizeof *expected; chip++)
        for (size_t at = 0; at < sizeof versions / sizeof *versions; at++)
            cr_expect_eq(elements_are_fnuz(expected[chip][0], versions[at]), expected[chip][1][at] == 'F', "%s in %d",
                         expected[chip][0], versions[at]);
}

Test(elements, rounding_at_the_ends_of_each_format) {
    static const struct {
        struct element_type type;
        double value;
        uint64_t bits;
    } cases[] = {
        {{ncclFloat16}, 65519, 0x7bff},        {{ncclFloat16}, 65520, 0x7c00},
        {{ncclFloat16}, 0x1p-25, 0},           {{ncclFloat16}, 0x1.8p-24, 2},
        {{ncclFloat16}, -0.0, 0x8000},         {{ncclBfloat16}, 0x1.01p0, 0x3f80},
        {{ncclBfloat16}, 0x1.03p0, 0x3f82},    {{ncclBfloat16}, -1e60, 0xff80},
        {{ncclFloat8e4m3}, 1000, 0x7e},        {{ncclFloat8e4m3}, INFINITY, 0x7f},
        {{ncclFloat8e5m2}, -1e9, 0xfb},        {{ncclFloat8e5m2}, INFINITY, 0x7c},
        {{ncclFloat8e4m3, true}, 1, 0x40},     {{ncclFloat8e4m3, true}, 1000, 0x7f},
        {{ncclFloat8e4m3, true}, -1e-9, 0x00}, {{ncclFloat8e5m2, true}, NAN, 0x80},
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++)
        cr_expect_eq(element_from_double(cases[i].type, cases[i].value), cases[i].bits, "case %zu", i);
}

Test(elements, max_skips_a_nan_and_sum_keeps_it) {
    const uint16_t one = 0x3c00, nan = 0x7e01;
    uint16_t largest[] = {nan, one}, sum[] = {nan, one}, other[] = {one, nan};
    elements_combine((struct element_type){ncclFloat16}, ncclMax, largest, other, 2);
    elements_combine((struct element_type){ncclFloat16}, ncclSum, sum, other, 2);
    cr_assert(largest[0] == one && largest[1] == one);
    cr_assert((sum[0] & 0x7fff) > 0x7c00 && (sum[1] & 0x7fff) > 0x7c00);
}
