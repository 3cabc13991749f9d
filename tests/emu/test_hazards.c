// The hazard pass along branches and loops. tests/emu/isa compares the rules themselves with LLVM's.
#include "emu/passes.h"
#include "tests/emu/sample.h"

static void expect_padding(struct sample sample, const char *expected) {
    struct program *program = sample_program(sample);
    cr_assert(hazard_pass(program));
    expect_listing(program_listing(program), expected);
    cr_assert(hazard_pass(program));
    expect_listing(program_listing(program), expected);
}

Test(hazards, the_shortest_path_counts) {
    expect_padding(
        (struct sample){
            "gfx942",
            "v_readfirstlane_b32 s4, v0; s_cbranch_scc1 1f; s_nop 7; 1: global_load_dword v1, v0, s[4:5]; s_endpgm"},
        "v_readfirstlane_b32 s4, v0; s_cbranch_scc1 L0; s_nop 7; L0: s_nop 3; global_load_dword v1, v0, s[4:5]; "
        "s_endpgm");
}

Test(hazards, around_a_loop) {
    expect_padding(
        (struct sample){"gfx942",
                        "1: v_mov_b32 v2, 0; global_store_dwordx4 v[0:1], v[2:5], off; s_cbranch_scc1 1b; s_endpgm"},
        "L0: s_nop 0; v_mov_b32_e32 v2, 0; global_store_dwordx4 v[0:1], v[2:5], off; s_cbranch_scc1 L0; s_endpgm");
}

Test(hazards, a_clause_is_broken_only_where_it_may_be_replayed) {
    const char *code = "global_load_dword v2, v[0:1], off; global_load_dword v0, v[4:5], off; s_endpgm";
    expect_padding((struct sample){"gfx90a", code},
                   "global_load_dword v2, v[0:1], off; s_nop 0; global_load_dword v0, v[4:5], off; s_endpgm");
    expect_padding((struct sample){"gfx90a:xnack-", code}, code);
}

Test(hazards, gfx12_remembers_a_vector_read_for_ever) {
    expect_padding(
        (struct sample){"gfx1201",
                        "1: s_add_co_u32 s2, s2, 1; s_cmp_eq_u32 s2, 9; v_mov_b32 v0, s3; s_cbranch_scc0 1b; s_endpgm"},
        "L0: s_add_co_u32 s2, s2, 1; s_wait_alu depctr_sa_sdst(0); s_cmp_eq_u32 s2, 9; v_mov_b32_e32 v0, s3; "
        "s_cbranch_scc0 L0; s_endpgm");
}

Test(hazards, a_wave64_lane_mask_on_gfx11) {
    expect_padding(
        (struct sample){
            "gfx1100",
            "v_cndmask_b32 v0, 0, 1, s[2:3]; s_mov_b64 s[2:3], 0; s_mov_b32 s4, 0; v_mov_b32 v1, s3; s_endpgm",
            .wave64 = true},
        "v_cndmask_b32_e64 v0, 0, 1, s[2:3]; s_mov_b64 s[2:3], 0; s_mov_b32 s4, 0; s_waitcnt_depctr depctr_sa_sdst(0); "
        "v_mov_b32_e32 v1, s3; s_endpgm");
}

// Only on the longer path does the write of EXEC come after v7's, and v7 is younger on the other.
Test(hazards, forwarding_across_exec_on_one_of_two_paths) {
    struct program *program = sample_program((struct sample){
        "gfx1100",
        "s_cbranch_scc1 1f; v_mov_b32 v7, 1; s_branch 2f; 1: v_mov_b32 v7, 2; v_mov_b32 v5, 2; s_mov_b64 exec, s[2:3];"
        "v_mov_b32 v6, 0; 2: v_mov_b32 v1, 0; v_add_nc_u32 v2, v1, v7; s_endpgm",
        .wave64 = true});
    cr_assert(hazard_pass(program));
    expect_within(program_listing(program), "s_waitcnt_depctr depctr_va_vdst(0)\nv_add_nc_u32");
}

Test(hazards, the_release_of_registers_keeps_its_no_op) {
    expect_padding(
        (struct sample){"gfx1100", "s_nop 0; s_mov_b32 s0, 0; s_sendmsg sendmsg(MSG_DEALLOC_VGPRS); s_endpgm"},
        "s_nop 0; s_mov_b32 s0, 0; s_nop 0; s_sendmsg sendmsg(MSG_DEALLOC_VGPRS); s_endpgm");
}

Test(hazards, more_paths_than_the_state_holds) {
    char code[8192], *end = code;
    for (unsigned path = 0; path < 60; path++)
        end += sprintf(end, "v_readfirstlane_b32 s%u, v0; s_cbranch_scc1 1f; s_nop 7;", path);
    sprintf(end, "1: buffer_load_dword v1, off, s[60:63], s59; s_endpgm");
    struct program *program = sample_program((struct sample){"gfx942", code, .sgprs = 64});
    cr_assert(hazard_pass(program));
    expect_within(program_listing(program), "L0: s_nop 7\ns_nop 7\ns_nop 3\nbuffer_load_dword");
}
