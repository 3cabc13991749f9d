/* Strict mode's check of the wait counters. Scratch stands in for global memory, and a message for a scalar load. */
#include "tests/sim/lone_wave.h"

#include <criterion/criterion.h>

#define TWO_DS "ds_read_b32 v1, v0\nds_read_b32 v2, v0\n"
#define TWO_LOADS "scratch_load_dword v1, v0, off\nscratch_load_dword v2, v0, off\n"
#define FLAT_LDS "s_mov_b64 s[0:1], src_shared_base\nv_mov_b32 v1, s1\nflat_load_dword v2, v[0:1]\n"

/* `cause` is NULL for code that must pass. */
static void check(const char *target, const char *assembly, const char *cause) {
    struct wave *wave = lone_wave_with(target, 64, (struct lone_options){.strict = true});
    memset(wave_vgpr(wave, 0), 0, sizeof(uint32_t) * wave->lanes);
    const struct dispatch_fault *fault = lone_try(wave, assembly);
    if (cause)
        cr_expect(fault && fault->kind == FAULT_STRICT && strstr(fault->cause, cause), "%s\n%s", assembly,
                  fault ? fault->cause : "passed");
    else
        cr_expect_null(fault, "%s\n%s", assembly, fault ? fault->cause : "");
}

Test(waits, a_count_covers_all_but_the_latest) {
    check("gfx1100", TWO_DS "s_waitcnt lgkmcnt(1)\nv_mov_b32 v3, v1", NULL);
    check("gfx1100", TWO_DS "s_waitcnt lgkmcnt(1)\nv_mov_b32 v3, v2", "v2 is read before lgkmcnt covers `ds_load_b32");
    check("gfx1100", TWO_DS "s_waitcnt vmcnt(0)\nv_mov_b32 v1, 0", "v1 is overwritten");
    check("gfx1201", TWO_LOADS "s_wait_loadcnt 1\nv_mov_b32 v3, v1", NULL);
    check("gfx1201", TWO_LOADS "s_wait_dscnt 0\nds_store_b32 v0, v1", "v1 is read before loadcnt");
    check("gfx942", "ds_read_b64 a[2:3], v0\nv_accvgpr_read_b32 v1, a3", "a3 is read");
}

Test(waits, results_stay_pending_across_branches) {
    check("gfx1030", TWO_DS "s_branch on\ns_waitcnt 0\non: v_mov_b32 v3, v2", "v2 is read");
}

Test(waits, only_gfx9_counts_stores_with_loads) {
    const char *code = "scratch_load_dword v1, v0, off\nscratch_store_dword v0, v0, off\n"
                       "s_waitcnt vmcnt(1)\nv_mov_b32 v3, v1";
    check("gfx942", code, NULL);
    check("gfx1100", code, "v1 is read before vmcnt");
}

Test(waits, scalar_results_return_in_any_order) {
    check("gfx942", "s_memtime s[0:1]\ns_memtime s[2:3]\ns_waitcnt lgkmcnt(1)\ns_mov_b32 s4, s0", "s0 is read");
    check("gfx942", "ds_read_b32 v1, v0\ns_memtime s[2:3]\ns_waitcnt lgkmcnt(1)\nv_mov_b32 v2, v1", "v1 is read");
    check("gfx942", "s_memtime s[2:3]\n" TWO_DS "s_waitcnt lgkmcnt(1)\nv_mov_b32 v3, v1", NULL);
    check("gfx942", "s_memtime s[0:1]\ns_waitcnt lgkmcnt(0)\ns_mov_b32 s4, s0", NULL);
    check("gfx1201", "s_sendmsg_rtn_b32 s0, sendmsg(MSG_RTN_GET_REALTIME)\ns_wait_dscnt 0\ns_mov_b32 s1, s0", "kmcnt");
}

Test(waits, a_flat_load_needs_the_counter_of_its_lanes) {
    check("gfx1100", FLAT_LDS "s_waitcnt lgkmcnt(0)\nv_mov_b32 v3, v2", NULL);
    check("gfx1100", FLAT_LDS "s_waitcnt vmcnt(0)\nv_mov_b32 v3, v2", "before lgkmcnt");
    check("gfx942", "scratch_load_dword v4, v0, off\n" FLAT_LDS "s_waitcnt vmcnt(1)\nv_mov_b32 v3, v4", "v4 is read");
}

Test(waits, a_second_load_may_overwrite_only_in_order) {
    const char *twice = "scratch_load_dword v1, v0, off\nscratch_load_dword v1, v0, off";
    check("gfx1100", twice, NULL);
    check("gfx1201", twice, "v1 is overwritten");
    check("gfx1100", "scratch_load_dword v1, v0, off\nds_read_b32 v1, v0", "v1 is overwritten");
}

Test(waits, other_lanes_and_halves_are_free) {
    check("gfx1100", "s_mov_b64 exec, 1\nds_read_b32 v1, v0\ns_mov_b64 exec, 2\nv_mov_b32 v1, 0", NULL);
    check("gfx1100", "s_mov_b64 exec, 1\nds_read_b32 v1, v0\ns_mov_b64 exec, 2\nv_readlane_b32 s0, v1, 0",
          "v1 is read");
    check("gfx1100", "ds_load_u16_d16_hi v1, v0\nv_add_f16 v2.l, v1.l, v1.l", NULL);
    check("gfx1100", "ds_load_u16_d16_hi v1, v0\nv_add_f16 v2.l, v1.h, v1.l", "v1 is read");
}

Test(waits, a_narrow_store_reads_one_half) {
    check("gfx1201", "ds_load_u16_d16_hi v1, v0\nds_store_b16 v0, v1", NULL);
    check("gfx1201", "ds_load_u16_d16_hi v1, v0\nscratch_store_b8 v0, v1, off", NULL);
    check("gfx1201", "ds_load_u16_d16 v1, v0\nds_store_b16 v0, v1", "v1 is read");
    check("gfx1201", "ds_load_u16_d16_hi v1, v0\nds_store_b16_d16_hi v0, v1", "v1 is read");
    check("gfx1201", "ds_load_u16_d16_hi v1, v0\nds_store_b32 v0, v1", "v1 is read");
    check("gfx1201", "ds_load_u16_d16_hi v1, v0\nds_store_b16 v1, v0", "v1 is read");
}

Test(waits, clearing_registers_through_lds_needs_none) {
    check("gfx942", "v_mov_b32 v0, 0xf00000\nds_read_b64 v[2:3], v0\nv_mov_b32 v1, v2", NULL);
}

Test(waits, a_full_counter_stalls_until_its_oldest_is_done) {
    check("gfx942", "ds_read_b32 v1, v0\n.rept 14\nds_read_b32 v2, v0\n.endr\nv_mov_b32 v3, v1", "v1 is read");
    check("gfx942", "ds_read_b32 v1, v0\n.rept 15\nds_read_b32 v2, v0\n.endr\nv_mov_b32 v3, v1", NULL);
}

Test(waits, hazards_are_followed_across_branches) {
    check("gfx942", "v_readfirstlane_b32 s0, v0\ns_branch on\non: s_nop 3\nscratch_load_dword v1, off, s0", NULL);
    check("gfx942", "v_readfirstlane_b32 s0, v0\ns_branch on\non: s_nop 1\nscratch_load_dword v1, off, s0", "hazard");
}

Test(waits, drains_count_only_with_something_outstanding) {
    struct wave *wave = lone_wave("gfx1100", 32);
    lone_run(wave, "s_waitcnt vmcnt(0)\n" TWO_LOADS "s_waitcnt vmcnt(1)\ns_branch on\n"
                   "on: s_waitcnt vmcnt(0)\ns_waitcnt vmcnt(0)\ns_waitcnt_vscnt null, 0");
    cr_assert_eq(wave->counts->full_drains, 1);
}
