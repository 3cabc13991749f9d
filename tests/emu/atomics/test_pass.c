// Droppable atomics: which they are, and the loops that replace them.
#include "emu/passes.h"
#include "tests/emu/sample.h"

static char *looped(struct sample sample) {
    struct program *program = sample_program(sample);
    cr_assert(atomics_pass(program, &(uint32_t){0}));
    return program_listing(program);
}

static unsigned kinds(const char *target, const char *code, const char *after) {
    struct opened_sample opened = sample_open((struct sample){.target = target, .code = code, .after = after});
    return emu_droppable_atomics(opened.object, opened.kernel);
}

Test(atomics, an_integer_one_becomes_a_loop) {
    expect_listing(looped((struct sample){.code = "global_atomic_min_i32 v0, v[2:3], v4, off glc; s_endpgm"}),
                   "s_mov_b32 s1, exec_lo; global_load_b32 v6, v[2:3], off glc; s_waitcnt vmcnt(0);"
                   "L0: v_cmp_lt_i32_e64 s0, v4, v6; v_cndmask_b32_e64 v5, v6, v4, s0;"
                   "global_atomic_cmpswap_b32 v5, v[2:3], v[5:6], off glc; s_waitcnt vmcnt(0);"
                   "v_cmp_ne_u32_e64 s0, v5, v6; v_mov_b32_e32 v6, v5; s_mov_b32 exec_lo, s0; s_cbranch_execnz L0;"
                   "s_mov_b32 exec_lo, s1; v_mov_b32_e32 v0, v6; s_endpgm");
}

Test(atomics, every_counter_that_the_original_raised_is_drained) {
    char *listing = looped((struct sample){.code = "flat_atomic_or_b32 v[0:1], v2; s_endpgm"});
    expect_within(listing, "s_waitcnt vmcnt(0) lgkmcnt(0)");
    expect_within(listing, "s_waitcnt_vscnt null, 0x0");
}

Test(atomics, the_mode_is_set_only_where_it_would_change_a_sum) {
#define ADD "global_atomic_add_f32 v[0:1], v2, off; s_endpgm"
    struct sample sample = {.code = ADD, .directives = ".amdhsa_float_denorm_mode_32 3"};
    cr_expect_null(strstr(looped(sample), "s_setreg"));
    sample.code = "s_round_mode 1;" ADD;
    expect_within(looped(sample), "s_setreg_b32 hwreg(1, 0, 10)");
}

Test(atomics, a_packed_add_that_would_clamp_is_refused) {
    struct sample sample = {.target = "gfx90a",
                            .code = "global_atomic_pk_add_f16 v[0:1], v2, off; s_endpgm",
                            .directives = ".amdhsa_fp16_overflow 1"};
    expect_within(refusal_of(sample, (struct emu_recipe){.atomics = true}), "clamps fp16 overflow");
    sample.directives = NULL;
    sample.code = "s_setreg_imm32_b32 hwreg(HW_REG_MODE, 23, 1), 1; global_atomic_pk_add_f16 v[0:1], v2, off; s_endpgm";
    expect_within(refusal_of(sample, (struct emu_recipe){.atomics = true}), "clamps fp16 overflow");
}

Test(atomics, a_sum_is_refused_where_its_exceptions_would_show) {
    struct sample samples[] = {{.code = ADD, .directives = ".amdhsa_exception_fp_ieee_inexact 1"},
                               {.code = "s_setreg_imm32_b32 hwreg(HW_REG_MODE, 12, 1), 1;" ADD},
                               {.code = "s_getreg_b32 s0, hwreg(HW_REG_TRAPSTS, 0, 5);" ADD}};
    for (unsigned i = 0; i < 3; i++)
        expect_within(refusal_of(samples[i], (struct emu_recipe){.atomics = true}), "watches float exceptions");
    samples[0].code = "global_atomic_max_f32 v[0:1], v2, off; s_endpgm";
    expect_within(looped(samples[0]), "global_atomic_cmpswap_b32");
}

Test(atomics, what_is_droppable_depends_on_the_target) {
#define BOTH "global_atomic_max_f32 v[0:1], v2, off; global_atomic_xor_b32 v[0:1], v2, off; s_endpgm"
    cr_expect_eq(kinds("gfx1100", BOTH, NULL), EMU_FLOAT_ATOMICS | EMU_INTEGER_ATOMICS);
    cr_expect_eq(kinds("gfx1151", BOTH, NULL), EMU_FLOAT_ATOMICS);
    cr_expect_eq(kinds("gfx1201", BOTH, NULL), 0);
    cr_expect_eq(kinds("gfx1100", "global_atomic_add_u32 v[0:1], v2, off; ds_max_f32 v0, v1; s_endpgm", NULL), 0);
}

Test(atomics, code_that_cannot_be_followed_may_run_any_in_its_object) {
    const char *elsewhere = "global_atomic_xor_b32 v[0:1], v2, off; s_endpgm";
    cr_expect_eq(kinds("gfx1100", "s_endpgm", elsewhere), 0);
    cr_expect_eq(kinds("gfx1100", ".long 0xbfff0000; s_endpgm", elsewhere), EMU_INTEGER_ATOMICS);
    cr_expect_eq(kinds("gfx1100", ".long 0xbfff0000; s_endpgm", NULL), 0);
}
