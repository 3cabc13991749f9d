// Which registers are busy at the `s_nop 9` of each sample.
#include "emu/program/liveness.h"
#include "tests/emu/sample.h"

#define HERE "s_nop 9;"
#define USE(reg) "global_store_b32 v0, " reg ", s[0:1];"
#define IF(saved) "s_and_saveexec_b32 " saved ", vcc_lo;"
#define END_IF(saved) "s_or_b32 exec_lo, exec_lo, " saved ";"

enum { V1 = ISA_REG_VGPR + 1, V2 };

static bool is_among(typeof(busy_before) *set, const char *target, const char *code, unsigned reg) {
    char *whole;
    asprintf(&whole, "%s s_endpgm", code);
    struct program *program = sample_program((struct sample){target, whole});
    uint32_t index = 0;
    while (program->instructions[index].isa.op != OP_s_nop)
        index++;
    return isa_regs_has(set(program, index), reg);
}

static bool busy(const char *code, unsigned reg) { return is_among(busy_before, "gfx1100", code, reg); }

Test(liveness, a_write_ends_a_life) {
    cr_expect(busy(HERE USE("v1"), V1));
    cr_expect_not(busy(HERE "v_mov_b32 v1, 0;" USE("v1"), V1));
    cr_expect(busy(HERE "s_cbranch_scc1 0;", ISA_REG_SCC));
    cr_expect_not(busy(HERE "s_cmp_eq_u32 s0, 0; s_cbranch_scc1 0;", ISA_REG_SCC));
}

Test(liveness, a_hardware_register_may_show_scc) {
    cr_expect(is_among(busy_before, "gfx1201", HERE "s_getreg_b32 s0, hwreg(4, 8, 4);", ISA_REG_SCC));
    cr_expect_not(is_among(busy_before, "gfx942", HERE "s_getreg_b32 s0, hwreg(4, 8, 4);", ISA_REG_SCC));
}

Test(liveness, a_write_to_half_a_register_does_not) {
    cr_expect(busy(HERE "ds_load_u16_d16 v1, v0; s_waitcnt lgkmcnt(0);" USE("v1"), V1));
}

Test(liveness, a_write_under_a_narrower_exec_does_not) {
    cr_expect(busy(HERE IF("s4") "v_mov_b32 v1, 0;" END_IF("s4") USE("v1"), V1));
    cr_expect(
        busy(HERE "s_mov_b32 s4, exec_lo; v_cmpx_eq_u32 0, v0; v_mov_b32 v1, 0; s_mov_b32 exec_lo, s4;" USE("v1"), V1));
}

Test(liveness, a_value_that_stays_within_a_branch_is_dead_outside) {
    cr_expect_not(busy(HERE IF("s4") "v_mov_b32 v1, 0;" USE("v1") END_IF("s4"), V1));
}

Test(liveness, a_life_across_a_branch_starts_at_a_write_to_all_lanes) {
    cr_expect_not(busy(HERE IF("s4") END_IF("s4") "v_mov_b32 v1, 0;" IF("s4") END_IF("s4") USE("v1"), V1));
#define ELSE_THEN_LOOP(condition)                                                                                      \
    HERE IF("s4") "s_xor_b32 s4, exec_lo, s4; s_and_not1_saveexec_b32 s4, s4;" END_IF(                                 \
        "s4") "s_mov_b32 s5, 0; loop:" condition "s_or_b32 s5, vcc_lo, s5; s_and_not1_b32 exec_lo, exec_lo, s5;"       \
              "s_cbranch_execnz loop;" END_IF("s5") "v_mov_b32 v1, 0;" IF("s4") END_IF("s4") USE("v1")
    cr_expect_not(busy(ELSE_THEN_LOOP("v_cmp_eq_u32 vcc_lo, 0, v0;"), V1));
}

Test(liveness, a_clobbered_mask_does_not_restore_all_lanes) {
    cr_expect(busy(HERE IF("s4") "s_mov_b32 s5, s4; s_mov_b32 s4, s9;" END_IF("s4") "v_mov_b32 v1, 0;" END_IF("s5")
                       USE("v1"),
                   V1));
}

Test(liveness, a_read_across_lanes_sees_inactive_ones) {
    cr_expect(busy(HERE IF("s4") "v_mov_b32 v1, 0; v_readlane_b32 s5, v1, 7;", V1));
}

#define SAVE "s_mov_b32 s10, exec_lo;"
#define WIDEN "s_mov_b32 exec_lo, -1;"
#define RESTORE "s_mov_b32 exec_lo, s10;"

Test(liveness, a_write_to_the_launched_lanes_leaves_the_others_alive) {
#define AFTER(widen) SAVE widen "v_mov_b32 v1, 7;" HERE RESTORE "v_mov_b32 v1, 1;"
    cr_expect(busy(AFTER(WIDEN) WIDEN USE("v1"), V1));
    cr_expect(busy(AFTER("s_mov_b32 exec_lo, s3;") WIDEN USE("v1"), V1));
    cr_expect(busy(AFTER("s_or_saveexec_b32 s11, s3;") WIDEN USE("v1"), V1));
    cr_expect(busy(AFTER("s_not_b32 exec_lo, exec_lo;") "v_readlane_b32 s5, v1, 31;", V1));
    cr_expect(busy(AFTER("s_wqm_b32 exec_lo, exec_lo;") "v_mov_b32_dpp v2, v1 row_shl:1 fi:1;", V1));
    cr_expect_not(busy(AFTER(IF("s4")) WIDEN USE("v1"), V1));
}

Test(liveness, a_write_to_the_whole_wave_ends_every_life) {
    cr_expect_not(busy(WIDEN HERE IF("s4") END_IF("s4") "v_mov_b32 v1, 0;" IF("s4") END_IF("s4") USE("v1"), V1));
}

Test(liveness, unlaunched_lanes_hold_what_was_written_under_a_wider_exec) {
#define HELD(code) is_among(held_outside_exec, "gfx1100", SAVE code RESTORE HERE, V1)
    cr_expect(HELD("s_mov_b32 s4, -1; s_mov_b32 exec_lo, s4; v_mov_b32 v1, 7;"));
    cr_expect(HELD("s_branch on; back: v_mov_b32 v1, 7; s_branch out; on:" WIDEN "s_branch back; out:"));
    cr_expect(HELD("s_or_b32 exec_lo, exec_lo, vcc_lo; v_mov_b32 v1, 7;"));
    cr_expect(HELD("v_writelane_b32 v1, s0, 31;"));
    cr_expect(HELD(WIDEN "v_movreld_b32 v0, v0;"));
    cr_expect_not(HELD("v_mov_b32 v1, 7;" WIDEN "v_mov_b32 v2, 7;"));
    cr_expect_not(HELD(IF("s4") "v_mov_b32 v1, 7;"));
}

Test(liveness, every_lane_is_back_after_a_divergent_loop_with_an_if) {
#define HELD_AFTER(body)                                                                                               \
    is_among(held_outside_exec, "gfx1100",                                                                             \
             "v_mov_b32 v1, 0; s_mov_b32 s5, 0; top:" body "v_cmp_eq_u32 vcc_lo, v0, v2; s_or_b32 s5, vcc_lo, s5;"     \
             "s_and_not1_b32 exec_lo, exec_lo, s5; s_cbranch_execnz top;" END_IF("s5") HERE,                           \
             V1)
    cr_expect_not(HELD_AFTER(IF("s4") END_IF("s4")));
    cr_expect(HELD_AFTER(IF("s4")));
    cr_expect(HELD_AFTER(IF("s4") IF("s4") END_IF("s4")));
    cr_expect(HELD_AFTER(IF("s4") "s_mov_b32 s5, 0;" END_IF("s4")));
}

Test(liveness, a_saved_mask_is_lost_to_a_relative_write) {
    cr_expect(busy(HERE IF("s4") "s_movreld_b32 s0, s1;" END_IF("s4") "v_mov_b32 v1, 0;" WIDEN USE("v1"), V1));
}

Test(liveness, a_life_goes_round_a_loop_and_through_a_callee) {
    cr_expect(busy("top:" USE("v1") HERE "s_cbranch_scc1 top;", V1));
    cr_expect(busy("s_call_b64 s[8:9], f;" USE("v1") "s_endpgm; f:" HERE "s_setpc_b64 s[8:9];", V1));
}

Test(liveness, relative_addressing_keeps_every_register) { cr_expect(busy("v_movrels_b32 v0, v1;" HERE, V2)); }

Test(liveness, a_dead_register_is_busy_until_its_load_lands) {
#define TWO_LOADS "ds_load_b32 v1, v0; ds_load_b32 v2, v0;"
    cr_expect(busy(TWO_LOADS HERE, V1));
    cr_expect(busy(TWO_LOADS "s_waitcnt vmcnt(0);" HERE, V1));
    cr_expect_not(busy(TWO_LOADS "s_waitcnt lgkmcnt(1);" HERE, V1));
    cr_expect(busy(TWO_LOADS "s_waitcnt lgkmcnt(1);" HERE, V2));
    cr_expect(busy("ds_load_b32 v1, v0; s_cbranch_scc1 on; ds_load_b32 v2, v0; on: s_waitcnt lgkmcnt(1);" HERE, V1));
}

Test(liveness, an_access_to_other_lanes_or_the_other_half_does_not_end_a_load) {
#define LOADING(code) is_among(loading_before, "gfx1100", code HERE, V1)
#define OTHER_LANES "s_not_b32 exec_lo, exec_lo;"
    cr_expect(LOADING("ds_load_b32 v1, v0;" OTHER_LANES "v_mov_b32 v1, 0;"));
    cr_expect(LOADING("ds_load_b32 v1, v0;" OTHER_LANES USE("v1")));
    cr_expect(LOADING("ds_load_b32 v1, v0; v_readlane_b32 s5, v1, 31;"));
    cr_expect(LOADING("ds_load_u16_d16_hi v1, v0; global_store_b16 v0, v1, s[0:1];"));
    cr_expect(LOADING("global_load_d16_b16 v1, v0, s[0:1]; ds_load_u16_d16_hi v1, v0; s_waitcnt lgkmcnt(0);"));
}

Test(liveness, a_later_load_of_the_register_does_not_put_a_flat_one_in_order) {
#define FLAT_THEN_DS(wait) "flat_load_b32 v1, v[4:5];" wait OTHER_LANES "ds_load_b32 v1, v0; ds_load_b32 v2, v0;"
    cr_expect(LOADING(FLAT_THEN_DS("") "s_waitcnt vmcnt(0) lgkmcnt(1);"));
    cr_expect_not(LOADING(FLAT_THEN_DS("s_waitcnt vmcnt(0) lgkmcnt(0);") "s_waitcnt lgkmcnt(1);"));
}

Test(liveness, permutes_land_in_order_with_ds_loads) {
    cr_expect_not(LOADING("ds_bpermute_b32 v1, v0, v0; ds_swizzle_b32 v2, v0; s_waitcnt lgkmcnt(1);"));
    cr_expect(LOADING("ds_bpermute_b32 v1, v0, v0; ds_nop; s_waitcnt lgkmcnt(1);"));
}

Test(liveness, scalar_and_flat_loads_land_in_any_order) {
    cr_expect(busy("s_load_b32 s9, s[0:1], 0; s_load_b32 s10, s[0:1], 0; s_waitcnt lgkmcnt(1);" HERE, 9));
    cr_expect(
        busy("flat_load_b32 v1, v[4:5]; global_load_b32 v2, v0, s[0:1]; s_waitcnt vmcnt(1) lgkmcnt(0);" HERE, V1));
}

Test(liveness, an_image_instruction_may_be_loading_any_vgpr) {
#define IMAGE "image_load v1, v0, s[8:15] dmask:1 dim:SQ_RSRC_IMG_1D;"
    cr_expect(is_among(loading_before, "gfx1100", IMAGE HERE, V1));
    cr_expect(is_among(loading_before, "gfx1100", IMAGE IMAGE "s_waitcnt vmcnt(1);" HERE, V1));
    cr_expect_not(is_among(loading_before, "gfx1100", IMAGE "s_waitcnt vmcnt(0);" HERE, V1));
}

Test(liveness, an_image_instruction_may_use_any_agpr) {
    struct program *program = sample_program((struct sample){
        "gfx90a",
        "image_load a7, v0, s[8:15] dmask:1; s_waitcnt vmcnt(0); image_store a7, v1, s[8:15] dmask:1; s_endpgm",
        .vgprs = 264});
    cr_expect(isa_regs_has(program_touched(program), ISA_REG_AGPR + 7));
}

Test(liveness, naming_a_register_as_the_base_of_an_index_does_not_end_its_load) {
    cr_expect(is_among(loading_before, "gfx1100", "ds_load_b32 v1, v0; v_movrels_b32 v0, v1;" HERE, V1));
    cr_expect(is_among(
        loading_before, "gfx942",
        "ds_read_b32 v1, v0; s_set_gpr_idx_on s0, gpr_idx(SRC0); v_mov_b32 v0, v1; s_set_gpr_idx_off;" HERE, V1));
}

Test(liveness, gds_may_read_its_data_until_it_is_waited_for) {
    cr_expect(is_among(loading_before, "gfx1100", "ds_store_b32 v0, v1 gds; v_mov_b32 v2, v1;" HERE, V1));
    cr_expect_not(is_among(loading_before, "gfx1100", "ds_store_b32 v0, v1 gds; s_waitcnt lgkmcnt(0);" HERE, V1));
}
