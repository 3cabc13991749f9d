// Where spilled loads are issued and awaited, and how long spilled stores stay outstanding. v1 is a spilled address.
#include "emu/passes.h"
#include "emu/spill/pool.h"
#include "tests/emu/sample.h"

// What `code` becomes, up to the exit.
static char *spilled(const char *target, const char *code) {
    const struct isa_target *isa = isa_target_named(target);
    struct emu_chip chip = {target, isa->lds_bytes, isa->compute_units, isa->dies};
    struct emu_recipe recipe = {0};
    spill_plan(&chip, &(struct emu_kernel){.max_workgroup_size = 256}, 96 << 10, UINT32_MAX, &recipe.spill);
    char *text;
    cr_assert(asprintf(&text, "v_mov_b32 v1, 0x10000; s_setprio 1; s_sleep 0; %s; s_setprio 2; s_endpgm", code) > 0);
    char *listing = strstr(rewritten_listing((struct sample){target, text}, recipe), "s_sleep 0\n") + 10;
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
    EXPECT_OUTLINE("gfx1100", LOAD(0) USE "v_or_b32 v1, 64, v1;" LOAD(0) USE, "L0L0");
    EXPECT_OUTLINE("gfx1100", LOAD(0) USE "s_barrier;" LOAD(4) USE, "L0|L0");
    EXPECT_OUTLINE("gfx1100", LOAD(0) USE "s_and_b32 exec_lo, exec_lo, s4;" LOAD(4) USE, "L0L0");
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
