// Where spilled loads are issued and awaited, and how long spilled stores stay outstanding. v1 is a spilled address.
#include "emu/passes.h"
#include "emu/spill/pool.h"
#include "tests/emu/sample.h"

static char *whole(struct sample sample) {
    const struct isa_target *isa = isa_target_named(sample.target);
    struct emu_chip chip = {sample.target, isa->lds_bytes, isa->compute_units, isa->dies};
    struct emu_recipe recipe = {0};
    spill_plan(&chip, &(struct emu_kernel){.max_workgroup_size = 256}, 96 << 10, UINT32_MAX, &recipe.spill);
    const char *frame = "v_mov_b32 v1, 0x10000; s_setprio 1; s_sleep 0; %s; s_setprio 2; s_endpgm";
    cr_assert(asprintf((char **)&sample.code, frame, sample.code) > 0);
    return rewritten_listing(sample, recipe);
}

// What `code` becomes, up to the exit.
static char *spilled(const char *target, const char *code) {
    char *listing = strstr(whole((struct sample){target, code}), "s_sleep 0\n") + 10;
    *strstr(listing, "s_setprio 2\n") = 0;
    *strrchr(listing, '\n') = 0;
    return listing;
}

// The loads, stores, waits and barriers of the listing, as L, S, the counts, and |. Those of LDS are in lower case.
static char *outline(const char *target, const char *code) {
    char *listing = spilled(target, code), *text = calloc(strlen(listing), 1), *end = text;
    for (char *line = strtok(listing, "\n"); line; line = strtok(NULL, "\n")) {
        line += *line == 'L' ? strcspn(line, " ") + 1 : 0;
        bool loads = strstr(line, "_load") || strstr(line, "_read");
        char *count = strstr(line, "vmcnt(");
        if (!strncmp(line, "global_", 7) || !strncmp(line, "ds_", 3))
            *end++ = (*line == 'g' ? "SL" : "sl")[loads];
        else if (count || strstr(line, "vscnt"))
            *end++ = *(count ? count + 6 : "!");
        else if (strstr(line, "s_barrier") || strstr(line, "s_cbranch"))
            *end++ = "?|"[line[2] == 'b'];
    }
    return text;
}

#define EXPECT_OUTLINE(target, code, expected)                                                                         \
    cr_expect_str_eq(outline(target, code), expected, "%s", spilled(target, code))
#define WAIT "s_waitcnt lgkmcnt(0);"
#define LOAD(at) "ds_read_b32 v2, v1 offset:" #at ";" WAIT
#define USE "v_add_f32 v0, v2, v0;"
#define STORE "ds_write_b128 v1, v[4:7];"

Test(overlap, a_load_whose_register_is_in_use_takes_another) {
    expect_listing(spilled("gfx1100", LOAD(0) USE LOAD(4) USE),
                   "global_load_b32 v2, v1, s[2:3] offset:-4096 glc; global_load_b32 v3, v1, s[2:3] offset:-4092 glc;"
                   "s_waitcnt vmcnt(1) lgkmcnt(0); v_add_f32_e32 v0, v2, v0; s_waitcnt vmcnt(0) lgkmcnt(0);"
                   "v_add_f32_e32 v0, v3, v0");
}

Test(overlap, a_result_that_is_updated_in_place_or_outlasts_its_stretch_stays_where_it_is) {
    const char *uses[] = {"v_fmac_f32 v2, v0, v0; v_mov_b32 v0, v2", "s_mov_b32 exec_lo, 1;" USE, "ds_write_b32 v0, v2",
                          "global_store_b64 v0, v[2:3], s[4:5]", "s_branch on; on:" USE};
    for (unsigned i = 0; i < sizeof uses / sizeof *uses; i++) {
        char *code;
        cr_assert(asprintf(&code, LOAD(0) USE LOAD(4) "%s", uses[i]) > 0);
        expect_within(spilled("gfx1100", code), "global_load_b32 v2, v1, s[2:3] offset:-4092");
    }
}

Test(overlap, the_parts_of_one_operand_move_together) {
#define PAIR "ds_read_b32 v3, v1; ds_read_b32 v2, v1 offset:8;" WAIT "v_add_f64 v[8:9], v[2:3], v[8:9];"
    char *listing = spilled("gfx942", PAIR PAIR);
    expect_within(listing, "global_load_dword v5, v1, s[2:3] offset:-4096 sc0\nglobal_load_dword v4,");
    expect_within(listing, "v_add_f64 v[8:9], v[4:5], v[8:9]");
}

Test(overlap, a_load_stays_behind_its_address_and_a_barrier) {
    EXPECT_OUTLINE("gfx1100", LOAD(0) USE "v_and_b32 v3, 64, v0; v_or_b32 v1, v3, v1;" LOAD(0) USE, "L0L0");
    EXPECT_OUTLINE("gfx1100", LOAD(0) USE "s_barrier;" LOAD(4) USE, "L0|L0");
    EXPECT_OUTLINE("gfx1100", LOAD(0) USE "s_and_b32 exec_lo, exec_lo, s4;" LOAD(4) USE, "L0L0");
}

Test(overlap, an_address_is_computed_again_if_that_lets_its_load_overlap) {
    expect_listing(spilled("gfx1100", LOAD(0) USE "v_xor_b32 v3, 64, v1; v_add_nc_u32 v1, 8, v3;" LOAD(0) USE),
                   "global_load_b32 v2, v1, s[2:3] offset:-4096 glc; v_xor_b32_e32 v4, 64, v1;"
                   "v_add_nc_u32_e32 v4, 8, v4; global_load_b32 v4, v4, s[2:3] offset:-4096 glc;"
                   "s_waitcnt vmcnt(1) lgkmcnt(0); v_add_f32_e32 v0, v2, v0; v_xor_b32_e32 v3, 64, v1;"
                   "v_add_nc_u32_e32 v1, 8, v3; s_waitcnt vmcnt(0) lgkmcnt(0); v_add_f32_e32 v0, v4, v0");
    EXPECT_OUTLINE("gfx1100", LOAD(0) USE "v_dual_mov_b32 v4, 0 :: v_dual_add_nc_u32 v1, 8, v1;" LOAD(0) USE, "LL10");
    EXPECT_OUTLINE("gfx1100", LOAD(0) USE "s_and_b32 s4, s4, 64; v_or_b32 v1, s4, v1;" LOAD(0) USE, "L0L0");
    EXPECT_OUTLINE("gfx1100", LOAD(0) USE "v_and_b32 v3, 64, v2; v_or_b32 v1, v3, v1;" LOAD(0) USE, "L0L0");
}

Test(overlap, a_load_passes_what_cannot_change_its_result) {
#define FLAG "global_load_b32 v3, v0, s[4:5] glc; s_waitcnt vmcnt(0);"
#define SIGNAL "ds_add_rtn_u32 v3, v0, v0;"
    EXPECT_OUTLINE("gfx1100", STORE LOAD(16) USE, "LS0");
    EXPECT_OUTLINE("gfx1100", STORE LOAD(12) USE, "SL0");
    EXPECT_OUTLINE("gfx1100", SIGNAL LOAD(0) USE, "Ls0");
    EXPECT_OUTLINE("gfx1100", SIGNAL LOAD(0) USE STORE, "sL0S");
    EXPECT_OUTLINE("gfx1100", FLAG LOAD(0) USE STORE, "L0L0S");
}

Test(overlap, a_load_is_awaited_where_it_is_used) {
#define WORK ".rept 10; v_mul_f32 v0, v0, v0; .endr;"
    expect_within(spilled("gfx1100", LOAD(0) WORK USE), "s_waitcnt vmcnt(0)\nv_add_f32");
    EXPECT_OUTLINE("gfx1100", LOAD(0) WORK "s_barrier;" WORK USE, "L0|");
    EXPECT_OUTLINE("gfx942", LOAD(0) WORK "s_barrier;" WORK USE, "L|0");
}

Test(overlap, a_wait_for_global_memory_leaves_later_spilled_accesses_outstanding) {
#define OWN "global_load_dwordx4 v[8:11], v0, s[4:5];"
    EXPECT_OUTLINE("gfx942", OWN STORE STORE "s_waitcnt vmcnt(0);", "LSS2");
    EXPECT_OUTLINE("gfx942", OWN STORE OWN STORE "s_waitcnt vmcnt(1);", "LSLS3");
    expect_within(spilled("gfx942", "flat_load_dwordx4 v[8:11], v[2:3];" STORE "s_waitcnt vmcnt(0)"),
                  "offset:-4096 sc0\ns_waitcnt vmcnt(0)");
}

Test(overlap, stores_stay_outstanding_through_a_loop) {
    EXPECT_OUTLINE("gfx1100", "again:" STORE "s_cbranch_scc1 again; s_barrier", "S?!|");
    EXPECT_OUTLINE("gfx1100", "again: s_barrier;" STORE "s_cbranch_scc1 again", "!|S?");
}

// The barrier that the branch may skip makes the guess for `early` wrong.
Test(overlap, a_block_waits_for_a_store_that_an_earlier_one_does_not_expect) {
    EXPECT_OUTLINE("gfx1100",
                   "s_branch store; early: s_barrier; s_branch done; store:" STORE
                   "s_cbranch_scc1 back; s_barrier; back: s_branch early; done: s_nop 0",
                   "|S?!|!");
}

Test(overlap, only_a_short_encoding_keeps_halves_in_the_first_128_registers) {
#define ALL_LIVE(code) code ".set n, 0; .rept 130; v_xor_b32 v0, v[n], v0; .set n, n + 1; .endr"
#define TWICE(use)                                                                                                     \
    "ds_read_b64 v[2:3], v1;" WAIT use "ds_read_b64 v[2:3], v1 offset:8;" WAIT use "v_mov_b32 v2, 0; v_mov_b32 v3, 0;"
    const char *product = ALL_LIVE(TWICE("v_wmma_f32_16x16x16_f16 v[8:11], v[2:3], v[4:5], v[8:11];"));
    expect_within(whole((struct sample){"gfx1201", product, .vgprs = 140, .wave64 = true}), "v[130:131], v[4:5]");
    const char *sum = ALL_LIVE(TWICE("v_add_f16_e32 v4, v2, v4;"));
    cr_expect(!strstr(whole((struct sample){"gfx1201", sum, .vgprs = 140}), "global_load_b64 v[130"));
}

Test(overlap, a_run_takes_in_the_readers_of_its_loads) {
#define RING "s_and_b32 s4, s4, 0x10000; v_mov_b32 v1, s4;"
    expect_within(whole((struct sample){"gfx1100", RING LOAD(0) USE LOAD(4) USE}), "v_add_f32_e32 v0, v3, v0");
}

Test(overlap, a_load_stays_behind_the_wait_for_a_flag_in_gds) {
    const char *flags[] = {"ds_read_b32 v3, v0 gds", "ds_gws_sema_p gds"};
    for (unsigned i = 0; i < 2; i++) {
        char *code;
        cr_assert(asprintf(&code, "%s;" WAIT LOAD(0) USE STORE, flags[i]) > 0);
        expect_within(spilled("gfx1100", code), "s_waitcnt lgkmcnt(0)\nglobal_load_b32");
    }
}
