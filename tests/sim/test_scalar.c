/* The scalar unit, one instruction at a time. */
#include "tests/sim/lone_wave.h"

#include <criterion/criterion.h>
#include <stdio.h>

#define KEPT 2 /* SCC stays as it was */

/* s[2:3] is a, s[4:5] is b, and s[0:1] and SCC start as `old` and `scc_in`. */
struct row {
    const char *assembly;
    uint64_t a, b, result;
    unsigned scc;
    bool scc_in;
    uint64_t old;
};

/* All rows run as one program, each leaving its result and SCC in one lane of v0 to v2. */
static void check_rows(const char *target, const struct row *rows, size_t count) {
    struct wave *wave = lone_wave(target, 64);
    char *text;
    size_t size;
    FILE *program = open_memstream(&text, &size);
    cr_assert_leq(count, 64);
    for (size_t i = 0; i < count; i++) {
        const uint64_t inputs[] = {rows[i].old, rows[i].a, rows[i].b};
        for (unsigned word = 0; word < 6; word++)
            fprintf(program, "s_mov_b32 s%u, %#x\n", word, (uint32_t)(inputs[word / 2] >> word % 2 * 32));
        fprintf(program, "s_cmp_eq_u32 1, %d\n%s\ns_cselect_b32 s2, 1, 0\n", rows[i].scc_in, rows[i].assembly);
        for (unsigned word = 0; word < 3; word++)
            fprintf(program, "v_writelane_b32 v%u, s%u, %zu\n", word, word, i);
    }
    fclose(program);
    lone_run(wave, "%s", text);
    for (size_t i = 0; i < count; i++) {
        uint64_t result = (uint64_t)wave_vgpr(wave, 1)[i] << 32 | wave_vgpr(wave, 0)[i];
        cr_expect_eq(result, rows[i].result, "row %zu, %s: %#lx", i, rows[i].assembly, result);
        cr_expect_eq(wave_vgpr(wave, 2)[i], rows[i].scc == KEPT ? rows[i].scc_in : rows[i].scc, "row %zu, %s: SCC", i,
                     rows[i].assembly);
    }
}

#define CHECK_ROWS(target, ...)                                                                                        \
    check_rows(target, (const struct row[]){__VA_ARGS__},                                                              \
               sizeof((const struct row[]){__VA_ARGS__}) / sizeof(struct row))

Test(scalar, carries_and_overflows) {
    static const struct row rows[] = {
        {"s_add_u32 s0, s2, s4", 0xffffffff, 2, 1, 1},
        {"s_add_i32 s0, s2, s4", 0xffffffff, 2, 1, 0},
        {"s_add_i32 s0, s2, s4", 0x7fffffff, 1, 0x80000000, 1},
        {"s_sub_u32 s0, s2, s4", 1, 2, 0xffffffff, 1},
        {"s_sub_i32 s0, s2, s4", 0x80000000, 1, 0x7fffffff, 1},
        {"s_addc_u32 s0, s2, s4", 0xffffffff, 0, 0, 1, true},
        {"s_subb_u32 s0, s2, s4", 5, 0xffffffff, 5, 1, true},
        {"s_addk_i32 s0, 0xfffe", 0, 0, 0x7fffffff, 1, false, 0x80000001},
        {"s_mulk_i32 s0, 0xfffe", 0, 0, 0xfffffffa, KEPT, true, 3},
        {"s_lshl2_add_u32 s0, s2, s4", 0x40000001, 1, 5, 1},
        {"s_mul_hi_i32 s0, s2, s4", 0xffffffff, 2, 0xffffffff, KEPT},
        {"s_mul_hi_u32 s0, s2, s4", 0xffffffff, 2, 1, KEPT, true},
        {"s_abs_i32 s0, s2", 0x80000000, 0, 0x80000000, 1},
        {"s_absdiff_i32 s0, s2, s4", 0x80000000, 1, 0x7fffffff, 1},
        {"s_min_i32 s0, s2, s4", 0xffffffff, 1, 0xffffffff, 1},
        {"s_max_u32 s0, s2, s4", 1, 0xffffffff, 0xffffffff, 0, true},
    };
    check_rows("gfx942", rows, sizeof rows / sizeof *rows);
    check_rows("gfx1030", rows, sizeof rows / sizeof *rows);
    check_rows("gfx1201", rows, sizeof rows / sizeof *rows);
}

Test(scalar, bits_and_fields) {
    static const struct row rows[] = {
        {"s_lshl_b64 s[0:1], s[2:3], s4", 3, 64 + 63, 0x8000000000000000, 1},
        {"s_lshr_b32 s0, s2, s4", 8, 32 + 4, 0, 0, true},
        {"s_ashr_i64 s[0:1], s[2:3], 4", 0x8000000000000000, 0, 0xf800000000000000, 1},
        {"s_bfe_u32 s0, s2, s4", 0xabcd1234, 0x80004, 0x23, 1},
        {"s_bfe_u32 s0, s2, s4", 0xabcd1234, 0x200004, 0xabcd123, 1},
        {"s_bfe_i32 s0, s2, s4", 0xabcd1234, 0x80010, 0xffffffcd, 1},
        {"s_bfe_i32 s0, s2, s4", 0xabcd1234, 0x10, 0, 0, true},
        {"s_bfe_i64 s[0:1], s[2:3], s4", 0x80000000, 0x200000, 0xffffffff80000000, 1},
        {"s_bfm_b64 s[0:1], s2, s4", 40, 4, 0xffffffffff0, KEPT},
        {"s_bitset0_b64 s[0:1], s2", 33, 0, 0x500000000, KEPT, false, 0x700000000},
        {"s_bitcmp1_b64 s[2:3], s4", 0x200000000, 33, 0, 1},
        {"s_brev_b32 s0, s2", 0x12, 0, 0x48000000, KEPT},
        {"s_bcnt0_i32_b32 s0, s2", 0xf, 0, 28, 1},
        {"s_bcnt1_i32_b64 s0, s[2:3]", 0xf0000000f, 0, 8, 1},
        {"s_ff1_i32_b64 s0, s[2:3]", 0x100000000, 0, 32, KEPT},
        {"s_ff1_i32_b32 s0, s2", 0x100000000, 0, 0xffffffff, KEPT},
        {"s_flbit_i32_b32 s0, s2", 1, 0, 31, KEPT},
        {"s_flbit_i32 s0, s2", 0xffff3333, 0, 16, KEPT},
        {"s_flbit_i32 s0, s2", 0xffffffff, 0, 0xffffffff, KEPT},
        {"s_wqm_b32 s0, s2", 0x10280, 0, 0xf0ff0, 1},
        {"s_quadmask_b32 s0, s2", 0x10280, 0, 0x16, 1},
        {"s_bitreplicate_b64_b32 s[0:1], s2", 0x80000005, 0, 0xc000000000000033, KEPT},
        {"s_pack_lh_b32_b16 s0, s2, s4", 0x11112222, 0x33334444, 0x33332222, KEPT},
        {"s_sext_i32_i8 s0, s2", 0x180, 0, 0xffffff80, KEPT},
        {"s_nand_b32 s0, s2, s4", 0xffffffff, 0xffffffff, 0, 0, true},
        {"s_cmov_b64 s[0:1], s[2:3]", 1, 0, 7, KEPT, false, 7},
        {"s_mov_b64 s[0:1], -2", 0, 0, 0xfffffffffffffffe, KEPT},
        {"s_mov_b64 s[0:1], 0x80000000", 0, 0, 0x80000000, KEPT},
        {"s_mov_b64 s[0:1], 1.0", 0, 0, 0x3ff0000000000000, KEPT},
        {"s_cmpk_lt_u32 s2, 0xffff", 0x10000, 0, 0, 0, true},
        {"s_cmpk_lt_i32 s2, 0xffff", 0xfffffffe, 0, 0, 1},
        {"s_cmp_eq_u64 s[2:3], s[4:5]", 0x100000001, 1, 0, 0, true},
        {"s_mov_b32 m0, 2\ns_movrels_b32 s0, s2", 1, 9, 9, KEPT},
        {"s_mov_b32 m0, 1\ns_movreld_b32 s0, s2", 9, 0, 0x900000000, KEPT},
    };
    check_rows("gfx90a", rows, sizeof rows / sizeof *rows);
    check_rows("gfx1100", rows, sizeof rows / sizeof *rows);
    CHECK_ROWS("gfx90a", {"s_mov_b64 vcc, 0\ns_mov_b32 s0, src_vccz", 0, 0, 1, KEPT});
}

Test(scalar, floats_round_once_as_mode_says) {
    CHECK_ROWS(
        "gfx1201", {"s_add_f32 s0, s2, s4", 0x3f800000, 0x33800000, 0x3f800000, KEPT},
        {"s_round_mode 1\ns_add_f32 s0, s2, s4\ns_round_mode 0", 0x3f800000, 1, 0x3f800001, KEPT},
        {"s_fmac_f32 s0, s2, s4", 0x3f800800, 0x3f800800, 0x3f801001, KEPT, false, 1},
        {"s_fmamk_f32 s0, s2, 0x40400000, s4", 0x40000000, 0x3f800000, 0x40e00000, KEPT},
        {"s_denorm_mode 0\ns_mul_f32 s0, s2, 0.5\ns_denorm_mode 15", 0x80800000, 0, 0x80000000, KEPT},
        {"s_mul_f16 s0, s2, s4", 0x4000, 0x4200, 0x4600, KEPT, false, 0xffff0000},
        {"s_min_num_f32 s0, s2, s4", 0x7fc00000, 0x3f800000, 0x3f800000, KEPT},
        {"s_minimum_f32 s0, s2, s4", 0x3f800000, 0x7fc00000, 0x7fc00000, KEPT},
        {"s_max_num_f32 s0, s2, s4", 0x80000000, 0, 0, KEPT}, {"s_cvt_i32_f32 s0, s2", 0xdf000000, 0, 0x80000000, KEPT},
        {"s_cvt_u32_f32 s0, s2", 0xbf800000, 0, 0, KEPT}, {"s_cvt_f32_u32 s0, s2", 0xffffffff, 0, 0x4f800000, KEPT},
        {"s_cvt_hi_f32_f16 s0, s2", 0xc0003c00, 0, 0xc0000000, KEPT},
        {"s_cvt_pk_rtz_f16_f32 s0, s2, s4", 0x3f801fff, 0x7f000000, 0x7bff3c00, KEPT},
        {"s_rndne_f32 s0, s2", 0x40200000, 0, 0x40000000, KEPT}, {"s_cmp_nlt_f32 s2, s4", 0x7fc00000, 0, 0, 1},
        {"s_mul_u64 s[0:1], s[2:3], s[4:5]", 0x100000001, 3, 0x300000003, KEPT});
}

Test(scalar, saveexec_touches_only_its_width) {
    struct wave *wave = lone_wave("gfx1100", 32);
    wave->sgpr[1] = 7;
    lone_run(wave, "s_and_saveexec_b32 s0, 0xff0\ns_and_not1_saveexec_b32 s2, 0xffff");
    cr_assert(wave->sgpr[0] == UINT32_MAX && wave->sgpr[1] == 7 && wave->sgpr[2] == 0xff0);
    cr_assert_eq(wave_exec(wave), 0xf00f);
}

Test(scalar, loops_and_calls_are_counted) {
    struct wave *wave = lone_wave("gfx1100", 32);
    lone_run(wave, "s_mov_b32 s0, 0\n"
                   "again: s_call_b64 s[4:5], add\ns_cmp_lt_u32 s0, 3000\ns_cbranch_scc1 again\ns_endpgm\n"
                   "add: s_nop 0\ns_add_u32 s0, s0, 3\ns_setpc_b64 s[4:5]");
    cr_assert_eq(wave->sgpr[0], 3000);
    cr_assert_eq(wave->counts->instructions, 2 + 6 * 1000);
}

Test(scalar, setreg_changes_only_its_field) {
    struct wave *wave = lone_wave("gfx942", 64);
    lone_run(wave, "s_setreg_imm32_b32 hwreg(HW_REG_MODE, 4, 2), 0xfd\ns_getreg_b32 s0, hwreg(HW_REG_MODE, 3, 7)");
    cr_assert_eq(wave->sgpr[0], 0x7a);
}

Test(scalar, index_mode_moves_the_chosen_operands) {
    struct wave *wave = lone_wave("gfx90a", 64);
    wave_vgpr(wave, 13)[5] = 42;
    lone_run(wave, "s_set_gpr_idx_on 3, gpr_idx(SRC0)\nv_mov_b32 v0, v10\n"
                   "s_set_gpr_idx_mode gpr_idx(DST)\nv_mov_b32 v20, v0\ns_set_gpr_idx_off\nv_mov_b32 v1, v0");
    cr_assert(wave_vgpr(wave, 23)[5] == 42 && wave_vgpr(wave, 1)[5] == 42 && wave_vgpr(wave, 20)[5] == 0);
}

Test(scalar, what_cannot_run_is_named) {
    static const struct {
        const char *assembly, *cause;
        enum fault_kind kind;
    } cases[] = {
        {"s_nop 0\n.long 0xbfff0000", "unknown instruction: bfff0000", FAULT_INSTRUCTION},
        {"s_trap 2", "aborted", FAULT_TRAP},
        {"s_getreg_b32 s0, hwreg(60)", "hardware register 60", FAULT_INSTRUCTION},
        {"s_getreg_b32 s0, hwreg(HW_REG_TRAPSTS, 0, 5)", "flags of arithmetic exceptions", FAULT_INSTRUCTION},
        {"s_mov_b64 s[0:1], 16\ns_setpc_b64 s[0:1]", "jump to unmapped address 0x10", FAULT_MEMORY},
        {"s_sendmsg sendmsg(MSG_DEALLOC_VGPRS)\nv_mov_b32 v0, 0", "given up its VGPRs", FAULT_STRICT},
        {"v_mov_b32 v24, 0", "v24 is beyond the 24 VGPRs", FAULT_STRICT},
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        struct wave *wave = lone_wave_with("gfx1100", 32, (struct lone_options){.vgprs = 24});
        const struct dispatch_fault *fault = lone_try(wave, cases[i].assembly);
        cr_assert_not_null(fault, "%s", cases[i].assembly);
        cr_expect(fault->kind == cases[i].kind && strstr(fault->cause, cases[i].cause), "%s", fault->cause);
    }
}
