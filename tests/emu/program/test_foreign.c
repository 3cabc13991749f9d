// Which functions an object offers, which kernels call out, and what becomes of a pointer that matches no copy.
#include "emu/object/object.h"
#include "emu/passes.h"
#include "emu/program/liveness.h"
#include "tests/emu/sample.h"

#define ADDRESS_OF_F "s_getpc_b64 s[4:5]; s_add_u32 s4, s4, f@rel32@lo+4; s_addc_u32 s5, s5, f@rel32@hi+12;"
#define CALL "s_swappc_b64 s[30:31], s[4:5];"
#define LOAD_POINTER "s_load_b64 s[4:5], s[0:1], 0; s_waitcnt lgkmcnt(0);"
#define F "f: v_mov_b32 v0, 1; s_setpc_b64 s[30:31];"

Test(foreign, an_object_offers_the_functions_whose_address_can_leave_it) {
    static const struct {
        const char *code, *after;
        bool offers;
    } cases[] = {
        {ADDRESS_OF_F CALL "s_endpgm", F, false},
        {ADDRESS_OF_F "again:" CALL "s_cbranch_vccz again; s_mov_b32 s5, 0; v_mov_b32 v1, s5; s_endpgm", F, false},
        {ADDRESS_OF_F CALL "s_cbranch_vccz keep; s_endpgm; keep: v_mov_b32 v1, s5; s_endpgm", F, true},
        {ADDRESS_OF_F "v_mov_b32 v1, s5;" CALL "s_endpgm", F, true},
        {"s_endpgm", F ".data; .quad f", true},
        {"s_endpgm", ".globl f; .type f,@function;" F, true},
        {"s_endpgm", F, false},
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        uint32_t *functions;
        size_t count;
        struct sample sample = {.code = cases[i].code, .after = cases[i].after, .sgprs = 40};
        cr_assert(emu_offered_functions(sample_open(sample).object, &functions, &count));
        cr_expect_eq(count, cases[i].offers, "case %zu", i);
    }
}

Test(foreign, a_kernel_calls_out_if_any_way_gives_it_a_pointer_that_it_did_not_compute) {
    static const struct {
        const char *code;
        bool calls_out;
    } cases[] = {
        {ADDRESS_OF_F "s_cbranch_vccz go;" ADDRESS_OF_F "go:" CALL "s_endpgm", false},
        {ADDRESS_OF_F "s_cbranch_vccz go;" LOAD_POINTER "go:" CALL "s_endpgm", true},
        {"s_cbranch_vccz go;" ADDRESS_OF_F "go:" CALL "s_endpgm", true},
        {"s_load_b64 s[30:31], s[0:1], 0; s_waitcnt lgkmcnt(0); s_setpc_b64 s[30:31]", true},
        {ADDRESS_OF_F "s_mov_b64 s[8:9], s[4:5]; go: s_mov_b64 s[4:5], s[8:9];" CALL "s_branch go", false},
        {LOAD_POINTER "s_mov_b64 s[8:9], s[4:5];" ADDRESS_OF_F "s_mov_b64 s[4:5], s[8:9];" CALL "s_endpgm", true},
        {ADDRESS_OF_F "v_writelane_b32 v1, s5, 0; go: v_readlane_b32 s5, v1, 0;" CALL "s_branch go", false},
        {ADDRESS_OF_F "s_call_b64 s[30:31], f;" CALL LOAD_POINTER "s_call_b64 s[30:31], f; s_endpgm", false},
        {LOAD_POINTER "s_call_b64 s[30:31], f;" CALL "s_endpgm", true},
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++)
        cr_expect_eq(sample_program((struct sample){.code = cases[i].code, .after = F, .sgprs = 40})->calls_out,
                     cases[i].calls_out, "case %zu", i);
}

Test(foreign, one_that_calls_out_takes_all_that_its_object_offers_whatever_its_descriptor_says) {
    struct sample sample = {.code = ADDRESS_OF_F "s_cbranch_vccz go;" LOAD_POINTER "go:" CALL "s_endpgm",
                            .after = F "g: v_mov_b32 v0, 2; s_setpc_b64 s[30:31]; .data; .quad g",
                            .sgprs = 40};
    expect_within(program_listing(sample_program(sample)), "v_mov_b32_e32 v0, 2");
}

Test(foreign, with_no_function_to_compare_the_call_or_jump_stays) {
    expect_listing(
        rewritten_listing((struct sample){.target = "gfx90a", .code = CALL "s_setpc_b64 s[6:7]", .sgprs = 40},
                          (struct emu_recipe){0}),
        CALL "s_waitcnt vmcnt(0) expcnt(0) lgkmcnt(0); s_setpc_b64 s[6:7]; s_endpgm");
}

static struct program *leaving(struct sample sample) {
    struct program *program = sample_program(sample);
    cr_assert(foreign_pass(program) && program_commit(program));
    return program;
}

Test(foreign, what_the_callee_may_read_is_no_temporary) {
    struct program *program = leaving((struct sample){
        .code = "v_mov_b32 v40, 1; s_mov_b32 s50, 1; s_nop 0;" CALL "s_endpgm", .vgprs = 48, .sgprs = 60});
    const struct isa_regs *busy = busy_before(program, 2);
    cr_expect(isa_regs_has(busy, 32) && isa_regs_has(busy, ISA_REG_VGPR + 31));
    cr_expect(isa_regs_has(busy, 50) && isa_regs_has(busy, ISA_REG_VGPR + 40));
    cr_expect(!isa_regs_has(busy, 51) && !isa_regs_has(busy, ISA_REG_VGPR + 41));
}

Test(foreign, agprs_that_only_the_callee_uses_are_kept) {
    struct program *program =
        leaving((struct sample){.target = "gfx90a", .code = CALL "s_endpgm", .vgprs = 264, .sgprs = 40});
    cr_assert_gt(program->setup.agprs, 0);
    cr_expect(isa_regs_has(program_touched(program), ISA_REG_AGPR + program->setup.agprs - 1));
}

Test(foreign, on_gfx12_the_callee_may_have_read_any_sgpr_in_a_vector_op) {
    struct sample sample = {
        .target = "gfx1201", .code = CALL "s_mov_b32 s9, 1; v_mov_b32 v0, s9; s_endpgm", .sgprs = 40};
    expect_within(rewritten_listing(sample, (struct emu_recipe){0}), "s_mov_b32 s9, 1\ns_wait_alu");
}
