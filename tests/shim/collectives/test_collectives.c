// Who serves a communicator, and the corners of the collectives' arithmetic.
#include <criterion/criterion.h>
#include <math.h>

#include "shim/collectives/elements.h"
#include "shim/collectives/verdict.h"

// A rank of `process` on virtual GPU `index` of a node with two real ones.
static struct rank_facts rank(uint64_t process, uint32_t index) {
    bool extra = index >= 2;
    return (struct rank_facts){
        .process = process, .host = extra ? process : 0, .real_gpu = index % 2, .virtual_gpu = index, .extra = extra};
}

Test(verdict, distinct_real_gpus_are_left_to_rccl) {
    struct rank_facts ranks[] = {rank(1, 0), rank(1, 3)};
    ranks[0].prefers_shim = true;
    cr_assert_eq(verdict_for(ranks, 2), VERDICT_RCCL);
    cr_assert_not(must_pose_as_host(ranks, 2, 1));
}

Test(verdict, rccl_serves_a_shared_gpu_across_processes) {
    struct rank_facts ranks[] = {rank(1, 0), rank(1, 1), rank(2, 2), rank(2, 3)};
    cr_assert_eq(verdict_for(ranks, 4), VERDICT_RCCL);
    cr_assert_not(must_pose_as_host(ranks, 4, 1));
    cr_assert(must_pose_as_host(ranks, 4, 2));
}

Test(verdict, shim_serves_a_shared_gpu_within_a_process) {
    cr_assert_eq(verdict_for((struct rank_facts[]){rank(1, 0), rank(2, 1), rank(1, 2)}, 3), VERDICT_SHIM);
}

Test(verdict, shim_serves_processes_that_rccl_already_takes_for_one_machine) {
    struct rank_facts ranks[] = {rank(1, 0), rank(2, 2)};
    ranks[1].host = 0;
    cr_assert_eq(verdict_for(ranks, 2), VERDICT_SHIM);
}

Test(verdict, one_virtual_gpu_twice_is_refused) {
    cr_assert_eq(verdict_for((struct rank_facts[]){rank(1, 2), rank(2, 2)}, 2), VERDICT_DUPLICATE);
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
