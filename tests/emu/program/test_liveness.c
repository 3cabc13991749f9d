// Which registers are busy at the `s_nop 9` of each sample.
#include "emu/program/liveness.h"
#include "tests/emu/sample.h"

#define HERE "s_nop 9;"
#define USE(reg) "global_store_b32 v0, " reg ", s[0:1];"
#define IF(saved) "s_and_saveexec_b32 " saved ", vcc_lo;"
#define END_IF(saved) "s_or_b32 exec_lo, exec_lo, " saved ";"

enum { V1 = ISA_REG_VGPR + 1, V2 };

static bool busy(const char *code, unsigned reg) {
    char *whole;
    asprintf(&whole, "%s s_endpgm", code);
    struct program *program = sample_program((struct sample){.code = whole});
    uint32_t index = 0;
    while (program->instructions[index].isa.op != OP_s_nop)
        index++;
    return isa_regs_has(busy_before(program, index), reg);
}

Test(liveness, a_write_ends_a_life) {
    cr_expect(busy(HERE USE("v1"), V1));
    cr_expect_not(busy(HERE "v_mov_b32 v1, 0;" USE("v1"), V1));
    cr_expect(busy(HERE "s_cbranch_scc1 0;", ISA_REG_SCC));
    cr_expect_not(busy(HERE "s_cmp_eq_u32 s0, 0; s_cbranch_scc1 0;", ISA_REG_SCC));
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
    cr_expect_not(busy(HERE IF("s4") "s_xor_b32 s4, exec_lo, s4; s_and_not1_saveexec_b32 s4, s4;" END_IF(
                           "s4") "s_mov_b32 s5, 0; loop: s_or_b32 s5, vcc_lo, s5; s_and_not1_b32 exec_lo, exec_lo, s5;"
                                 "s_cbranch_execnz loop;" END_IF("s5") "v_mov_b32 v1, 0;" IF("s4") END_IF("s4")
                                     USE("v1"),
                       V1));
}

Test(liveness, a_clobbered_mask_does_not_restore_all_lanes) {
    cr_expect(busy(HERE IF("s4") "s_mov_b32 s5, s4; s_mov_b32 s4, s9;" END_IF("s4") "v_mov_b32 v1, 0;" END_IF("s5")
                       USE("v1"),
                   V1));
}

Test(liveness, a_read_across_lanes_sees_inactive_ones) {
    cr_expect(busy(HERE IF("s4") "v_mov_b32 v1, 0; v_readlane_b32 s5, v1, 7;", V1));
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

Test(liveness, scalar_and_flat_loads_land_in_any_order) {
    cr_expect(busy("s_load_b32 s9, s[0:1], 0; s_load_b32 s10, s[0:1], 0; s_waitcnt lgkmcnt(1);" HERE, 9));
    cr_expect(
        busy("flat_load_b32 v1, v[4:5]; global_load_b32 v2, v0, s[0:1]; s_waitcnt vmcnt(1) lgkmcnt(0);" HERE, V1));
}
