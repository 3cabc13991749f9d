// gfx942 code made right for gfx950.
#include "emu/passes.h"
#include "tests/emu/sample.h"

static char *retargeted(const char *code, enum emu_tf32 mode) {
    struct sample sample = {"gfx942", code, ".amdhsa_float_denorm_mode_32 3", .vgprs = 32}; // as HIP's kernels have it
    struct span image = sample_open(sample).image;
    struct emu_refusal refusal;
    void *copy = emu_retarget(image.bytes, image.size, "gfx950", &refusal);
    cr_assert(emu_retargeted_from(copy, image.size) && !emu_retargeted_from(image.bytes, image.size));
    struct emu_object *object = emu_object_open(copy, image.size, &refusal);
    cr_assert_str_eq(emu_object_target(object), "gfx950");
    struct program program;
    cr_assert(program_read(&program, object, emu_kernel_at(object, 0), &refusal));
    if (tf32_pass(&program, mode, &(uint32_t){0}))
        return program_listing(&program);
    char text[EMU_REFUSAL_TEXT_BYTES];
    emu_refusal_text(&refusal, text, sizeof text);
    return strdup(text);
}

#define SMALL "v_mfma_f32_16x16x8_xf32 v[4:7], v[0:1], v[2:3], 0; s_endpgm"

Test(tf32, inputs_are_cut_in_copies) {
    expect_listing(
        retargeted(SMALL, EMU_TF32_ROUNDED),
        "v_and_b32_e32 v8, 0xffffe000, v0; v_and_b32_e32 v9, 0xffffe000, v1;"
        "v_and_b32_e32 v10, 0xffffe000, v2; v_and_b32_e32 v11, 0xffffe000, v3;"
        "v_mfma_f32_16x16x4_f32 v[4:7], v8, v10, 0; v_mfma_f32_16x16x4_f32 v[4:7], v9, v11, v[4:7]; s_endpgm");
}

Test(tf32, full_precision_copies_only_what_the_result_overwrites) {
    expect_listing(retargeted(SMALL, EMU_TF32_FP32),
                   "v_mfma_f32_16x16x4_f32 v[4:7], v0, v2, 0; v_mfma_f32_16x16x4_f32 v[4:7], v1, v3, v[4:7]; s_endpgm");
    expect_listing(retargeted("v_mfma_f32_16x16x8_xf32 v[0:3], v[0:1], v[4:5], 0; s_endpgm", EMU_TF32_FP32),
                   "v_mov_b32_e32 v6, v0; v_mov_b32_e32 v7, v1;"
                   "v_mfma_f32_16x16x4_f32 v[0:3], v6, v4, 0; v_mfma_f32_16x16x4_f32 v[0:3], v7, v5, v[0:3]; s_endpgm");
}

Test(tf32, inactive_lanes_are_cut_too) {
    char *listing = retargeted("s_mov_b64 exec, 1; v_mfma_f32_32x32x4_xf32 v[16:31], v[0:1], v[2:3], 0; s_endpgm",
                               EMU_TF32_ROUNDED);
    expect_within(listing, "s_mov_b64 s[0:1], exec\ns_mov_b64 exec, -1\nv_and_b32");
    expect_within(listing, "s_mov_b64 exec, s[0:1]\nv_mfma_f32_32x32x2_f32 v[16:31], v4, v6, 0");
}

Test(tf32, so_are_lanes_that_were_never_launched_once_they_hold_an_input) {
#define FILL(reg) "s_mov_b64 s[4:5], exec; s_mov_b64 exec, -1; v_mov_b32 " reg ", 1.0; s_mov_b64 exec, s[4:5];"
    expect_within(retargeted(FILL("v2") SMALL, EMU_TF32_ROUNDED), "s_mov_b64 exec, -1\nv_and_b32");
    cr_expect_null(strstr(retargeted(FILL("v20") SMALL, EMU_TF32_ROUNDED), "s_mov_b64 exec, -1\nv_and_b32"));
}

Test(tf32, denormals_are_kept_where_the_kernel_may_have_turned_them_off) {
    expect_within(retargeted("s_setreg_b32 hwreg(HW_REG_MODE, 5, 1), s0;" SMALL, EMU_TF32_FP32),
                  "s_setreg_imm32_b32 hwreg(1, 4, 2), 0x3\nv_mfma");
    cr_expect_null(strstr(retargeted("s_setreg_b32 hwreg(HW_REG_MODE, 0, 4), s0;" SMALL, EMU_TF32_FP32), "s_getreg"));
}

Test(tf32, what_else_differs_is_refused_by_name) {
    expect_within(retargeted("v_cvt_f32_fp8 v0, v1; s_endpgm", EMU_TF32_ROUNDED),
                  "`v_cvt_f32_fp8_e32 v0, v1`: 8-bit floats");
    expect_within(retargeted("v_mfma_f32_16x16x32_bf8_bf8 v[4:7], v[0:1], v[2:3], 0; s_endpgm", EMU_TF32_ROUNDED),
                  "8-bit floats");
    expect_within(retargeted("s_getreg_b32 s0, hwreg(HW_REG_LDS_ALLOC); s_endpgm", EMU_TF32_ROUNDED),
                  "different units");
    expect_within(retargeted(SMALL, EMU_TF32_OFF), "ROCSHIM_TF32 is off");
}
