// Reading control flow: what becomes of the program counter, calls, computed jumps and entries.
#include "emu/object/object.h"
#include "tests/emu/sample.h"

#define ADDRESS_OF(name)                                                                                               \
    "s_getpc_b64 s[4:5]; s_add_u32 s4, s4, " name "@rel32@lo+4; s_addc_u32 s5, s5, " name "@rel32@hi+12;"
#define TWO_FUNCTIONS "f: v_mov_b32 v0, 1; s_setpc_b64 s[30:31]; g: v_mov_b32 v0, 2; s_setpc_b64 s[30:31];"

// The listing without the scalar arithmetic on addresses, whose numbers depend on the linker.
static char *skeleton(struct sample sample) {
    char *listing = program_listing(sample_program(sample)), *kept = calloc(strlen(listing) + 1, 1), *end = kept;
    for (char *line; (line = strsep(&listing, "\n"));) {
        if (strstr(line, "s_cmp_eq_u32"))
            *strrchr(line, ',') = 0;
        if (!strstr(line, "s_mov_b32") && !strstr(line, "s_add") && !strstr(line, "s_sub") && !strstr(line, "s_abs"))
            end = stpcpy(stpcpy(end, end == kept ? "" : "\n"), line);
    }
    return kept;
}

Test(flow, unreachable_code_and_data_are_left_behind) {
    struct sample sample = {.code = "top: s_cbranch_scc1 out; s_branch top; .long 0xffffffff; out: s_endpgm; s_nop 7"};
    expect_listing(rewritten_listing(sample, (struct emu_recipe){0}),
                   "L0: s_cbranch_scc1 L1; s_branch L0; L1: s_endpgm");
}

Test(flow, getpc_yields_the_address_in_the_loaded_original) {
    struct program *program = sample_program((struct sample){.code = "s_nop 0; s_getpc_b64 s[4:5]; s_endpgm"});
    char *expected;
    asprintf(&expected, "s_nop 0; s_mov_b32 s4, %#x; s_mov_b32 s5, 0x7f12; s_endpgm",
             (unsigned)program->kernel->entry + 8);
    expect_listing(program_listing(program), expected);
}

Test(flow, a_direct_call_takes_only_its_callee) {
    expect_listing(skeleton((struct sample){.code = ADDRESS_OF("g") "s_swappc_b64 s[30:31], s[4:5]; s_endpgm",
                                            .after = TWO_FUNCTIONS}),
                   "s_call_b64 s[30:31], L0; s_endpgm; L0: v_mov_b32_e32 v0, 2; s_setpc_b64 s[30:31]");
}

Test(flow, a_call_through_the_global_offset_table_is_direct) {
    struct sample sample = {
        .code = "s_getpc_b64 s[4:5]; s_add_u32 s4, s4, g@gotpcrel32@lo+4; s_addc_u32 s5, s5, g@gotpcrel32@hi+12;"
                "s_load_b64 s[4:5], s[4:5], 0; s_waitcnt lgkmcnt(0); s_swappc_b64 s[30:31], s[4:5]; s_endpgm",
        .after = ".globl g;" TWO_FUNCTIONS};
    expect_within(skeleton(sample), "s_call_b64 s[30:31], L0\ns_endpgm\nL0: v_mov_b32_e32 v0, 2");
}

Test(flow, a_call_through_a_variable_is_not) {
    static const char *const variables[] = {
        TWO_FUNCTIONS ".data; p: .quad g",
        TWO_FUNCTIONS ".section .data.rel.ro,\"aw\"; .globl p; .protected p; .type p,@object; p: .quad g; .size p, 8",
    };
    for (size_t i = 0; i < sizeof variables / sizeof *variables; i++) {
        struct sample sample = {.code = ADDRESS_OF("p") "s_load_b64 s[4:5], s[4:5], 0; s_waitcnt lgkmcnt(0);"
                                                        "s_swappc_b64 s[30:31], s[4:5]; s_endpgm",
                                .after = variables[i]};
        expect_within(skeleton(sample), "s_cmp_eq_u32 s4");
        cr_expect(sample_program(sample)->calls_out);
    }
}

Test(flow, returns_lead_to_every_caller) {
    struct program *program = sample_program((struct sample){
        .code = "s_call_b64 s[8:9], f; s_call_b64 s[8:9], f; s_endpgm", .after = "f: s_setpc_b64 s[8:9]"});
    cr_assert_eq(program->block_count, 4);
    cr_expect_eq(program->function_count, 2);
    cr_expect(program->blocks[0].successor_count == 1 && program->blocks[0].successors[0] == 3);
    cr_expect(program->blocks[3].function == 1 && program->blocks[3].successor_count == 2);
    cr_expect(program->blocks[2].predecessor_count == 1 && program->blocks[2].predecessors[0] == 3);
}

Test(flow, a_call_that_two_paths_prepare_compares_the_pointer) {
    struct sample sample = {
        .code = ADDRESS_OF("f") "s_cbranch_vccz go;" ADDRESS_OF("g") "go: s_swappc_b64 s[30:31], s[4:5]; s_endpgm",
        .after = TWO_FUNCTIONS "unused: v_mov_b32 v0, 3; s_setpc_b64 s[30:31]"};
    expect_listing(skeleton(sample), "s_cbranch_vccz L0;"
                                     "L0: s_cmp_eq_u32 s4; s_cbranch_scc0 L1; s_cmp_eq_u32 s5; s_cbranch_scc0 L1;"
                                     "s_call_b64 s[30:31], L5; s_branch L3;"
                                     "L1: s_cmp_eq_u32 s4; s_cbranch_scc0 L2; s_cmp_eq_u32 s5; s_cbranch_scc0 L2;"
                                     "s_call_b64 s[30:31], L4; s_branch L3;"
                                     "L2: s_trap 2; s_endpgm; L3: s_endpgm;"
                                     "L4: v_mov_b32_e32 v0, 1; s_setpc_b64 s[30:31];"
                                     "L5: v_mov_b32_e32 v0, 2; s_setpc_b64 s[30:31]");
}

Test(flow, a_pointer_from_memory_may_be_any_that_the_object_stores_or_computes) {
    struct sample sample = {.code = "s_swappc_b64 s[30:31], s[0:1]; s_endpgm",
                            .directives = ".amdhsa_uses_dynamic_stack 1",
                            .after = TWO_FUNCTIONS "other:" ADDRESS_OF("g") "s_endpgm; .data; .quad f"};
    expect_within(skeleton(sample), "v_mov_b32_e32 v0, 1");
    expect_within(skeleton(sample), "v_mov_b32_e32 v0, 2");
}

Test(flow, a_hand_written_long_jump_follows_the_sign_of_its_distance) {
    struct sample sample = {.target = "gfx942",
                            .code =
                                "top: s_cbranch_vccz out; s_getpc_b64 s[4:5]; here: s_add_i32 s6, top - here - 4, 4;"
                                "s_cmp_ge_i32 s6, 0; s_cbranch_scc1 ahead;"
                                "s_abs_i32 s6, s6; s_sub_u32 s4, s4, s6; s_subb_u32 s5, s5, 0; s_setpc_b64 s[4:5];"
                                "ahead: s_add_u32 s4, s4, s6; s_addc_u32 s5, s5, 0; s_setpc_b64 s[4:5]; out: s_endpgm"};
    char *listing = program_listing(sample_program(sample));
    expect_within(listing, "L0: s_cbranch_vccz L2");
    expect_within(listing, "s_subb_u32 s5, s5, 0\ns_branch L0\nL2: s_endpgm");
}

Test(flow, a_return_address_made_by_hand_leads_into_the_new_code) {
    struct sample sample = {.code = "s_getpc_b64 s[30:31]; s_add_u32 s30, s30, 8; s_branch f; s_nop 1; s_endpgm",
                            .after = "f: s_setpc_b64 s[30:31]"};
    expect_listing(skeleton(sample), "s_branch L1; L0: s_nop 1; s_endpgm; L1: s_cmp_eq_u32 s30; s_cbranch_scc0 L2;"
                                     "s_cmp_eq_u32 s31; s_cbranch_scc0 L2; s_branch L0; L2: s_trap 2; s_endpgm");
}

Test(flow, both_preload_entries_lead_through_one_prologue) {
    struct sample sample = {.target = "gfx942",
                            .code = "s_load_dword s2, s[0:1], 0; s_waitcnt lgkmcnt(0); s_branch common; .p2align 8;"
                                    "s_mov_b32 s9, 1; common: s_endpgm",
                            .directives =
                                ".amdhsa_user_sgpr_kernarg_segment_ptr 1; .amdhsa_user_sgpr_kernarg_preload_length 1"};
    char *listing = rewritten_listing(sample, (struct emu_recipe){0}), *line = listing;
    expect_within(listing, "s_mov_b32 s5, 0\ns_branch L0\ns_nop 0");
    for (int word = 0; word < ISA_PRELOAD_ENTRY_BYTES / 4; word++)
        line = strchr(line, '\n') + 1;
    expect_listing(
        line, "s_mov_b32 s5, 1; L0: s_cmp_eq_u32 s5, 1; s_cbranch_scc1 L1;"
              "s_load_dword s2, s[0:1], 0x0; s_waitcnt lgkmcnt(0); s_branch L2; L1: s_mov_b32 s9, 1; L2: s_endpgm");
}

Test(flow, code_that_runs_off_its_end_traps) {
    expect_listing(skeleton((struct sample){.code = "s_nop 1"}), "s_nop 1; s_trap 2; s_endpgm");
}

Test(flow, refusals_name_kernel_offset_instruction_and_cause) {
    static const struct {
        const char *code, *refusal;
    } cases[] = {
        {"s_nop 0; .long 0xffffffff; s_endpgm",
         "kernel k, offset 0x4, `.long 0xffffffff`: this is no instruction of gfx1100"},
        {"s_getpc_b64 s[4:5]; s_add_u32 s4, s4, s0; s_addc_u32 s5, s5, 0; s_setpc_b64 s[4:5]",
         "kernel k, offset 0xc, `s_setpc_b64 s[4:5]`: nothing in the object tells where it leads"},
        {"s_branch 20000", "kernel k, offset 0x0, `s_branch 20000`: it leads outside the object's code"},
        {"s_cbranch_scc0 1; s_mov_b32 s0, 0xbfb00000; s_endpgm",
         "kernel k, offset 0x4, `s_mov_b32 s0, 0xbfb00000`: a branch leads into the middle of it"},
        {"s_rfe_b64 s[0:1]", "kernel k, offset 0x0, `s_rfe_b64 s[0:1]`: the rewriter cannot follow this kind of jump"},
        {ADDRESS_OF("f") "s_cbranch_vccz 0; s_setpc_b64 s[4:5]; f: s_cselect_b32 s0, 1, 2; s_endpgm",
         "kernel k, offset 0x1c, `s_cselect_b32 s0, 1, 2`: it is reached through a pointer while SCC holds a value"},
        {".fill 524289, 4, 0xbf800000; s_endpgm", "kernel k: it has more than 524288 instructions"},
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++)
        expect_listing(refusal_of((struct sample){.code = cases[i].code}, (struct emu_recipe){0}), cases[i].refusal);
}
