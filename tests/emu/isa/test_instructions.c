// Building instructions, and what they read, write and wait for. tests/emu/isa compares the encodings with LLVM's.
#include "tests/emu/sample.h"

#define V(index) isa_vgpr(index, 1)
#define S(index) isa_sgpr(index, 1)
#define INST(name, ...)                                                                                                \
    ((struct isa_inst){.target = isa_target_named(name), .wave_size = name[3] == '9' ? 64 : 32, .op = __VA_ARGS__})

static struct isa_inst complete(struct isa_inst inst) {
    const char *why;
    cr_assert(isa_complete(&inst, &why), "%s: %s", isa_info(&inst)->name, why);
    return inst;
}

// The instruction's text, or why it is refused.
static const char *outcome(struct isa_inst inst) {
    static char text[ISA_TEXT_BYTES];
    const char *why;
    return isa_complete(&inst, &why) ? isa_print(&inst, text) : why;
}

#define expect_outcome(inst, text) cr_expect_str_eq(outcome(inst), text)

Test(instructions, the_shortest_encoding_that_fits) {
    expect_outcome(INST("gfx1100", OP_v_add_nc_u32, .dst = V(0), .src = {S(1), V(2)}), "v_add_nc_u32_e32 v0, s1, v2");
    expect_outcome(INST("gfx1100", OP_v_add_nc_u32, .dst = V(0), .src = {V(2), isa_imm(-17)}),
                   "v_add_nc_u32_e64 v0, v2, 0xffffffef");
    expect_outcome(INST("gfx942", OP_v_add_nc_u32, .dst = V(0), .src = {isa_imm(-16), V(2)}),
                   "v_add_u32_e32 v0, -16, v2");
    expect_outcome(INST("gfx1201", OP_v_fmac_f32, .dst = V(0), .src = {V(1), V(2)}), "v_fmac_f32_e32 v0, v1, v2");
    expect_outcome(INST("gfx1100", OP_v_mov_b16, .dst = V(200), .src = {V(1)}), "v_mov_b16_e64 v200.l, v1.l");
}

Test(instructions, offsets_are_never_cut) {
    static const struct {
        const char *target;
        enum isa_op op;
        int32_t least, most;
    } ranges[] = {
        {"gfx942", OP_buffer_load_b32, 0, 4095},      {"gfx1100", OP_buffer_load_b32, 0, 4095},
        {"gfx1201", OP_buffer_load_b32, 0, 0x7fffff}, {"gfx90a", OP_global_load_b32, -4096, 4095},
        {"gfx1030", OP_global_load_b32, -2048, 2047}, {"gfx1201", OP_global_load_b32, -0x800000, 0x7fffff},
        {"gfx1030", OP_flat_load_b32, 0, 2047},       {"gfx1100", OP_flat_load_b32, 0, 4095},
        {"gfx1100", OP_ds_load_b32, 0, 65535},
    };
    for (size_t row = 0; row < sizeof ranges / sizeof *ranges; row++) {
        struct isa_inst inst = INST(ranges[row].target, ranges[row].op, .dst = V(0));
        if (inst.op == OP_buffer_load_b32)
            inst.base = isa_sgpr(4, 4);
        else
            inst.addr = isa_vgpr(2, inst.op == OP_ds_load_b32 ? 1 : 2);
        int32_t offsets[] = {ranges[row].least, ranges[row].most, ranges[row].least - 1, ranges[row].most + 1};
        for (unsigned i = 0; i < 4; i++) {
            inst.offset = offsets[i];
            cr_expect_eq(!strcmp(outcome(inst), "the offset does not fit"), i >= 2, "row %zu: %s", row, outcome(inst));
        }
    }
    struct isa_inst pair =
        INST("gfx1100", OP_ds_load_2addr_stride64_b64, .dst = isa_vgpr(0, 4), .addr = V(4), .offset2 = 255 * 512);
    expect_outcome(pair, "ds_load_2addr_stride64_b64 v[0:3], v4 offset1:255");
    pair.offset = 8;
    expect_outcome(pair, "the offset does not fit");
    expect_outcome(INST("gfx1100", OP_s_branch, .imm = 32768), "the immediate does not fit");
}

Test(instructions, what_the_hardware_cannot_do_is_refused) {
    expect_outcome(INST("gfx950", OP_v_mfma_f32_16x16x8_xf32), "the target has no such op");
    expect_outcome(INST("gfx942", OP_v_add_nc_u32, .dst = V(0), .src = {V(2), isa_imm(100)}),
                   "this encoding takes no literal");
    expect_outcome(INST("gfx942", OP_v_add_nc_u32, .dst = V(0), .src = {S(1), S(2)}),
                   "too many scalar sources for one vector op");
    expect_outcome(INST("gfx1100", OP_s_add_u32, .dst = S(0), .src = {isa_imm(100), isa_imm(101)}),
                   "src[1] does not fit");
    expect_outcome(INST("gfx1100", OP_s_mov_b64, .dst = isa_sgpr(0, 2), .src = {isa_imm(-100)}), "src[0] does not fit");
    expect_outcome(INST("gfx1100", OP_s_mov_b64, .dst = isa_sgpr(1, 2), .src = {isa_imm(0)}),
                   "a scalar register tuple is misaligned");
    expect_outcome(INST("gfx942", OP_s_mov_b32, .dst = S(102), .src = {isa_imm(0)}), "dst does not fit");
    expect_outcome(INST("gfx942", OP_ds_load_b64, .dst = isa_vgpr(1, 2), .addr = V(0)),
                   "a vector register tuple must start at an even register");
    expect_outcome(INST("gfx1100", OP_ds_load_b32, .dst = isa_register(ISA_AGPR, 0, 1), .addr = V(0)),
                   "dst does not fit");
    expect_outcome(INST("gfx1201", OP_global_load_b32, .dst = V(0), .addr = isa_vgpr(2, 2), .cache.glc = true),
                   "the target has no such cache bits for this op");
    expect_outcome(INST("gfx1100", OP_buffer_atomic_add_u32, .dst = V(1), .data = V(2), .base = isa_sgpr(0, 4)),
                   "an atomic returns in its data registers");
}

Test(instructions, an_edit_replaces_the_decoded_bytes) {
    static const uint32_t with_unused_bits = 0xbe884710; // s_getpc_b64, whose source field means nothing
    struct isa_inst inst;
    uint32_t words[ISA_MAX_BYTES / 4];
    cr_assert_eq(isa_decode(isa_target_named("gfx1100"), 32, &with_unused_bits, 4, &inst), 4);
    cr_expect(isa_encode(&inst, (uint8_t *)words, NULL) == 4 && words[0] == with_unused_bits);
    inst.dst.index = 2;
    cr_expect(isa_encode(&inst, (uint8_t *)words, NULL) == 4 && words[0] == 0xbe824700);
}

Test(instructions, a_cut_instruction_does_not_decode) {
    struct isa_inst inst = complete(INST("gfx1201", OP_v_add3_u32, .dst = V(0), .src = {V(1), V(2), isa_imm(1000)})),
                    cut;
    for (size_t size = 0; size < 12; size++)
        cr_expect(!isa_decode(inst.target, 32, inst.words, size, &cut) && cut.op == OP_invalid);
}

Test(instructions, constants_take_their_operands_type) {
    struct isa_operand minus_two = {.file = ISA_CONSTANT, .index = 245};
    struct isa_inst half = complete(INST("gfx1100", OP_v_ldexp_f16, .dst = V(0), .src = {minus_two, isa_imm(-1)}));
    struct isa_inst twice =
        complete(INST("gfx1100", OP_v_add_f64, .dst = isa_vgpr(0, 2), .src = {minus_two, isa_imm(0x4059000000000000)}));
    cr_expect(half.src[0].value == 0xc000 && half.src[1].value == 0xffffffff);
    cr_expect(twice.src[0].value == 0xc000000000000000 && twice.words[2] == 0x40590000);
}

Test(instructions, gfx10_scratch_has_two_kinds_of_off) {
    for (unsigned with_address = 0; with_address < 2; with_address++) {
        struct isa_inst built = complete(INST("gfx1030", OP_scratch_load_b32, .dst = V(0),
                                              .addr = with_address ? V(1) : (struct isa_operand){0})),
                        decoded;
        cr_assert(isa_decode(built.target, 32, built.words, built.size, &decoded));
        cr_expect(decoded.base.file == ISA_NONE && decoded.addr.dwords == with_address);
    }
}

Test(instructions, a_compare_and_swap_has_one_meaning) {
    expect_outcome(INST("gfx1100", OP_ds_cmpstore_b32, .addr = V(0), .data = V(1), .data2 = V(2)),
                   "ds_cmpstore_b32 v0, v1, v2");
    expect_outcome(INST("gfx1030", OP_ds_cmpstore_b32, .addr = V(0), .data = V(1), .data2 = V(2)),
                   "ds_cmpst_b32 v0, v2, v1");
}

Test(instructions, scopes_become_each_generations_bits) {
    static const char *const rows[][3] = {
        {"gfx90a", "off", "off glc"},
        {"gfx942", "off sc0", "off sc0 sc1"},
        {"gfx1030", "off glc", "off glc dlc"},
        {"gfx1100", "off glc", "off glc"},
        {"gfx1201", "off scope:SCOPE_SE", "off scope:SCOPE_SYS"},
    };
    for (size_t row = 0; row < sizeof rows / sizeof *rows; row++) {
        struct isa_inst load = INST(rows[row][0], OP_global_load_b32, .dst = V(0), .addr = isa_vgpr(2, 2));
        isa_set_scope(&load, ISA_SCOPE_GROUP);
        cr_expect_str_eq(strstr(outcome(load), "off"), rows[row][1]);
        isa_set_scope(&load, ISA_SCOPE_SYSTEM);
        cr_expect_str_eq(strstr(outcome(load), "off"), rows[row][2]);
        cr_expect_eq(isa_scope(&load), ISA_SCOPE_SYSTEM);
    }
}

// Each access as mode, first register and count.
static const char *accesses_of(struct isa_inst inst) {
    static char text[256];
    struct isa_access accesses[ISA_MAX_ACCESSES];
    inst = complete(inst);
    for (unsigned i = 0, length = 0, count = isa_accesses(&inst, accesses); i < count; i++)
        length += sprintf(text + length, "%s%s%u+%u", i ? " " : "",
                          (const char *[]){"", "r", "w", "rw"}[accesses[i].mode], accesses[i].first, accesses[i].count);
    return text;
}

Test(instructions, implicit_and_partial_accesses) {
    cr_expect_str_eq(
        accesses_of(INST("gfx942", OP_s_and_saveexec_b64, .dst = isa_sgpr(0, 2), .src = {isa_special(ISA_VCC, 2)})),
        "w0+2 r106+2 rw126+2 w128+1");
    cr_expect_str_eq(accesses_of(INST("gfx1100", OP_v_cmpx_eq_u32, .src = {V(0), V(1)})), "r256+1 r257+1 rw126+1");
    cr_expect_str_eq(accesses_of(INST("gfx1100", OP_ds_load_u16_d16_hi, .dst = V(0), .addr = V(1))),
                     "rw256+1 r257+1 r126+1");
    cr_expect_str_eq(
        accesses_of(INST("gfx1100", OP_v_writelane_b32, .dst = V(0), .src = {isa_special(ISA_NULL, 1), S(3)})),
        "rw256+1 r3+1");
    cr_expect_str_eq(accesses_of(INST("gfx942", OP_global_load_lds_dword, .addr = isa_vgpr(0, 2))),
                     "r256+2 r126+2 r124+1");
    cr_expect_str_eq(accesses_of(INST("gfx942", OP_v_add_f16, .dst = V(0), .src = {V(1), V(1)})),
                     "w256+1 r257+1 r257+1 r126+2");
    cr_expect_str_eq(accesses_of(INST("gfx1030", OP_v_add_f16, .dst = V(0), .src = {V(1), V(1)})),
                     "rw256+1 r257+1 r257+1 r126+1");
}

Test(instructions, waits_fold_and_fit) {
    static const uint8_t counts[ISA_COUNTERS] = {[ISA_CNT_LOAD] = 40, 17,          100,        ISA_NO_WAIT,
                                                 ISA_NO_WAIT,         ISA_NO_WAIT, ISA_NO_WAIT};
    static const char *const rows[][3] = {
        {"gfx942", "s_waitcnt vmcnt(17) lgkmcnt(14)"},
        {"gfx1030", "s_waitcnt vmcnt(40) lgkmcnt(62)", "s_waitcnt_vscnt null, 0x11"},
        {"gfx1100", "s_waitcnt vmcnt(40) lgkmcnt(62)", "s_waitcnt_vscnt null, 0x11"},
        {"gfx1201", "s_wait_loadcnt_dscnt 0x283e", "s_wait_storecnt 0x11"},
    };
    for (size_t row = 0; row < sizeof rows / sizeof *rows; row++) {
        struct isa_inst waits[ISA_MAX_WAITS];
        unsigned count = isa_make_waits(isa_target_named(rows[row][0]), 64, counts, waits);
        cr_assert_eq(count, rows[row][2] ? 2 : 1);
        for (unsigned i = 0; i < count; i++)
            expect_outcome(waits[i], rows[row][1 + i]);
    }
    struct isa_inst store = INST("gfx1100", OP_flat_store_b32, .addr = isa_vgpr(0, 2), .data = V(2));
    cr_expect_eq(isa_counters(&store), 1 << ISA_CNT_STORE | 1 << ISA_CNT_DS);
    store.target = isa_target_named("gfx942");
    cr_expect_eq(isa_counters(&store), 1 << ISA_CNT_LOAD | 1 << ISA_CNT_DS);
}
