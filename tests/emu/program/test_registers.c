// Temporary registers: dead ones, new ones and borrowed ones.
#include "emu/program/registers.h"
#include "tests/emu/sample.h"

// Instruction 0 is the place to edit. The rest reads the first `vgprs` and `sgprs` registers.
static struct program *crowded(struct sample sample, unsigned vgprs, unsigned sgprs) {
    char *code;
    asprintf(&code,
             "s_nop 9; n = 0; .rept %u; v_cmp_eq_u32 0, v[n]; n = n + 1; .endr;"
             "n = 0; .rept %u; s_cmp_eq_u32 s[n], 0; n = n + 1; .endr; s_endpgm",
             vgprs, sgprs);
    sample.code = code;
    sample.vgprs = (vgprs + 7) / 8 * 8;
    sample.sgprs = sgprs;
    return sample_program(sample);
}

// Takes a temporary and clears it. Returns the listing up to the original's first instruction.
static char *use_temporary(struct program *program, enum isa_file file) {
    struct builder b = edit_before(program, 0);
    emit(&b, file == ISA_VGPR ? OP_v_mov_b32 : OP_s_mov_b32, temporary(&b, file, 1), isa_imm(0));
    edit_end(&b);
    char *listing = program_listing(program);
    *strstr(listing, "\ns_nop 9") = 0;
    return listing;
}

Test(registers, a_dead_register_comes_first) {
    struct program *program = crowded((struct sample){0}, 5, 4);
    expect_listing(use_temporary(program, ISA_VGPR), "v_mov_b32_e32 v5, 0");
    cr_expect_eq(program->setup.vgprs, 8);
}

Test(registers, tuples_are_aligned_and_distinct) {
    struct program *program = crowded((struct sample){.target = "gfx942"}, 5, 5);
    struct builder b = edit_before(program, 0);
    cr_expect_eq(reserve_registers(program, ISA_SGPR, 4).index, 8);
    cr_expect_eq(temporary(&b, ISA_SGPR, 2).index, 6);
    cr_expect_eq(temporary(&b, ISA_SGPR, 2).index, 12);
    cr_expect_eq(temporary(&b, ISA_VGPR, 2).index, 6);
    cr_expect_eq(temporary(&b, ISA_VGPR, 1).index, 5);
    cr_expect_geq(program->setup.sgprs, 14);
}

Test(registers, the_descriptor_grows_while_the_largest_workgroup_fits) {
    struct program *roomy = crowded((struct sample){.target = "gfx942", .workgroup = 512}, 128, 4);
    cr_expect_eq(reserve_registers(roomy, ISA_VGPR, 1).index, 128);
    cr_expect_eq(roomy->setup.vgprs, 132);
    struct program *tight = crowded((struct sample){.target = "gfx942", .workgroup = 1024}, 128, 4);
    cr_expect_eq(reserve_registers(tight, ISA_VGPR, 1).file, ISA_NONE);
}

Test(registers, the_descriptor_grows_within_the_budget) {
    struct program *program = crowded((struct sample){.target = "gfx942"}, 56, 72);
    program->budget = (struct emu_registers){64, 80};
    cr_expect_eq(reserve_registers(program, ISA_VGPR, 8).index, 56);
    cr_expect_eq(reserve_registers(program, ISA_SGPR, 2).index, 72);
    cr_expect_not(program->met_budget);
    cr_expect_eq(reserve_registers(program, ISA_VGPR, 1).file, ISA_NONE);
    cr_expect_eq(reserve_registers(program, ISA_SGPR, 1).file, ISA_NONE);
    cr_expect(program->met_budget && program->setup.vgprs == 64 && program->setup.counted_sgprs == 80);
}

Test(registers, gfx90a_takes_no_sgprs_for_what_it_has_room_for) {
    struct sample sample = {.target = "gfx90a:xnack-", .directives = ".amdhsa_reserve_flat_scratch 0"};
    struct program *program = crowded(sample, 8, 78);
    make_room_for_vcc(program);
    cr_expect_eq(reserve_registers(program, ISA_VGPR, 1).index, 8);
    cr_expect_eq(program->setup.counted_sgprs, 80);
}

Test(registers, a_vgpr_is_borrowed_behind_the_frame) {
    struct program *program = crowded((struct sample){.directives = ".amdhsa_private_segment_fixed_size 40"}, 256, 4);
    expect_listing(
        use_temporary(program, ISA_VGPR),
        "scratch_store_b32 off, v0, off offset:40; v_mov_b32_e32 v0, 0; scratch_load_b32 v0, off, off offset:40;"
        "s_waitcnt vmcnt(0); s_waitcnt_vscnt null, 0x0");
    cr_expect(program->setup.scratch);
    cr_expect_eq(program->descriptor.private_segment_size, 48);
}

Test(registers, gfx90a_is_first_pointed_at_its_scratch) {
    struct sample sample = {
        .target = "gfx90a", .directives = ".amdhsa_user_sgpr_private_segment_buffer 1", .workgroup = 1024};
    expect_listing(use_temporary(crowded(sample, 128, 8), ISA_VGPR),
                   "s_and_b32 flat_scratch_hi, s1, 0xffff; s_add_u32 flat_scratch_lo, s0, s5;"
                   "s_addc_u32 flat_scratch_hi, flat_scratch_hi, 0; s_mov_b32 s8, 0; scratch_store_dword off, v0, s8;"
                   "v_mov_b32_e32 v0, 0; scratch_load_dword v0, off, s8; s_waitcnt vmcnt(0)");
}

Test(registers, a_kernel_without_a_scratch_address_gets_one_and_its_inputs_stay_in_place) {
    struct sample sample = {.target = "gfx90a",
                            .directives = ".amdhsa_user_sgpr_kernarg_segment_ptr 1;"
                                          ".amdhsa_system_sgpr_workgroup_id_y 1",
                            .workgroup = 1024};
    struct program *program = crowded(sample, 128, 8);
    expect_within(use_temporary(program, ISA_VGPR),
                  "s_and_b32 flat_scratch_hi, s3, 0xffff\ns_add_u32 flat_scratch_lo, s2, s6\n"
                  "s_addc_u32 flat_scratch_hi, flat_scratch_hi, 0\ns_mov_b32 s2, s4\ns_mov_b32 s3, s5\n");
    cr_expect(program->setup.input[ISA_IN_FLAT_SCRATCH_INIT] == 2 && program->setup.input[ISA_IN_GROUP_X] == 4);
}

Test(registers, an_sgpr_is_borrowed_into_a_lane) {
    expect_listing(use_temporary(crowded((struct sample){0}, 5, 106), ISA_SGPR),
                   "v_writelane_b32 v5, s0, 0; s_mov_b32 s0, 0; v_readlane_b32 s0, v5, 0");
}

Test(registers, a_full_scratch_leaves_no_place_to_save) {
    struct program *program =
        crowded((struct sample){.directives = ".amdhsa_private_segment_fixed_size 131000"}, 256, 4);
    struct builder b = edit_before(program, 0);
    temporary(&b, ISA_VGPR, 1);
    cr_assert_not(program_commit(program));
    expect_within(program->refusal->cause, "no VGPR is free");
}
