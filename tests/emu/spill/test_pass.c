// What the spill makes of small kernels: 96K of LDS with the cut at 64K, unless a test says otherwise.
#include "emu/passes.h"
#include "emu/spill/pool.h"
#include "tests/emu/sample.h"

enum { K = 1024 };

static struct emu_spill plan(const char *name, uint32_t lds_size, uint32_t resident) {
    const struct isa_target *target = isa_target_named(name);
    struct emu_chip chip = {name, target->lds_bytes, target->compute_units, target->dies};
    struct emu_spill spill;
    spill_plan(&chip, &(struct emu_kernel){.max_workgroup_size = 256}, lds_size, resident, &spill);
    return spill;
}

static char *whole(struct sample sample) {
    return rewritten_listing(sample,
                             (struct emu_recipe){.spill = plan(sample.target ?: "gfx1100", 96 * K, UINT32_MAX)});
}

// What `code` becomes, and then the code that is put out of line. s4 and v1 are unknown, v0 is below 256.
static char *spilled(const char *target, const char *code) {
    char *text;
    cr_assert(asprintf(&text, "s_setprio 1; %s; s_setprio 2; s_endpgm", code) > 0);
    char *listing = strstr(whole((struct sample){.target = target, .code = text}), "s_setprio 1\n") + 12;
    char *exit = strstr(listing, "s_setprio 2\n"), *rest = strstr(exit, "s_endpgm") + 8;
    cr_assert(asprintf(&text, "%.*s(exit)%s", (int)(exit - listing), listing, rest) > 0);
    return text;
}

Test(spill, the_analysis_settles_both_sides) {
    char *listing =
        spilled("gfx1100", "v_lshlrev_b32 v1, 2, v0; ds_store_b32 v1, v0 offset:64512; v_add_nc_u32 v1, 1024, v1;"
                           "ds_store_b32 v1, v0 offset:64512");
    expect_listing(listing, "v_lshlrev_b32_e32 v1, 2, v0; ds_store_b32 v1, v0 offset:64512;"
                            "v_add_nc_u32_e32 v1, 0x400, v1; global_store_b32 v1, v0, s[2:3] offset:3072; (exit)");
}

Test(spill, cdna_has_its_own_cache_bit_and_counts_stores_as_loads) {
    char *listing = spilled("gfx942", "v_mov_b32 v1, 0x10000; ds_read_b32 v2, v1; ds_write_b32 v1, v0 offset:4;"
                                      "s_waitcnt lgkmcnt(1); v_mov_b32 v3, v2");
    expect_listing(listing, "v_mov_b32_e32 v1, 0x10000; global_load_dword v2, v1, s[2:3] offset:-4096 sc0; s_nop 0;"
                            "global_store_dword v1, v0, s[2:3] offset:-4092 sc0; s_waitcnt vmcnt(1) lgkmcnt(0);"
                            "v_mov_b32_e32 v3, v2; (exit)");
}

Test(spill, gfx12_needs_one_window_and_a_scope) {
    char *listing = spilled("gfx1201", "v_mov_b32 v1, 0x10000; ds_load_b64 v[2:3], v1 offset:30000; s_wait_dscnt 0");
    expect_listing(listing, "v_mov_b32_e32 v1, 0x10000; global_load_b64 v[2:3], v1, s[2:3] offset:30000 scope:SCOPE_SE;"
                            "s_wait_loadcnt_dscnt 0x0; (exit)");
}

Test(spill, a_counted_wait_is_shared_between_the_counters) {
    char *listing =
        spilled("gfx1100", "v_mov_b32 v1, 0x8000; ds_load_b32 v2, v1; ds_load_b32 v3, v1 offset:32768;"
                           "ds_load_b32 v4, v1 offset:4; ds_load_b32 v5, v1 offset:32772; s_waitcnt lgkmcnt(2);"
                           "s_waitcnt lgkmcnt(0)");
    expect_listing(listing, "v_mov_b32_e32 v1, 0x8000; global_load_b32 v3, v1, s[2:3] offset:-4096 glc;"
                            "global_load_b32 v5, v1, s[2:3] offset:-4092 glc; ds_load_b32 v2, v1;"
                            "ds_load_b32 v4, v1 offset:4; s_waitcnt vmcnt(1) lgkmcnt(1);"
                            "s_waitcnt vmcnt(0) lgkmcnt(0); (exit)");
}

Test(spill, cdna_code_may_rely_on_a_full_counter) {
    expect_within(spilled("gfx90a", "v_mov_b32 v1, 0x10000; ds_read_b32 v2, v1; .rept 15; ds_write_b32 v0, v0; .endr;"
                                    " s_waitcnt vmcnt(9);"
                                    "v_mov_b32 v3, v2"),
                  "s_waitcnt vmcnt(0)\nv_mov_b32");
}

Test(spill, a_count_in_a_register_is_taken_for_zero) {
    expect_within(
        spilled("gfx1030", "v_mov_b32 v1, 0x10000; ds_read_b32 v2, v1; s_waitcnt_lgkmcnt s4, 0; v_mov_b32 v3, v2"),
        "s_waitcnt lgkmcnt(0)\ns_waitcnt vmcnt(0)\nv_mov_b32");
}

// A workgroup of one wave leaves SCC as it was.
Test(spill, the_scc_that_a_barrier_signal_may_keep_survives) {
    expect_within(spilled("gfx1201", "s_cmp_eq_u32 0, 0; ds_store_b8 v1, v0; s_barrier_signal_isfirst -1"),
                  "s_cselect_b32");
}

Test(spill, an_access_in_index_mode_is_refused) {
    struct sample sample = {"gfx942",
                            "s_set_gpr_idx_on s4, gpr_idx(SRC0); ds_write_b32 v1, v0; s_set_gpr_idx_off; s_endpgm"};
    expect_within(refusal_of(sample, (struct emu_recipe){.spill = plan("gfx942", 96 * K, UINT32_MAX)}),
                  "s_set_gpr_idx_on is in force");
    expect_within(
        spilled("gfx942",
                "s_set_gpr_idx_on s4, gpr_idx(SRC0); v_mov_b32 v2, v3; s_set_gpr_idx_off; ds_write_b32 v1, v0"),
        "global_store_dword");
}

Test(spill, the_half_that_overwrites_its_address_goes_last) {
    char *listing = spilled(
        "gfx1100", "v_mov_b32 v2, 0xff00; ds_load_2addr_stride64_b32 v[2:3], v2 offset1:1; s_waitcnt lgkmcnt(0)");
    expect_listing(listing, "v_mov_b32_e32 v2, 0xff00; global_load_b32 v3, v2, s[2:3] offset:-3840 glc;"
                            "ds_load_b32 v2, v2; s_waitcnt vmcnt(0) lgkmcnt(0); (exit)");
}

Test(spill, one_scalar_test_serves_a_ring_buffer) {
    char *listing = spilled(
        "gfx1100", "s_and_b32 s4, s4, 0x8000; v_lshlrev_b32 v1, 2, v0; v_add_nc_u32 v2, s4, v1;"
                   "ds_store_b32 v2, v0 offset:32768; v_xad_u32 v2, v1, 64, s4; ds_store_b32 v2, v0 offset:40000");
    expect_listing(listing, "s_and_b32 s4, s4, 0x8000; v_lshlrev_b32_e32 v1, 2, v0; v_add_nc_u32_e32 v2, s4, v1;"
                            "s_cmp_lt_i32 0, s4; s_cbranch_scc1 L4; ds_store_b32 v2, v0 offset:32768;"
                            "v_xad_u32 v2, v1, 64, s4; ds_store_b32 v2, v0 offset:40000; L3: (exit);"
                            "L4: global_store_b32 v2, v0, s[2:3] offset:-4096; v_xad_u32 v2, v1, 64, s4;"
                            "global_store_b32 v2, v0, s[2:3] offset:3136; s_branch L3");
}

Test(spill, an_unknown_address_gets_three_versions) {
    char *listing = spilled("gfx1100", "v_lshlrev_b32 v1, 2, v1; ds_store_b32 v1, v0 offset:16");
    expect_listing(listing,
                   "v_lshlrev_b32_e32 v1, 2, v1; v_cmp_lt_i32_e32 vcc_lo, 0xffec, v1; s_cbranch_vccnz L4;"
                   "ds_store_b32 v1, v0 offset:16; L3: (exit); L4: v_cmp_gt_i32_e32 vcc_lo, 0xfff0, v1;"
                   "s_cbranch_vccnz L5; v_cmp_lt_i32_e32 vcc_lo, 0x17fec, v1; s_cbranch_vccnz L5;"
                   "global_store_b32 v1, v0, s[2:3] offset:-4080; s_branch L3;"
                   "L5: v_add_nc_u32_e32 v2, 0xffff0010, v1; s_add_u32 s4, s1, 0x5100; s_addc_u32 s5, 0x7e00, 0;"
                   "v_cmp_lt_u32_e32 vcc_lo, 0x7ffc, v2; s_and_saveexec_b32 vcc_lo, vcc_lo;"
                   "ds_store_b32 v1, v0 offset:16; s_xor_b32 exec_lo, exec_lo, vcc_lo;"
                   "global_store_b32 v2, v0, s[4:5] offset:-4096; s_mov_b32 exec_lo, vcc_lo; s_branch L3");
}

Test(spill, adjacent_loads_across_the_cut_share_a_wait) {
    char *listing =
        spilled("gfx1100", "v_lshlrev_b32 v1, 2, v0; v_add_nc_u32 v1, 0xfe00, v1; ds_load_b32 v2, v1 offset:16;"
                           "ds_load_b32 v3, v1; ds_load_b32 v4, v1 offset:8; s_waitcnt lgkmcnt(0)");
    expect_listing(
        strstr(listing, "L5:"),
        "L5: ds_load_b32 v2, v1 offset:16; ds_load_b32 v3, v1; ds_load_b32 v4, v1 offset:8; s_waitcnt lgkmcnt(0);"
        "s_mov_b32 s0, exec_lo; v_cmp_le_i32_e32 vcc_lo, 0xfff0, v1; s_mov_b32 exec_lo, vcc_lo;"
        "global_load_b32 v2, v1, s[2:3] offset:-4080 glc; v_cmp_le_i32_e32 vcc_lo, 0x10000, v1;"
        "s_mov_b32 exec_lo, vcc_lo; global_load_b32 v3, v1, s[2:3] offset:-4096 glc; s_mov_b32 exec_lo, s0;"
        "v_cmp_le_i32_e32 vcc_lo, 0xfff8, v1; s_mov_b32 exec_lo, vcc_lo;"
        "global_load_b32 v4, v1, s[2:3] offset:-4088 glc; s_mov_b32 exec_lo, s0; s_waitcnt vmcnt(0) lgkmcnt(0);"
        "s_branch L3");
}

Test(spill, transposing_loads_share_a_wait) {
    struct sample sample = {"gfx950", "v_mov_b32 v1, 0x28000; ds_read_b64_tr_b16 v[2:3], v1;"
                                      "ds_read_b64_tr_b16 v[4:5], v1 offset:8; s_waitcnt lgkmcnt(0); s_endpgm"};
    char *listing = rewritten_listing(sample, (struct emu_recipe){.spill = plan("gfx950", 200 * K, UINT32_MAX)});
    expect_within(listing, "global_load_dwordx2 v[2:3], v1, s[2:3] offset:-4096 sc0\n"
                           "global_load_dwordx2 v[4:5], v1, s[2:3] offset:-4088 sc0\n");
    expect_within(listing, "s_waitcnt vmcnt(0) lgkmcnt(0)\nds_write_b64 v0, v[2:3]\nds_read_b64_tr_b16 v[2:3], v0\n"
                           "ds_write_b64 v0, v[4:5]\nds_read_b64_tr_b16 v[4:5], v0\n");
}

// Every SGPR and M0 are named, so the slot word lives in a VGPR, and reading it takes an SGPR.
Test(spill, a_window_outlasts_the_bounce_of_a_transposing_load) {
    struct sample sample = {"gfx950",
                            "n = 0; .rept 102; s_mov_b32 s[n], 0; n = n + 1; .endr; s_mov_b32 m0, 0;"
                            "v_mov_b32 v1, 0x28000; ds_read_b64_tr_b16 v[2:3], v1; ds_write_b32 v1, v0; s_endpgm",
                            .sgprs = 102};
    char *listing = rewritten_listing(sample, (struct emu_recipe){.spill = plan("gfx950", 200 * K, UINT32_MAX)});
    expect_within(listing, "global_load_dwordx2 v[2:3], v1, s[0:1] offset:-4096 sc0\nv_readlane_b32 s2, v4, 0\n");
    expect_within(listing, "global_store_dword v1, v0, s[0:1] offset:-4096 sc0\n");
}

// The index mode makes every VGPR busy everywhere, so the atomic's loop and the slot claim both borrow.
Test(spill, scratch_is_pointed_at_before_the_slot_claim_borrows) {
    struct sample samples[] = {{"gfx90a", "s_set_gpr_idx_off", .vgprs = 128, .workgroup = 1024},
                               {"gfx1030", "v_movrels_b32 v2, v3", .vgprs = 256}};
    for (struct sample *sample = samples; sample < samples + 2; sample++) {
        cr_assert(asprintf((char **)&sample->code,
                           "%s; global_atomic_or v0, v0, s[8:9]; v_mov_b32 v1, 0x10000; ds_write_b32 v1, v0; s_endpgm",
                           sample->code) > 0);
        sample->directives = ".amdhsa_user_sgpr_private_segment_buffer 1";
        char *listing = rewritten_listing(
            *sample, (struct emu_recipe){.atomics = true, .spill = plan(sample->target, 96 * K, UINT32_MAX)});
        *strstr(listing, "scratch_store") = 0;
        expect_within(listing, sample == samples ? "s_add_u32 flat_scratch_lo" : "s_setreg_b32");
    }
}

// VCC is the last two SGPRs of the allocation, whatever else the kernel keeps there.
Test(spill, a_gfx90a_kernel_without_vcc_gets_room_for_it) {
    struct sample sample = {"gfx90a:xnack-", "ds_write_b32 v1, v0; v_mov_b32 v0, s31; s_endpgm",
                            ".amdhsa_reserve_vcc 0; .amdhsa_reserve_flat_scratch 0", .sgprs = 32};
    struct program *program = sample_program(sample);
    struct emu_spill spill = plan("gfx90a", 96 * K, UINT32_MAX);
    cr_assert_eq(program->setup.sgprs, 32);
    cr_assert(spill_pass(program, &spill, &(struct emu_result){0}));
    expect_within(program_listing(program), "vcc");
    cr_expect_geq(program->setup.sgprs, 34);
}

Test(spill, scc_is_kept_only_once_a_barrier_has_set_it) {
    const char *addresses[] = {"v_mov_b32 v1, v3", "s_and_b32 s4, s4, 0x10000; v_mov_b32 v1, s4"};
    for (unsigned i = 0; i < 2; i++) {
        char *code;
        cr_assert(asprintf(&code,
                           "%s; s_barrier_signal_isfirst -1; ds_store_b32 v1, v0; s_wait_kmcnt 0;"
                           "s_cselect_b32 s5, s4, 7",
                           addresses[i]) > 0);
        char *listing = spilled("gfx1201", code), *kept = strstr(listing, ", 1, 0\n");
        cr_assert(kept, "%s", listing);
        *kept = 0;
        *strrchr(listing, '\n') = 0;
        cr_expect_str_eq(strrchr(listing, '\n'), "\ns_wait_kmcnt 0x0");
    }
}

Test(spill, the_status_of_a_scratch_load_is_no_scratch_dword) {
    const char *loads[] = {"dword v[5:6], off, s[0:3], 0 offset:12 tfe", "dwordx4 v[2:6], off, s[0:3], 0 tfe"};
    for (unsigned i = 0; i < 2; i++) {
        struct sample sample = {"gfx1030", .directives = ".amdhsa_user_sgpr_private_segment_buffer 1;"
                                                         ".amdhsa_private_segment_fixed_size 32"};
        cr_assert(asprintf((char **)&sample.code,
                           "v_mov_b32 v1, 0x10000; buffer_store_dword v1, off, s[0:3], 0 offset:16; buffer_load_%s;"
                           "s_waitcnt vmcnt(0); ds_write_b32 v6, v0; s_endpgm",
                           loads[i]) > 0);
        expect_within(whole(sample), "ds_write_b32 v6, v0");
    }
}

// Whether or not the counter includes ds_nop, the wait must cover v2.
Test(spill, a_wait_does_not_count_on_ds_nop) {
    expect_within(spilled("gfx1100", "v_mov_b32 v1, 0x10000; ds_load_b32 v2, v0; ds_load_b32 v3, v1; ds_nop;"
                                     "s_waitcnt lgkmcnt(1); v_mov_b32 v4, v2"),
                  "lgkmcnt(0)\nv_mov_b32_e32 v4, v2");
}

// More blocks times cells than could be kept if each block had its own.
Test(spill, a_kernel_with_many_blocks_and_registers_is_still_analysed) {
    struct sample sample = {.code =
                                "v_lshlrev_b32 v1, 2, v0; .rept 12000; s_cbranch_execz 1; v_mov_b32 v255, s4; .endr;"
                                "ds_store_b32 v1, v0; s_endpgm",
                            .vgprs = 256};
    cr_expect_null(strstr(whole(sample), "global_"));
}

Test(spill, a_write_under_a_partial_exec_keeps_the_old_value_possible) {
    char *listing =
        spilled("gfx1100", "v_mov_b32 v2, 0x10000; s_and_saveexec_b32 s5, s4; v_mov_b32 v2, 0; ds_store_b32 v2, v0;"
                           "s_or_b32 exec_lo, exec_lo, s5; ds_store_b32 v2, v0");
    expect_listing(listing, "v_mov_b32_e32 v2, 0x10000; s_and_saveexec_b32 s5, s4; v_mov_b32_e32 v2, 0;"
                            "ds_store_b32 v2, v0; s_or_b32 exec_lo, exec_lo, s5; v_cmp_lt_u32_e32 vcc_lo, 0, v2;"
                            "s_cbranch_vccnz L4; ds_store_b32 v2, v0; L3: (exit);"
                            "L4: v_cmp_gt_i32_e32 vcc_lo, 0x10000, v2; s_cbranch_vccnz L5;"
                            "global_store_b32 v2, v0, s[2:3] offset:-4096; s_branch L3;"
                            "L5: v_cmp_gt_i32_e32 vcc_lo, 0x10000, v2; s_and_saveexec_b32 vcc_lo, vcc_lo;"
                            "ds_store_b32 v2, v0; s_xor_b32 exec_lo, exec_lo, vcc_lo;"
                            "global_store_b32 v2, v0, s[2:3] offset:-4096; s_mov_b32 exec_lo, vcc_lo; s_branch L3");
}

Test(spill, a_release_waits_for_stores_only_before_a_flag) {
    char *listing =
        spilled("gfx1100", "v_mov_b32 v1, 0x10000; ds_store_b32 v1, v0; s_waitcnt lgkmcnt(0); v_mov_b32 v2, 1;"
                           "global_store_b32 v0, v2, s[4:5]");
    expect_listing(listing, "v_mov_b32_e32 v1, 0x10000; global_store_b32 v1, v0, s[2:3] offset:-4096;"
                            "s_waitcnt lgkmcnt(0); v_mov_b32_e32 v2, 1; s_waitcnt_vscnt null, 0x0;"
                            "global_store_b32 v0, v2, s[4:5]; (exit)");
}

Test(spill, a_store_is_complete_before_a_signal) {
    const char *code = "v_mov_b32 v1, 0x10000; ds_store_b128 v1, v[0:3]; ds_store_b32 v0, v0; ds_load_b32 v2, v0";
    expect_within(spilled("gfx1100", code), "s_waitcnt_vscnt null, 0x0\nds_store_b32 v0, v0");
}

Test(spill, an_access_that_may_signal_runs_alone) {
    char *listing = spilled("gfx1100", "v_mov_b32 v1, 0x10000; ds_store_b32 v1, v0; ds_load_b32 v2, v0;"
                                       "ds_load_b32 v3, v1; ds_load_b32 v4, v0");
    expect_listing(listing, "v_mov_b32_e32 v1, 0x10000; s_waitcnt lgkmcnt(0);"
                            "global_store_b32 v1, v0, s[2:3] offset:-4096; s_waitcnt_vscnt null, 0x0;"
                            "ds_load_b32 v2, v0; s_waitcnt lgkmcnt(0); global_load_b32 v3, v1, s[2:3] offset:-4096 glc;"
                            "s_waitcnt vmcnt(0); ds_load_b32 v4, v0; (exit)");
}

// The first address of each is in real LDS, and the second may be past it.
Test(spill, a_burst_on_gfx11_has_no_load_with_one_of_two_addresses_past_real_lds) {
    const char *code = "v_lshlrev_b32 v1, 2, v0; v_add_nc_u32 v1, 0xfc00, v1; ds_read2_b32 v[2:3], v1 offset1:200;"
                       "ds_read2_b32 v[4:5], v1 offset0:1 offset1:201; s_waitcnt lgkmcnt(0)";
    cr_expect_null(strstr(strstr(spilled("gfx1100", code), "L5:"), "2addr"));
    expect_within(strstr(spilled("gfx1201", code), "L5:"), "2addr");
}

// The ids of a partition are consecutive. Each must lead to slots of its own, whichever comes first.
Test(spill, every_die_of_a_partition_has_its_own_slots) {
    for (uint32_t dies = 2; dies <= POOL_MAX_DIES; dies++) {
        struct emu_chip chip = {"gfx942", 64 * K, 38 * dies, dies};
        struct emu_spill spill;
        spill_plan(&chip, &(struct emu_kernel){.max_workgroup_size = 256}, 96 * K, UINT32_MAX, &spill);
        struct program *program = sample_program((struct sample){"gfx942", "ds_write_b32 v1, v0; s_endpgm"});
        cr_assert(spill_pass(program, &spill, &(struct emu_result){0}) && program_commit(program));
        const struct instruction *read_id = program->instructions;
        while (read_id->isa.op != OP_s_getreg_b32)
            read_id++;
        cr_assert(read_id[1].isa.op == OP_s_lshl_b32 && read_id[2].isa.op == OP_s_lshr_b32);
        for (uint32_t first = 0; first + dies <= POOL_MAX_DIES; first++) {
            uint32_t taken = 0;
            for (uint32_t id = first; id < first + dies; id++)
                taken |= 1 << (read_id[2].isa.src[0].value >> (id << read_id[1].isa.src[1].value) &
                               read_id[3].isa.src[1].value);
            cr_expect_eq(taken, (1U << dies) - 1, "%u dies from %u", dies, first);
        }
    }
}

Test(spill, a_scalar_kept_in_a_lane_is_known_until_its_vgpr_is_written) {
    const char *keep = "s_and_b32 s4, s4, 0xff0; v_writelane_b32 v5, s4, 3; v_writelane_b32 v5, s6, 4";
    const char *between[] = {"s_nop 0", "v_mov_b32 v5, v1", "v_writelane_b32 v5, s6, s7", "v_writelane_b32 v5, s6, 3"};
    for (unsigned i = 0; i < 4; i++) {
        char *code;
        cr_assert(asprintf(&code, "%s; %s; v_readlane_b32 s5, v5, 3; v_mov_b32 v2, s5; ds_store_b32 v2, v0; s_endpgm",
                           keep, between[i]) > 0);
        cr_expect_eq(strstr(whole((struct sample){.code = code}), "global_") != NULL, i > 0, "%s", code);
    }
}

Test(spill, a_slot_is_claimed_and_given_back_while_there_are_vgprs) {
    const char *code = "v_mov_b32 v1, 0x10000; ds_store_b32 v1, v0; s_nop 0; s_sendmsg sendmsg(MSG_DEALLOC_VGPRS);"
                       "s_endpgm";
    expect_listing(whole((struct sample){.code = code}),
                   "v_readfirstlane_b32 s6, v0; v_and_b32_e32 v0, 0x3ff, v0; s_and_b32 s6, s6, 0x3fffffff;"
                   "s_mov_b32 s0, exec_lo; s_mov_b32 exec_lo, 1; s_mov_b32 s4, 0x1000; s_mov_b32 s5, 0x7e00;"
                   "v_mov_b32_e32 v4, 0; s_cbranch_scc1 L1; L0: s_mov_b32 s1, 0x60; v_lshlrev_b32_e64 v3, 7, s1;"
                   "v_mov_b32_e32 v1, 0x5f; global_atomic_inc_u32 v1, v3, v1, s[4:5] glc; s_waitcnt vmcnt(0);"
                   "v_readfirstlane_b32 s1, v1; v_lshlrev_b32_e64 v3, 7, s1; v_mov_b32_e32 v1, 1;"
                   "v_mov_b32_e32 v2, 0; global_atomic_cmpswap_b32 v1, v3, v[1:2], s[4:5] glc;"
                   "s_waitcnt vmcnt(0); v_readfirstlane_b32 s6, v1; s_cmp_lg_u32 s6, 0; s_cbranch_scc1 L0;"
                   "s_lshl_b32 s1, s1, 0xf; v_add_nc_u32_e64 v3, s1, 0; ds_store_b32 v4, v3; s_waitcnt lgkmcnt(0);"
                   "s_barrier; s_branch L2; L1: s_barrier; ds_load_b32 v3, v4; s_waitcnt lgkmcnt(0);"
                   "v_readfirstlane_b32 s1, v3; s_lshr_b32 s6, s1, 0xf; v_lshlrev_b32_e64 v3, 7, s6;"
                   "v_mov_b32_e32 v1, 1; global_atomic_add_u32 v3, v1, s[4:5]; s_waitcnt_vscnt null, 0x0;"
                   "L2: s_barrier; s_add_u32 s2, s1, 0xffff5100; s_addc_u32 s3, 0x7dff, 0; s_mov_b32 exec_lo, s0;"
                   "v_mov_b32_e32 v1, 0x10000; global_store_b32 v1, v0, s[2:3] offset:-4096; s_nop 0;"
                   "s_waitcnt lgkmcnt(0); s_waitcnt_vscnt null, 0x0; s_mov_b32 exec_lo, 1; s_lshr_b32 s0, s1, 0xf;"
                   "v_lshlrev_b32_e64 v0, 7, s0; v_mov_b32_e32 v1, 1; s_mov_b32 s0, 0x1000; s_mov_b32 s1, 0x7e00;"
                   "global_atomic_sub_u32 v0, v1, s[0:1]; s_endpgm");
}

Test(spill, a_kernel_that_stays_below_the_cut_needs_no_slot) {
    expect_listing(whole((struct sample){.code = "v_lshlrev_b32 v0, 8, v0; ds_store_b32 v0, v0; s_endpgm"}),
                   "v_lshlrev_b32_e32 v0, 8, v0; ds_store_b32 v0, v0; s_endpgm");
}

Test(spill, ops_that_use_no_lds_storage_are_left_alone) {
    const char *code = "ds_bpermute_b32 v2, v1, v0; ds_gws_barrier v1 gds; ds_store_b32 v1, v0 gds; s_endpgm";
    expect_listing(whole((struct sample){.code = code}), code);
}

Test(spill, exec_is_whole_again_after_a_divergent_loop_and_an_else) {
    const char *whole_again[] = {
        "s_mov_b32 s5, 0; loop: v_cmp_eq_u32 vcc_lo, v0, v1; s_or_b32 s5, vcc_lo, s5;"
        "s_and_not1_b32 exec_lo, exec_lo, s5; s_cbranch_execnz loop; s_or_b32 exec_lo, exec_lo, s5",
        "s_and_saveexec_b32 s5, s4; s_xor_b32 s5, exec_lo, s5; s_and_not1_saveexec_b32 s5, s5;"
        "s_or_b32 exec_lo, exec_lo, s5",
    };
    for (unsigned i = 0; i < 2; i++) {
        char *code;
        cr_assert(asprintf(&code, "%s; v_mov_b32 v2, 0; s_branch next; next: ds_store_b32 v2, v0; s_endpgm",
                           whole_again[i]) > 0);
        cr_expect(!strstr(whole((struct sample){.code = code}), "global_"), "%s", code);
    }
}

Test(spill, a_pool_has_a_slot_for_each_resident_workgroup_on_each_die) {
    struct emu_spill spill = plan("gfx942", 96 * K + 1, UINT32_MAX);
    cr_expect(spill.lds_size == 96 * K + 512 && spill.real_lds == 64 * K && spill.cut == 64 * K);
    cr_expect(spill.pool.slot_bytes == 64 * K && spill.pool.dies == 8 && spill.pool.slots_per_die == 38);
    spill = plan("gfx1100", 16 * K, 1000);
    cr_expect(spill.real_lds == 16 * K && spill.cut == 992 && spill.pool.slots_per_die == 4 * 96);
    cr_expect_eq(plan("gfx1100", 64 * K, UINT32_MAX).lds_size, 0);
}

Test(spill, an_address_above_the_range_is_lowered_until_it_is_read_otherwise) {
    struct emu_spill spill = plan("gfx1100", 96 * K, UINT32_MAX);
    spill.below_top = 64 * K;
    const char *code = "v_mov_b32 v1, 0x8000; ds_load_b32 v4, v1 offset:40000; ds_load_b32 v5, v1;"
                       "ds_load_b32 v6, v1 offset:16; v_xor_b32 v3, 64, v1; ds_store_b32 v3, v0; s_endpgm";
    expect_listing(rewritten_listing((struct sample){.code = code}, (struct emu_recipe){.spill = spill}),
                   "v_mov_b32_e32 v1, 0x8000; ds_load_b32 v4, v1 offset:7232; v_add_nc_u32_e32 v1, 0xffff8000, v1;"
                   "ds_load_b32 v5, v1; ds_load_b32 v6, v1 offset:16; v_add_nc_u32_e32 v1, 0x8000, v1;"
                   "v_xor_b32_e32 v3, 64, v1; v_add_nc_u32_e32 v3, 0xffff8000, v3; ds_store_b32 v3, v0; s_endpgm");
}

Test(spill, the_version_for_the_likely_side_of_the_range_comes_first) {
    struct emu_spill spill = plan("gfx1100", 96 * K, UINT32_MAX);
    spill.below_top = 48 * K;
    const char *codes[] = {"v_sub_nc_u32 v1, 0x2000, v1; ds_store_b8 v1, v0; s_endpgm",
                           "v_add_nc_u32 v1, 0x14000, v1; ds_store_b8 v1, v0; s_endpgm"};
    for (unsigned is_above = 0; is_above < 2; is_above++) {
        char *listing =
            rewritten_listing((struct sample){.code = codes[is_above]}, (struct emu_recipe){.spill = spill});
        cr_expect_eq(strstr(listing, "v1, 0xffff8000, v1") < strstr(listing, "s_endpgm"), is_above, "%s", listing);
    }
}

// Each wave's lanes lie on both sides, 4K apart.
Test(spill, a_store_whose_addresses_part_alike_splits_once_and_untested) {
    const char *format = "v_and_b32 v1, 15, v0; v_lshlrev_b32 v1, 12, v1; v_add_nc_u32 v1, 0x8000, v1;"
                         "ds_store_2addr_stride64_b32 v1, v0, v0 offset1:%d";
    for (int offset = 15; offset <= 16; offset++) {
        char *code;
        cr_assert(asprintf(&code, format, offset) > 0);
        char *listing = spilled("gfx1100", code);
        cr_expect_eq(strstr(listing, "2addr") != NULL, offset == 15, "%s", listing);
        cr_expect_null(strstr(listing, "s_cbranch"), "%s", listing);
    }
}

Test(spill, a_padded_ring_has_a_version_for_each_place) {
    char *listing = spilled("gfx1100", "s_mov_b32 s5, 0; loop: s_mul_i32 s6, s5, 26000; v_lshl_add_u32 v1, v0, 2, s6;"
                                       "ds_store_b32 v1, v0; ds_store_b32 v1, v0 offset:20000; s_add_i32 s5, s5, 1;"
                                       "s_cmp_lt_i32 s5, 3; s_cselect_b32 s5, s5, 0; s_add_i32 s4, s4, -1;"
                                       "s_cmp_lg_u32 s4, 0; s_cbranch_scc1 loop");
    expect_within(listing, "s_cmp_gt_i32 0xcb20, s6");
}

static bool is_settled_low(const char *code) {
    char *text;
    cr_assert(asprintf(&text, "%s; s_branch next; next: ds_store_b32 v2, v0; s_endpgm", code) > 0);
    return !strstr(whole((struct sample){.code = text}), "global_");
}

Test(spill, exec_is_whole_again_after_a_divergent_loop_with_an_if) {
#define LOOP_OF(body)                                                                                                  \
    "s_mov_b32 s5, 0; loop:" body "v_cmp_eq_u32 vcc_lo, v0, v1; s_or_b32 s5, vcc_lo, s5;"                              \
    "s_and_not1_b32 exec_lo, exec_lo, s5; s_cbranch_execnz loop; s_or_b32 exec_lo, exec_lo, s5; v_mov_b32 v2, 0"
#define IF "s_and_saveexec_b32 s6, s4;"
#define ELSE "s_xor_b32 s6, exec_lo, s6; s_and_not1_saveexec_b32 s6, s6;"
#define END_IF "s_or_b32 exec_lo, exec_lo, s6;"
    cr_expect(is_settled_low(LOOP_OF(IF END_IF)));
    cr_expect(is_settled_low(LOOP_OF(IF ELSE END_IF)));
    cr_expect(is_settled_low(LOOP_OF("s_mov_b32 s6, exec_lo; v_cmpx_eq_u32 v0, v1;" END_IF)));
    cr_expect_not(is_settled_low(LOOP_OF(IF)));
    cr_expect_not(is_settled_low(LOOP_OF(IF IF END_IF)));
    cr_expect_not(is_settled_low(LOOP_OF(IF "s_xor_b32 s6, exec_lo, s6; v_cmpx_eq_u32 v0, v1;" END_IF)));
    cr_expect_not(is_settled_low(LOOP_OF(IF "s_mov_b32 s5, 0;" END_IF)));
}

Test(spill, a_branch_on_a_whole_exec_goes_one_way) {
#define SKIPPED_BY(branch) "v_mov_b32 v2, 0;" branch " on; v_mov_b32 v2, v1; on: s_nop 0"
    cr_expect(is_settled_low(SKIPPED_BY("s_cbranch_execnz")));
    cr_expect_not(is_settled_low(SKIPPED_BY("s_cbranch_execz")));
    cr_expect_not(is_settled_low(SKIPPED_BY("v_cmpx_eq_u32 v0, v1; s_cbranch_execnz") "; s_mov_b32 exec_lo, 1"));
}

Test(spill, a_remainder_is_less_than_its_divisor) {
#define QUOTIENT(reciprocal, bits) "s_mul_hi_u32 s5, s4, " #reciprocal "; s_lshr_b32 s5, s5, " #bits ";"
#define LESS(divisor) "s_mul_i32 s5, s5, " #divisor "; s_sub_i32 s5, s4, s5; v_lshlrev_b32_e64 v2, 14, s5"
    cr_expect(is_settled_low(QUOTIENT(0xaaaaaaab, 1) LESS(3)));
    cr_expect(is_settled_low(QUOTIENT(0xaaaaaaab, 1) "s_mul_i32 s5, s5, -3; s_add_i32 s5, s5, s4; v_mov_b32 v2, s5"));
    cr_expect_not(is_settled_low(QUOTIENT(0xcccccccd, 2) LESS(5))); // 4 tiles up is the cut
    cr_expect_not(is_settled_low(QUOTIENT(0xaaaaaaaa, 1) LESS(3)));
    cr_expect_not(is_settled_low(QUOTIENT(0x55555556, 0) LESS(3))); // which is right only below 2^31
    cr_expect_not(is_settled_low(QUOTIENT(0xaaaaaaab, 2) LESS(3)));
    cr_expect_not(is_settled_low(QUOTIENT(0xaaaaaaab, 1) "s_add_i32 s4, s4, 4;" LESS(3)));
    cr_expect_not(is_settled_low(QUOTIENT(0xaaaaaaab, 1) "s_add_i32 s5, s5, 1;" LESS(3)));
}
