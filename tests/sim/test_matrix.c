/* What tests/sim/test_matrix.py cannot see through a compiler: each host's kernels, and the modifiers' edges. */
#include "tests/sim/lone_wave.h"

#include "sim/engine/kernel.h"

#include <criterion/criterion.h>

enum { REGISTERS = 64, ONE_F16 = 0x3c003c00 };

static void fill(struct wave *wave, unsigned first, unsigned count, uint32_t value) {
    for (unsigned i = 0; i < count * wave->lanes; i++)
        wave_vgpr(wave, first)[i] = value;
}

/* Every second seed has moderate exponents; the others have NaNs, infinities and denormals too. */
static struct wave *run_on(enum host_simd simd, const char *target, unsigned lanes, const char *code, uint64_t seed) {
    struct wave *wave = lone_wave_with(target, lanes, (struct lone_options){.pick_simd = true, .simd = simd});
    uint32_t kept = seed % 2 ? UINT32_MAX : 0xbfffbfff;
    for (unsigned i = 0; i < REGISTERS * lanes; i++)
        wave->vgpr[i] = random_next(&seed) & kept;
    lone_run(wave, "%s", code);
    return wave;
}

Test(matrix, every_host_gives_the_same_bits) {
    static const struct {
        const char *target;
        unsigned lanes;
        const char *code;
    } cases[] = {
        {"gfx1100", 32,
         "v_wmma_f32_16x16x16_f16 v[16:23], v[0:7], v[8:15], v[16:23]\n"
         "v_wmma_f32_16x16x16_bf16 v[24:31], v[0:7], v[8:15], v[32:39]"},
        {"gfx1201", 64, "v_wmma_f32_16x16x16_f16 v[16:19], v[0:1], v[8:9], 1.0"},
        {"gfx942", 64,
         "v_mfma_f32_32x32x8_f16 v[16:31], v[0:1], v[2:3], v[16:31]\n"
         "v_mfma_f32_32x32x1_2b_f32 v[32:63], v4, v5, v[32:63]"},
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++)
        for (uint64_t seed = 0; seed < 2; seed++) {
            struct wave *portable = run_on(SIMD_PORTABLE, cases[i].target, cases[i].lanes, cases[i].code, seed);
            for (enum host_simd simd = SIMD_AVX2; simd <= host_simd_level(); simd++)
                cr_expect_arr_eq(run_on(simd, cases[i].target, cases[i].lanes, cases[i].code, seed)->vgpr,
                                 portable->vgpr, sizeof(uint32_t) * REGISTERS * cases[i].lanes, "%s", cases[i].code);
        }
}

Test(matrix, wmma_negates_halves_and_ignores_exec) {
    struct wave *wave = lone_wave("gfx1100", 32);
    fill(wave, 0, 8, 0x40003c00); /* 1, 2 */
    fill(wave, 8, 8, ONE_F16);
    fill(wave, 16, 8, 0xc0400000); /* -3 */
    lone_run(wave, "s_mov_b32 exec_lo, 1\n"
                   "v_wmma_f32_16x16x16_f16 v[24:31], v[0:7], v[8:15], v[16:23] neg_lo:[1,0,0] neg_hi:[0,0,1]");
    cr_assert_eq(((float *)wave_vgpr(wave, 31))[31], 8 * (2 - 1) + 3);
}

Test(matrix, only_gfx90a_flushes_f16_denormals) {
    for (int flushes = 0; flushes < 2; flushes++) {
        struct wave *wave = lone_wave(flushes ? "gfx90a" : "gfx942", 64);
        fill(wave, 0, 2, 0x00010001);
        fill(wave, 2, 2, ONE_F16);
        lone_run(wave, "v_mfma_f32_16x16x16f16 v[4:7], v[0:1], v[2:3], 0");
        cr_assert_eq(((float *)wave_vgpr(wave, 4))[0], flushes ? 0 : 0x1p-20F);
    }
}

Test(matrix, integers_saturate_only_with_clamp) {
    struct wave *wave = lone_wave("gfx1201", 32);
    fill(wave, 0, 4, 0x01010101);
    fill(wave, 8, 8, INT32_MAX);
    lone_run(wave, "v_wmma_i32_16x16x16_iu8 v[16:23], v[0:1], v[2:3], v[8:15] clamp\n"
                   "v_wmma_i32_16x16x16_iu8 v[24:31], v[0:1], v[2:3], v[8:15]");
    cr_assert(wave_vgpr(wave, 16)[0] == INT32_MAX && wave_vgpr(wave, 24)[0] == INT32_MAX + 16U);
}
