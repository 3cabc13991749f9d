/* What compilers seldom emit: modifiers, MODE, halves of registers and lane patterns, with answers worked out from
 * AMD's manuals. */
#include "tests/sim/lone_wave.h"

#include <criterion/criterion.h>
#include <string.h>

enum {
    OLD = 0x5555aaaa,
    ONE = 0x3f800000,
    TWO = 0x40000000,
    HALF = 0x3f000000,
    QUIET = 0x7fc00000,
    SIGNALLING = 0x7f800001
};
#define MINUS 0x80000000U

/* v0 starts as OLD, and v1 to v3 as `in`. */
struct answer {
    const char *assembly;
    uint32_t in[3], v0;
};

static unsigned lanes_of(const char *target) { return strncmp(target, "gfx9", 4) == 0 ? 64 : 32; }

static void check_answers(const char *target, const struct answer *answers, size_t count) {
    struct wave *wave = lone_wave(target, lanes_of(target));
    uint32_t mode = wave->mode;
    for (const struct answer *answer = answers; answer < answers + count; answer++) {
        for (unsigned i = 0; i < 4 * wave->lanes; i++)
            wave->vgpr[i] = i < wave->lanes ? OLD : answer->in[i / wave->lanes - 1];
        wave->mode = mode;
        lone_run(wave, "%s", answer->assembly);
        cr_expect_eq(wave->vgpr[9], answer->v0, "%s: %s gave %#x", target, answer->assembly, wave->vgpr[9]);
    }
}

#define ANSWERS(name, target, ...)                                                                                     \
    Test(vector_answers, name) {                                                                                       \
        const struct answer answers[] = {__VA_ARGS__};                                                                 \
        check_answers(target, answers, sizeof answers / sizeof *answers);                                              \
    }

#define IEEE_OFF "s_setreg_imm32_b32 hwreg(HW_REG_MODE, 9, 1), 0\n"
#define DX10_CLAMP_OFF "s_setreg_imm32_b32 hwreg(HW_REG_MODE, 8, 1), 0\n"
#define OVERFLOW_CLAMPS "s_setreg_imm32_b32 hwreg(HW_REG_MODE, 23, 1), 1\n"

/* clang-format off */
ANSWERS(mode, "gfx1100",
    {"s_round_mode 1\nv_add_f32 v0, v1, v2", {ONE, 1}, ONE + 1},
    {"s_round_mode 2\nv_sub_f32 v0, v1, v1", {ONE}, MINUS},
    {"s_round_mode 3\nv_fma_f32 v0, v1, v2, v3", {ONE, ONE, MINUS | 1}, ONE - 1},
    {"s_round_mode 3\nv_mul_f32 v0, v1, v1", {0x7f000000}, 0x7f7fffff},
    {"s_round_mode 3\nv_cvt_f32_u32 v0, v1", {UINT32_MAX}, 0x4f7fffff},
    {"s_round_mode 4\nv_cvt_f16_f32 v0.l, v1", {ONE + 1}, 0x55553c01},
    {"s_round_mode 1\nv_cvt_f16_f32 v0.l, v1", {ONE + 1}, 0x55553c00},
    {"s_round_mode 4\nv_cvt_f32_f64 v0, v[1:2]", {1, 0x3ff00000}, ONE + 1},
    {"s_round_mode 4\nv_add_f64 v[0:1], v[1:2], 1.0", {1}, 1},
    {"s_denorm_mode 12\nv_mul_f32 v0, v1, v2", {MINUS | 0x00400000, 0x41000000}, MINUS},
    {"s_denorm_mode 13\nv_mul_f32 v0, v1, v2", {0x00400000, TWO}, 0x00800000},
    {"s_denorm_mode 13\nv_mul_f32 v0, v1, v2", {0x00800000, HALF}, 0},
    {"s_denorm_mode 3\nv_cvt_f32_f16 v0, v1.l", {1}, 0},
    {"s_denorm_mode 0\nv_cmp_class_f32 vcc_lo, v1, v2\nv_cndmask_b32 v0, 0, v1", {1, 1 << 7}, 1},
    {"v_rcp_f32 v0, v1", {0x007fffff}, 0x7f800000},
    {"v_exp_f32 v0, v1", {0xc2fe0000}, 0},
    {OVERFLOW_CLAMPS "v_cvt_f16_f32 v0.l, v1", {0x4f000000}, 0x55557bff})

ANSWERS(output_modifiers_and_nans, "gfx1100",
    {"v_add_f32 v0, v1, v1 mul:2", {ONE}, TWO},
    {IEEE_OFF "s_denorm_mode 0\nv_add_f32 v0, v1, v1 div:2", {ONE}, ONE},
    {"v_add_f32 v0, v1, v1 clamp", {QUIET}, 0},
    {DX10_CLAMP_OFF "v_add_f32 v0, v1, v1 clamp", {QUIET}, QUIET},
    {"v_add_f32 v0, v1, v2", {ONE, SIGNALLING}, QUIET | 1},
    {"v_max_f32 v0, v1, v2", {ONE, SIGNALLING}, QUIET | 1},
    {IEEE_OFF "v_max_f32 v0, v1, v2", {ONE, SIGNALLING}, ONE},
    {"v_min_f32 v0, v1, v2", {0, MINUS}, MINUS},
    {"v_max_f32 v0, v1, v2", {0, MINUS}, 0},
    {"v_mul_dx9_zero_f32 v0, v1, v2", {MINUS, QUIET}, 0},
    {"v_cvt_i32_f32 v0, v1", {0x4f000000}, INT32_MAX},
    {"v_cvt_u32_f32 v0, v1", {QUIET}, 0},
    {"v_mad_i32_i24 v0, v1, v1, v2 clamp", {0x800000, 1}, INT32_MAX},
    {"v_sub_co_u32 v0, s0, v1, v2 clamp", {1, 2}, 0})

ANSWERS(halves_and_pairs, "gfx1100",
    {"v_add_f16 v0.h, v1.h, v2.l", {0x3c000000, 0x4000}, 0x4200aaaa},
    {"v_add_f16 v0.l, -|v1.l|, 2.0", {0x3c00}, 0x55553c00},
    {"v_swap_b16 v0.h, v1.l", {0x1234}, 0x1234aaaa},
    {"v_pk_add_f16 v0, v1, v2 op_sel:[1,0] op_sel_hi:[0,0] neg_hi:[0,1]", {0x40004400, 0x3c00}, 0x42004200},
    {"v_pk_add_u16 v0, v0, v0 op_sel:[1,1] op_sel_hi:[0,0] clamp", {0}, 0xffffaaaa},
    {"v_dual_mov_b32 v0, v1 :: v_dual_mov_b32 v1, v0\nv_sub_nc_u32 v0, v1, v0", {10}, OLD - 10},
    {"v_dot4_i32_iu8 v0, v1, v2, v3 neg_lo:[1,0,0]", {0x01ff, 0x02ff, 3}, -250},
    {"v_dot4_i32_iu8 v0, v1, v2, v3 neg_lo:[1,1,0] clamp", {0xff, 2, MINUS | 1}, MINUS},
    {"v_dot4_i32_iu8 v0, v1, v2, v3 neg_lo:[0,1,0] clamp", {0xff, 2, INT32_MAX - 9}, INT32_MAX},
    {"v_dot4_u32_u8 v0, v1, v2, v3 clamp", {0xff, 2, -9}, UINT32_MAX},
    {"v_dot2_f16_f16 v0.l, -v1, |v2|, v3.l", {0x40003c00, 0xc000bc00, 0x3c00}, 0x5555c400},
    {"v_mov_b32 v0, 0\nv_dot2acc_f32_f16 v0, 2.0, v1", {0x3c003c00}, 0x40800000},
    {"v_mov_b32 v0, 0\nv_pk_fmac_f16 v0, 0x40004000, v1 ; becomes the constant 2.0", {0x3c003c00}, 0x40004000},
    {"v_pk_mul_f16 v0, 2.0, v1", {0x3c003c00}, 0x4000},
    {"v_dot8_u32_u4 v0, v1, v2, v3", {0xf0000021, 0x20000043, 1}, 42},
    {"v_dot2_f32_bf16 v0, v1, v2, v3", {0x40003f80, 0x40404000, ONE}, 0x41100000},
    {"v_cvt_pk_norm_i16_f32 v0, v1, v2", {MINUS | TWO, HALF}, 0x40008001},
    {"v_msad_u8 v0, v1, v2, v3", {0x01020304, 0x05000001, 1}, 8})

ANSWERS(rdna2_keeps_the_other_half, "gfx1030",
    {"v_add_f16 v0, v1, v1", {0x3c00}, 0x55554000},
    {"v_mov_b32 v0, 0\nv_pk_fmac_f16 v0, 2.0, v1", {0x3c003c00}, 0x4000},
    {"v_add_nc_u16 v0, v1, v2", {0xffff, 2}, 0x55550001})

ANSWERS(cdna_halves_and_sdwa, "gfx942",
    {"v_add_f16 v0, v1, v1", {0x3c00}, 0x4000},
    {"v_fma_f16 v0, v1, v1, v1", {0x3c00}, 0x55554000},
    {"v_fma_legacy_f16 v0, v1, v1, v1", {0x3c00}, 0x4000},
    {"v_add_u32_sdwa v0, sext(v1), v2 dst_sel:DWORD src0_sel:BYTE_1 src1_sel:WORD_1", {0xfe00, 0x50000}, 3},
    {"v_mov_b32_sdwa v0, v1 dst_sel:BYTE_2 dst_unused:UNUSED_PRESERVE", {0x181}, 0x5581aaaa},
    {"v_mov_b32_sdwa v0, v1 dst_sel:BYTE_1 dst_unused:UNUSED_SEXT", {0x81}, 0xffff8100},
    {"v_mov_b32_sdwa v0, v1 dst_sel:WORD_1 dst_unused:UNUSED_PAD", {0x81}, 0x00810000},
    {"v_pk_mov_b32 v[0:1], v[2:3], v[0:1] op_sel:[1,0]\nv_sub_u32 v0, v1, v0", {1, 2, 3}, OLD - 3},
    {"v_accvgpr_write_b32 a7, v1\nv_accvgpr_mov_b32 a9, a7\nv_accvgpr_read_b32 v0, a9", {77}, 77},
    {"v_cvt_pk_fp8_f32 v0, v1, v2", {0x44000000, MINUS}, 0x55550080},
    {"v_cvt_sr_fp8_f32 v0, v1, v2 op_sel:[0,0,1,0]", {0x3f880000, 0x80000000}, 0x555541aa},
    {"v_cvt_sr_fp8_f32 v0, v1, v2 op_sel:[0,0,1,1]", {0x3f880000, 0x7fffffff}, 0x4055aaaa})

ANSWERS(gfx950_scales_and_tables, "gfx950",
    {"v_bitop3_b32 v0, v1, v2, v3 bitop3:0x6c", {0xf0, 0xcc, 0xaa}, 0x6c},
    {"v_cvt_scalef32_pk_fp8_f32 v0, v1, v2, v3 op_sel:[0,0,0,1]", {TWO, MINUS | ONE, TWO}, 0xb038aaaa},
    {"v_cvt_scalef32_f32_bf8 v0, v1, v2 op_sel:[1,1,0]", {0x3c000000, TWO}, TWO},
    {"v_cvt_scalef32_pk_f16_fp4 v0, v1, v2 op_sel:[1,0,0]", {0x9700, TWO}, 0xbc004a00},
    {"v_cvt_scalef32_pk_fp4_f32 v0, v1, v2, v3 op_sel:[0,0,1,0]", {0x42000000, 0x3fa00000, ONE}, 0x555527aa},
    {"v_cvt_scalef32_pk_bf16_fp8 v0, v1, v2 op_sel:[1,0,0]", {0x40380000, HALF}, 0x3f803f00},
    {"v_mov_b32 v20, v1\nv_mov_b32 v21, v2\nv_cvt_scalef32_pk32_f32_fp6 v[32:63], v[20:25], v3\nv_mov_b32 v0, v37",
     {0xc0000000, 0x7, TWO}, 0x41700000},
    {"v_cvt_sr_bf16_f32 v0, v1, v2 op_sel:[0,0,1]", {0x3f804000, 0xc0000000}, 0x3f81aaaa})

ANSWERS(gfx12, "gfx1201",
    {"v_max_num_f32 v0, v1, v2", {SIGNALLING, ONE}, ONE},
    {"v_maximum_f32 v0, v1, v2", {QUIET, SIGNALLING}, QUIET | 1},
    {"v_add_f32 v0, v1, v1 clamp", {QUIET}, 0},
    {"s_mov_b32 s1, 0x44004400\ns_mov_b32 exec_lo, 0\nv_s_sqrt_f16 s0, s1\ns_mov_b32 exec_lo, -1\nv_mov_b32 v0, s0", {0}, 0x4000},
    {"v_dot4_f32_fp8_bf8 v0, v1, v2, v3", {0x4038, 0x3c40, ONE}, 0x40a00000},
    {"v_dot4_f32_fp8_fp8 v0, v1, v1, v3 neg_lo:[0,0,1] neg_hi:[0,0,1]", {0x38, 0, MINUS | TWO}, MINUS | ONE},
    {"s_mov_b32 m0, 2\nv_movrels_b32 v0, v1", {1, 2, 3}, 3},
    {"s_mov_b32 m0, 1\nv_movreld_b32 v1, v3\nv_mov_b32 v0, v2", {1, 2, 3}, 3},
    {"s_mov_b32 m0, 1000\nv_movrels_b32 v4, v1\nv_movreld_b32 v0, v1\nv_add_nc_u32 v0, v0, v4", {1}, 2U * OLD})
/* clang-format on */

/* v1 holds 100 plus the lane's number, v0 starts as 7, and lane 2 is inactive. */
static void check_lanes(const char *target, unsigned lanes, const char *assembly, const unsigned pairs[][2],
                        size_t count) {
    struct wave *wave = lone_wave(target, lanes);
    for (unsigned lane = 0; lane < lanes; lane++)
        wave_vgpr(wave, 0)[lane] = 7, wave_vgpr(wave, 1)[lane] = 100 + lane;
    wave->sgpr[SLOT_EXEC] &= ~4U;
    lone_run(wave, "%s", assembly);
    for (size_t i = 0; i < count; i++)
        cr_expect_eq(wave->vgpr[pairs[i][0]], pairs[i][1], "%s: lane %u is %u", assembly, pairs[i][0],
                     wave->vgpr[pairs[i][0]]);
}

#define LANES(target, lanes, assembly, ...)                                                                            \
    check_lanes(target, lanes, assembly, (unsigned[][2]){__VA_ARGS__},                                                 \
                sizeof((unsigned[][2]){__VA_ARGS__}) / sizeof(unsigned[2]))

Test(vector_answers, dpp) {
    LANES("gfx1100", 32, "v_mov_b32 v0, v1 row_shr:1", {0, 7}, {1, 100}, {2, 7}, {3, 7}, {16, 7}, {17, 116});
    LANES("gfx1100", 32, "v_mov_b32 v0, v1 row_shr:1 bound_ctrl:1", {0, 0}, {2, 7}, {3, 0});
    LANES("gfx1100", 32, "v_mov_b32 v0, v1 row_shl:1 fi:1", {1, 102}, {15, 7});
    LANES("gfx1100", 64, "v_mov_b32 v0, v1 row_ror:3 row_mask:0x9 bank_mask:0x1", {0, 113}, {4, 7}, {16, 7}, {49, 162});
    LANES("gfx1100", 32, "v_mov_b32 v0, v1 row_half_mirror", {0, 107}, {9, 114});
    LANES("gfx1201", 32, "v_add_nc_u32 v0, v1, v1 row_share:5", {0, 205}, {31, 252});
    LANES("gfx1201", 32, "v_mov_b32 v0, v1 dpp8:[7,2,0,0,0,0,0,1]", {0, 107}, {1, 0}, {9, 110}, {31, 125});
    LANES("gfx942", 64, "v_mov_b32 v0, v1 quad_perm:[3,0,0,1]", {0, 103}, {63, 161});
    LANES("gfx942", 64, "v_mov_b32 v0, v1 wave_shr:1", {0, 7}, {16, 115}, {63, 162});
    LANES("gfx942", 64, "v_mov_b32 v0, v1 wave_rol:1", {15, 116}, {63, 100});
    LANES("gfx942", 64, "v_mov_b32 v0, v1 row_bcast:15 row_mask:0xa", {0, 7}, {16, 115}, {32, 7}, {63, 147});
}

Test(vector_answers, lane_permutes) {
    const char *crossed = "s_mov_b32 s0, 0x25\nv_permlanex16_b32 v0, v1, s0, 3";
    LANES("gfx1100", 32, crossed, {0, 121}, {1, 118}, {8, 119}, {16, 105}, {17, 7});
    LANES("gfx1100", 32, "v_permlane16_b32 v0, v1, 2, 2 op_sel:[1,0]", {0, 102}, {16, 118});
    LANES("gfx1100", 32, "v_permlane16_b32 v0, v1, 2, 2 op_sel:[0,1]", {0, 0}, {16, 118});
    LANES("gfx1100", 64, "v_permlane64_b32 v0, v1", {0, 132}, {2, 7}, {34, 102});
    LANES("gfx1201", 32, "v_permlane16_var_b32 v0, v1, v1", {0, 104}, {31, 119});
    LANES("gfx950", 64, "s_mov_b64 exec, -1\nv_permlane32_swap_b32 v0, v1", {0, 7}, {32, 100}, {63, 131});
    LANES("gfx950", 64, "s_mov_b64 exec, -1\nv_permlane16_swap_b32 v0, v1", {16, 100}, {32, 7}, {63, 147});
    LANES("gfx1100", 32, "v_readlane_b32 s0, v1, 34\nv_writelane_b32 v0, s0, 2", {1, 7}, {2, 102});
}

Test(vector_answers, what_is_not_simulated_faults_by_name) {
    const char *const cases[][3] = {
        {"gfx1201", "v_add_f32 v0, v1, v2 mul:2", "output modifier"},
        {"gfx1100", "v_mad_u64_u32 v[0:1], s0, v2, v3, v[4:5] clamp", "clamp"},
        {"gfx1100", "v_mqsad_u32_u8 v[4:7], v[0:1], v2, v[8:11]", "not simulated"},
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        const struct dispatch_fault *fault = lone_try(lone_wave(cases[i][0], 32), cases[i][1]);
        cr_assert(fault && fault->kind == FAULT_INSTRUCTION && strstr(fault->cause, cases[i][2]), "%s", cases[i][1]);
        cr_expect_eq(strncmp(fault->instruction, cases[i][1], 9), 0);
    }
}
