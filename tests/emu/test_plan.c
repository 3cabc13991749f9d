// What a plan takes from a launch.
#include "tests/emu/sample.h"

// Borrowed registers are saved behind it. The packet decides how much a kernel has, whatever its descriptor says.
Test(plan, all_the_private_memory_that_a_packet_grants_is_the_kernels) {
    struct opened_sample opened =
        sample_open((struct sample){.code = "s_endpgm", .directives = ".amdhsa_private_segment_fixed_size 16"});
    const struct emu_chip chip = {"gfx1100", 64 << 10, 96, 1};
    for (uint32_t granted = 0; granted <= 32; granted += 16) {
        struct emu_launch launch = {.private_size = granted, .atomics_at_risk = true};
        struct emu_recipe recipe;
        struct emu_refusal refusal;
        cr_assert(emu_plan(opened.object, opened.kernel, &chip, &launch, &(struct emu_settings){0}, &recipe, &refusal));
        cr_expect_eq(recipe.stack_size, granted > 16 ? granted : 0);
    }
}
