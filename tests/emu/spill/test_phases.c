// Which kernels may signal through LDS. Each has a store W and a load R of one spilled word, and runs on gfx1100 with
// 256 work-items unless it says otherwise. s2 is the workgroup's id, and v0 the work-item's.
#include "emu/passes.h"
#include "emu/spill/pool.h"
#include "emu/spill/waits.h"
#include "tests/emu/sample.h"

#define W "ds_write_b32 v7, v0;"
#define R "ds_read_b32 v6, v7;"
#define BARRIER "s_barrier;"
#define LOOP_WHILE(branch) "again:" W BARRIER R BARRIER branch " again;" BARRIER

static bool has_wait(struct sample sample, const char *tag) {
    cr_assert(asprintf((char **)&sample.code, "v_mov_b32 v7, 0x10000; %s s_endpgm", sample.code) > 0);
    sample.directives = ".amdhsa_user_sgpr_kernarg_segment_ptr 1";
    struct program *program = sample_program(sample);
    struct emu_chip chip = {program->target->name, 64 << 10, 8, 1};
    struct emu_spill spill;
    spill_plan(&chip, program->kernel, 96 << 10, UINT32_MAX, &spill);
    cr_assert(spill_pass(program, &spill, &(struct emu_result){0}) && program_commit(program), "%s", sample.code);
    for (uint32_t index = 0; index < program->count; index++)
        if (program->instructions[index].tag && !strcmp(program->instructions[index].tag, tag))
            return true;
    return false;
}

static bool keeps_order(struct sample sample) { return has_wait(sample, TAG_ORDER); }

#define EXPECT_ORDER(expected, ...) EXPECT_WAIT(TAG_ORDER, expected, __VA_ARGS__)
#define EXPECT_WAIT(tag, expected, target, ...)                                                                        \
    for (const char *const *code = (const char *const[]){__VA_ARGS__, NULL}; *code; code++)                            \
    cr_expect_eq(has_wait((struct sample){target, *code}, tag), expected, "%s", *code)

Test(phases, a_read_and_a_write_need_a_barrier_or_different_addresses) {
    EXPECT_ORDER(false, NULL, W W, R R, W BARRIER R, R BARRIER W, W "ds_read_b32 v6, v7 offset:4;");
    EXPECT_ORDER(true, NULL, W R, R W, W "ds_read_u8 v6, v7 offset:3;", W "ds_read_b32 v6, v1;",
                 W "flat_load_b32 v6, v[2:3];", "ds_add_rtn_u32 v6, v7, v0;",
                 "again:" W BARRIER R "s_cbranch_scc1 again;", W "s_cbranch_scc1 past;" BARRIER "past:" R);
}

#define WIDE_W "ds_write_b128 v7, v[0:3];"
#define WIDE_R "ds_read_b128 v[2:5], v7;"

Test(phases, what_cannot_be_atomic_is_no_signal_unless_it_is_polled) {
    EXPECT_ORDER(false, NULL, WIDE_W WIDE_R, WIDE_W R, W WIDE_R, W "ds_read2_b32 v[2:3], v7 offset0:9;",
                 "ds_write2_b32 v7, v0, v0 offset1:1;" R,
                 WIDE_W WIDE_R "s_waitcnt 0; v_mov_b32 v5, 0; v_cmp_eq_u32 vcc_lo, 0, v5;");
    EXPECT_ORDER(true, NULL, WIDE_W WIDE_R "s_waitcnt 0; v_readfirstlane_b32 s4, v5;",
                 W WIDE_R "s_waitcnt 0; v_and_b32 v6, 1, v2; v_cmp_eq_u32 vcc_lo, 0, v6;");
}

Test(phases, sums_are_no_signals_among_themselves) {
#define SUM "ds_add_u32 v7, v0;"
    EXPECT_ORDER(false, NULL, SUM, SUM "ds_sub_u32 v7, v0;", SUM BARRIER R);
    EXPECT_ORDER(true, NULL, SUM R, SUM W, SUM "ds_max_u32 v7, v0;", SUM "ds_add_u64 v7, v[0:1];");
}

Test(phases, a_flag_in_real_lds_orders_the_spilled_data_of_its_phase_alone) {
#define FLAG "ds_write_b32 v0, v0; ds_read_b32 v5, v0;"
    EXPECT_ORDER(true, NULL, W FLAG, FLAG W, WIDE_W "s_branch next; next:" FLAG, FLAG "s_branch next; next:" WIDE_W,
                 FLAG WIDE_R WIDE_W);
    EXPECT_ORDER(false, NULL, W BARRIER FLAG BARRIER R, FLAG R, R "s_branch next; next:" FLAG);
}

Test(phases, cdna_waits_for_real_lds_alone) {
    EXPECT_ORDER(false, "gfx942", "s_waitcnt 0;" W R FLAG);
    EXPECT_ORDER(true, "gfx942", FLAG "ds_write_b128 v7, v[0:3];", "ds_write_b32 v0, v0;" W R);
    EXPECT_WAIT(TAG_BARRIER, false, "gfx942", W BARRIER R BARRIER);
    EXPECT_WAIT(TAG_BARRIER, true, NULL, W BARRIER R BARRIER);
}

Test(phases, one_wave_has_nobody_to_signal_to) {
    cr_expect_not(keeps_order((struct sample){.code = W R, .workgroup = 32}));
    cr_expect(keeps_order((struct sample){.code = W R, .workgroup = 33}));
}

Test(phases, two_arms_share_a_phase_if_the_waves_may_part) {
#define ARMS "s_cmp_eq_u32 s4, 0; s_cbranch_scc1 other;" W "s_branch done; other: s_branch deeper; deeper:" R "done:"
    EXPECT_ORDER(false, NULL, "s_mov_b32 s4, s2;" ARMS);
    EXPECT_ORDER(true, NULL, "v_readfirstlane_b32 s4, v0;" ARMS);
}

// A wave that has passed one barrier more stores while the others load.
#define SKEWED "s_cmp_eq_u32 s4, 0; s_cbranch_scc1 on;" BARRIER "on:" W BARRIER R

Test(phases, barriers_count_if_all_waves_take_the_same_branches) {
    EXPECT_ORDER(false, NULL, "s_mul_i32 s4, s2, 3;" SKEWED, "s_load_b32 s4, s[0:1]; s_waitcnt 0;" SKEWED,
                 "v_cvt_f32_u32 v1, s2; v_readfirstlane_b32 s4, v1;" SKEWED,
                 "v_writelane_b32 v1, s2, 1; v_writelane_b32 v1, exec_lo, 2; v_readlane_b32 s4, v1, 1;" SKEWED,
                 "v_cmp_eq_u32 s5, s2, 0; s_and_b32 s5, s5, exec_lo; s_cselect_b32 s4, 1, 0;" SKEWED,
                 "s_cbranch_execz done; v_cmp_eq_u32 vcc_lo, 0, v0; s_cbranch_vccz done; s_mov_b32 s5, 1; done:"
                 "s_mov_b32 s4, s2;" SKEWED,
                 "v_cmp_eq_u32 vcc_lo, s2, v7;" LOOP_WHILE("s_cbranch_vccnz"));
}

Test(phases, barriers_do_not_count_if_the_waves_may_differ) {
    EXPECT_ORDER(true, NULL, "v_readfirstlane_b32 s4, v0;" SKEWED, "s_bcnt1_i32_b32 s4, exec_lo;" SKEWED,
                 "s_getreg_b32 s4, hwreg(HW_REG_HW_ID1);" SKEWED, "s_load_b32 s4, s[0:1] glc; s_waitcnt 0;" SKEWED,
                 "s_dcache_inv; s_load_b32 s4, s[0:1]; s_waitcnt 0;" SKEWED,
                 "global_load_b32 v1, v7, s[0:1]; s_waitcnt 0; v_readfirstlane_b32 s4, v1;" SKEWED,
                 "v_cmp_eq_u32 s4, s2, s2; s_lshr_b32 s4, s4, 31;" SKEWED,
                 "v_writelane_b32 v1, s2, 1; v_writelane_b32 v1, exec_lo, 2; v_readlane_b32 s4, v1, 2;" SKEWED,
                 "v_mov_b32 v1, 0; v_cmpx_gt_u32 32, v0; v_mov_b32 v1, 1; s_mov_b32 exec_lo, -1;"
                 "v_readfirstlane_b32 s4, v1;" SKEWED,
                 "s_mov_b32 s4, 0; v_cmp_eq_u32 vcc_lo, 0, v0; s_cbranch_vccz done; s_mov_b32 s4, 1; done:" SKEWED,
                 "s_mov_b32 s4, -1; v_readfirstlane_b32 s5, v0; count: s_add_u32 s4, s4, 1; s_sub_u32 s5, s5, 1;"
                 "s_cbranch_scc0 count;" SKEWED,
                 "v_mbcnt_lo_u32_b32 v1, -1, 0; v_cmp_eq_u32 vcc_lo, 31, v1;" LOOP_WHILE("s_cbranch_vccnz"),
                 "s_and_b32 vcc_lo, exec_lo, 0x10000;" LOOP_WHILE("s_cbranch_vccnz"),
                 "v_cmp_eq_u32 vcc_lo, 0, v0; s_cbranch_vccz done; spin:" W BARRIER "s_branch spin; done:" R);
}

Test(phases, waves_that_leave_share_one_phase_with_those_that_stay) {
#define LEAVE "v_cmp_eq_u32 vcc_lo, 0, v0; s_cbranch_vccz gone;"
#define GONE(code) "s_endpgm; gone:" code
    EXPECT_ORDER(false, NULL, LEAVE W BARRIER R GONE(""), LEAVE BARRIER W GONE(R),
                 "again:" W BARRIER R BARRIER LEAVE "s_branch again; gone:");
    EXPECT_ORDER(true, NULL, LEAVE W BARRIER GONE(R), LEAVE "s_branch on; on:" W BARRIER GONE("s_branch far; far:" R),
                 LEAVE WIDE_W BARRIER GONE(FLAG), LEAVE W BARRIER R GONE(BARRIER));
}

// v1 is word 0 of LDS, which s4 gets.
#define FROM_LDS(address) "v_mov_b32 v1, 0; ds_read_b32 v2," #address "; s_waitcnt 0; v_readfirstlane_b32 s4, v2;"
#define SET "v_mov_b32 v1, 0; ds_write_b128 v1, v[0:3];"

Test(phases, a_value_from_lds_is_the_same_in_all_waves_if_its_address_is_and_its_phase_leaves_it_alone) {
    EXPECT_ORDER(
        false, NULL, SET BARRIER FROM_LDS(v1) SKEWED, SET "ds_read_b32 v3, v1 offset:4;" BARRIER FROM_LDS(v1) SKEWED,
        "again:" SET BARRIER FROM_LDS(v1) W BARRIER R BARRIER "s_cmp_eq_u32 s4, 0; s_cbranch_scc1 again;" BARRIER);
    EXPECT_ORDER(true, NULL, SET FROM_LDS(v1) SKEWED, SET BARRIER FROM_LDS(v0) SKEWED, FROM_LDS(v1) SET SKEWED,
                 "v_cmpx_gt_u32 32, v0;" FROM_LDS(v1) SKEWED);
}

Test(phases, a_split_barrier_counts_unless_an_access_lies_within_it) {
#define SIGNAL "s_barrier_signal -1;"
#define WAIT "s_barrier_wait -1;"
    EXPECT_ORDER(false, "gfx1201", W SIGNAL WAIT R);
    EXPECT_ORDER(true, "gfx1201", W SIGNAL R WAIT, SIGNAL W WAIT R, W SIGNAL "s_branch on; on:" R WAIT);
}

Test(phases, a_counted_wait_that_covers_a_store_releases_it_to_global_memory) {
#define LATER "ds_read_b32 v5, v0; s_waitcnt lgkmcnt(1);"
#define GLOBAL "global_store_b32 v0, v0, s[0:1];"
    EXPECT_WAIT(TAG_RELEASE, true, NULL, W LATER GLOBAL, W LATER "s_branch next; next:" GLOBAL);
    EXPECT_WAIT(TAG_RELEASE, false, NULL, W GLOBAL, W LATER W, "ds_read_b32 v5, v0;" W "s_waitcnt lgkmcnt(1);" GLOBAL);
}

Test(phases, stores_that_may_be_atomic_keep_their_order_though_nothing_reads_them) {
#define LOW "ds_write_b32 v0, v0;"
#define APART(code) "v_cmp_eq_u32 vcc_lo, 0, v0; s_cbranch_vccz done;" code "done:"
    EXPECT_WAIT(TAG_RACE, true, "gfx942", LOW W LOW, W LOW W, LOW "s_branch next; next:" W LOW,
                "again:" LOW W "s_cbranch_scc1 again;");
    EXPECT_WAIT(TAG_RACE, false, "gfx942", W LOW, LOW W W, LOW BARRIER W LOW, "ds_write_b128 v0, v[0:3];" W LOW);
    EXPECT_WAIT(TAG_RACE, true, NULL, LOW W LOW, APART(W W), APART(W LOW));
    EXPECT_WAIT(TAG_RACE, false, NULL, APART(W "ds_write_b128 v7, v[0:3];"));
}

Test(phases, flags_in_global_memory_can_close_a_circle_across_the_cut) {
#define POLL "global_load_dword v5, v0, s[0:1];"
#define POST "s_waitcnt lgkmcnt(0); global_store_dword v0, v0, s[0:1];"
    EXPECT_WAIT(TAG_RACE, true, "gfx942", POLL LOW W POST, POLL "s_branch row; row:" LOW W "s_branch last; last:" POST);
    EXPECT_WAIT(TAG_RACE, false, "gfx942", POLL LOW W, LOW W POST, POLL BARRIER LOW W POST, POLL LOW W BARRIER POST);
}

// v1 is a spilled word of the work-item's own, and v2 another by a swizzle. Both lie in the first 1,024 bytes.
#define OWN "v_lshl_add_u32 v1, v0, 2, v7; v_xor_b32 v2, 0x90, v1;"
#define AT(address, offset) "ds_write_b32 " #address ", v0 offset:" #offset ";"
#define ROW OWN AT(v1, 0) AT(v2, 1024)

Test(phases, a_row_of_disjoint_stores_needs_no_order) {
    EXPECT_WAIT(TAG_RACE, false, NULL, ROW, ROW AT(v1, 2048), W AT(v7, 4), ROW BARRIER ROW,
                OWN "ds_write_b16 v1, v0; ds_write_b16 v2, v0 offset:2;", "again:" ROW BARRIER "s_cbranch_scc1 again;",
                ROW "ds_write_b128 v1, v[0:3];", ROW "s_branch next; next:" AT(v1, 2048));
}

Test(phases, a_row_is_ordered_if_two_of_its_stores_may_overlap) {
    EXPECT_WAIT(TAG_RACE, true, NULL, W W, OWN AT(v1, 0) AT(v2, 0), OWN AT(v1, 0) AT(v1, 1020), ROW AT(v2, 0),
                W "ds_write_b8 v7, v0 offset:3;", "ds_write_b64 v7, v[0:1];" AT(v7, 4),
                OWN "ds_write_b16 v1, v0; ds_write_b16 v2, v0 offset:1;");
    cr_expect(has_wait((struct sample){.code = ROW, .workgroup = 257}, TAG_RACE));
}

Test(phases, a_row_is_ordered_if_an_address_is_unknown) {
    EXPECT_WAIT(TAG_RACE, true, NULL, W AT(v5, 4), W "flat_store_b32 v[2:3], v0;",
                "s_load_b32 s4, s[0:1]; s_waitcnt 0; v_mov_b32 v1, s4;" W AT(v1, 4),
                "v_mov_b32 v1, v7; v_cmpx_gt_u32 32, v0; v_add_nc_u32 v1, 4, v7; s_mov_b32 exec_lo, -1;" W AT(v1, 0));
}

Test(phases, a_disjoint_row_is_ordered_if_a_circle_can_close_outside_it) {
#define ACQUIRE "global_load_b32 v5, v0, s[0:1] glc;"
#define RELEASE "s_waitcnt lgkmcnt(0);" GLOBAL
    EXPECT_WAIT(TAG_RACE, true, NULL, ROW "s_branch next; next:" AT(v1, 0), W "s_branch next; next:" ROW,
                ROW "s_branch next; next:" AT(v1, 2048) "s_branch last; last:" AT(v2, 2048),
                "again:" ROW "s_cbranch_scc1 again;", APART(ROW), ACQUIRE ROW RELEASE, FLAG ROW FLAG);
    EXPECT_WAIT(TAG_RACE, false, NULL, ACQUIRE ROW, ROW RELEASE, ROW "ds_add_rtn_u32 v5, v0, v0;",
                ACQUIRE BARRIER ROW RELEASE, "global_load_b32 v5, v0, s[0:1];" ROW RELEASE);
}

Test(phases, a_row_of_more_than_256_stores_is_ordered) {
#define LONG_ROW(count) ".set at, 0; .rept " #count ";" AT(v7, at) ".set at, at + 4; .endr;"
    EXPECT_WAIT(TAG_RACE, false, NULL, LONG_ROW(256));
    EXPECT_WAIT(TAG_RACE, true, NULL, LONG_ROW(257));
}

// In v1, bits 4 to 6 repeat bits 10 to 12, but for what `s4` changes. It may differ between the waves.
#define TILE(wave_bits)                                                                                                \
    "v_readfirstlane_b32 s4, v0; s_lshr_b32 s4, s4, 2; s_and_b32 s4, s4," #wave_bits ";"                               \
    "v_and_b32 v1, 7, v0; v_lshlrev_b32 v2, 4, v1; v_xor_b32 v2, s4, v2; v_lshl_or_b32 v1, v1, 10, v2;"                \
    "v_add_nc_u32 v1, v7, v1;"
#define FLIPPED(bits) "v_xor_b32 v2," #bits ", v1;" AT(v1, 0) AT(v2, 0)

Test(phases, swizzled_stores_are_disjoint_if_no_two_ids_make_them_meet) {
    EXPECT_WAIT(TAG_RACE, false, NULL, TILE(0x38) FLIPPED(64), TILE(0x18) FLIPPED(32),
                TILE(0x38) "again:" FLIPPED(0x50) BARRIER "s_cmp_eq_u32 s2, 0; s_cbranch_scc1 again;",
                TILE(0x38) "s_and_b32 s5, s2, 0x2000; v_add_nc_u32 v1, s5, v1;" FLIPPED(64));
    EXPECT_WAIT(
        TAG_RACE, true, NULL, TILE(0x38) FLIPPED(32), TILE(0x38) FLIPPED(0x1040),
        TILE(0x38) "s_and_b32 s5, s4, 32; v_add_nc_u32 v1, s5, v1;" FLIPPED(64),
        TILE(0x38) "v_cmpx_gt_u32 32, v0; v_xor_b32 v1, 64, v1; s_mov_b32 exec_lo, -1;" FLIPPED(64),
        TILE(0x38) "s_mov_b32 s5, exec_lo; v_cmpx_gt_u32 32, v0; v_xor_b32 v1, 64, v1; s_mov_b32 exec_lo, s5;" FLIPPED(
            64),
        TILE(0x38) "v_cmp_eq_u32 vcc_lo, 0, v0; s_cbranch_vccz on; v_xor_b32 v1, 64, v1; on:" FLIPPED(64));
}

Test(phases, stores_to_a_ring_buffer_are_disjoint_if_they_are_so_modulo_its_stride) {
#define RING                                                                                                           \
    "v_readfirstlane_b32 s4, v0; s_lshl_b32 s4, s4, 7; s_and_b32 s4, s4, 0x3000;" OWN "v_add_nc_u32 v1, s4, v1;"
    EXPECT_WAIT(TAG_RACE, false, NULL, RING AT(v1, 4) AT(v1, 1028), RING AT(v1, 4) AT(v1, 3076));
    EXPECT_WAIT(TAG_RACE, true, NULL, RING AT(v1, 4) AT(v1, 1024), RING AT(v1, 4) AT(v1, 3080),
                RING AT(v1, 4) AT(v1, 4100));
}
