// What the gate lets through, table by table, and that a refusal names the instruction.
#include "emu/program/gate.h"
#include "tests/emu/sample.h"

static const char *const chips[ISA_GENERATIONS] = {"gfx90a",  "gfx942",  "gfx950", "gfx1030",
                                                   "gfx1100", "gfx1151", "gfx1201"};
#define EACH_CHIP(target)                                                                                              \
    for (const struct isa_target *target = isa_target_named(chips[0]); target;                                         \
         target = target->generation + 1 < ISA_GENERATIONS ? isa_target_named(chips[target->generation + 1]) : NULL)

static const struct isa_kernel_setup no_scratch = {.input[ISA_IN_FLAT_SCRATCH_INIT] = -1};

static bool admitted(const struct isa_target *target, struct isa_inst inst) {
    inst.target = target;
    return !objection_to_instruction(&inst, &no_scratch, true);
}

// The refusal, or "".
static const char *verdict(struct sample sample, bool spills) {
    asprintf((char **)&sample.code, "%s; s_endpgm", sample.code);
    struct program *program = sample_program(sample);
    char text[EMU_REFUSAL_TEXT_BYTES] = "";
    if (!program_admit(program, spills))
        emu_refusal_text(program->refusal, text, sizeof text);
    return strdup(text);
}

Test(gate, a_refusal_names_the_instruction_and_the_cause) {
    static const char *const rows[][3] = {
        {"gfx1201", "s_setreg_imm32_b32 hwreg(26, 0, 2), 2", "`s_setreg_imm32_b32 hwreg(26, 0, 2), 0x2`: expert sch"},
        {"gfx942", "s_setvskip s6, 0", "`s_setvskip s6, 0`: it would skip"},
        {"gfx1201", "s_alloc_vgpr 8", "`s_alloc_vgpr 8`: it may free"},
        {"gfx942", "s_setreg_b32 hwreg(HW_REG_MODE), s0", "`s_setreg_b32 hwreg(1, 0, 32), s0`: it may turn on GPR"},
        {"gfx1100", "image_load v1, v0, s[8:15] dmask:1 dim:SQ_RSRC_IMG_1D", "`image_load`: the spill cannot"},
        {"gfx1100", "lds_param_load v1, attr0.x", "`lds_param_load`: the rewriter has no model"},
        {"gfx1030", "v_mov_b32 v1, lds_direct", "this special register"},
        {"gfx1201", "s_barrier_signal m0", "any barrier but"},
        {"gfx1201", "s_barrier_wait 1", "any barrier but"},
        {"gfx90a", "s_mov_b64 flat_scratch, 0", "the base of scratch"},
        {"gfx90a", "s_mov_b32 xnack_mask_lo, 0", "this special register"},
        {"gfx942", "s_set_gpr_idx_on s4, gpr_idx(SRC0); v_readfirstlane_b32 s0, v1", "s_set_gpr_idx_on is in force"},
    };
    for (size_t i = 0; i < sizeof rows / sizeof *rows; i++)
        expect_within(verdict((struct sample){rows[i][0], rows[i][1]}, true), rows[i][2]);
    expect_within(verdict((struct sample){"gfx1030", "s_nop 0", ".amdhsa_shared_vgpr_count 1", .wave64 = true}, false),
                  "shared VGPRs");
}

Test(gate, what_compilers_emit_gets_through) {
    static const char *const rows[][3] = {
        {"gfx1100", "s_trap 2; s_sendmsg_rtn_b32 s0, sendmsg(MSG_RTN_GET_DOORBELL); s_mov_b32 ttmp2, m0;"
                    "s_sendmsg sendmsg(MSG_INTERRUPT); s_sethalt 5; s_sendmsg sendmsg(MSG_DEALLOC_VGPRS)"},
        {"gfx942", "s_setreg_b32 hwreg(HW_REG_MODE, 0, 23), s0; s_setreg_b32 hwreg(HW_REG_TRAPSTS, 0, 5), s1;"
                   "s_getreg_b32 s0, hwreg(HW_REG_HW_ID, 8, 4); s_mov_b64 s[0:1], src_shared_base; s_memtime s[0:1]"},
        {"gfx90a", "s_add_u32 flat_scratch_lo, s0, s3; s_addc_u32 flat_scratch_hi, s1, 0",
         ".amdhsa_user_sgpr_flat_scratch_init 1"},
        {"gfx1030", "s_setreg_b32 hwreg(HW_REG_FLAT_SCR_LO), s0; s_setreg_b32 hwreg(HW_REG_FLAT_SCR_HI), s1",
         ".amdhsa_user_sgpr_flat_scratch_init 1"},
        {"gfx1201", "s_barrier_signal_isfirst -1; s_barrier_wait -1; s_getreg_b32 s0, hwreg(HW_REG_SHADER_CYCLES_HI)"},
    };
    for (size_t i = 0; i < sizeof rows / sizeof *rows; i++)
        cr_expect_str_empty(verdict((struct sample){rows[i][0], rows[i][1], rows[i][2]}, true));
}

// A texture kernel with an atomic works without the shim, so pinned memory must not get it refused.
Test(gate, an_image_instruction_suits_the_atomics_pass) {
    struct sample sample = {"gfx90a", "global_atomic_smin v[2:3], v4, off; v_readfirstlane_b32 s9, v0;"
                                      "image_load v1, v0, s[8:15] dmask:1; s_endpgm"};
    char *listing = rewritten_listing(sample, (struct emu_recipe){.atomics = true});
    expect_within(listing, "global_atomic_cmpswap v8");
    expect_within(listing, "s_nop 4\nimage_load");
}

Test(gate, an_op_that_is_not_listed_is_refused) {
    bool listed[ISA_OP_COUNT] = {
#define OP(name) [OP_##name] = true,
#include "emu/program/modelled.def"
#undef OP
    };
    EACH_CHIP(target) {
        for (enum isa_op op = OP_invalid; op < ISA_OP_COUNT; op++) {
            bool follows_no_label = isa_ops[op].flags & ISA_INDIRECT && op != OP_s_setpc_b64 && op != OP_s_swappc_b64;
            if (!listed[op] || follows_no_label || isa_ops[op].op_class == ISA_CLASS_GRAPHICS)
                cr_expect_not(admitted(target, (struct isa_inst){.op = op}), "%s", isa_ops[op].name);
        }
    }
}

// The bits of one register that `op` may name, alone. Any wider field must get through just if all its bits do.
static uint32_t admitted_bits(const struct isa_target *target, enum isa_op op, unsigned id, int32_t value) {
    uint32_t bits = 0;
    for (unsigned width = 1; width <= 32; width++)
        for (unsigned first = 0; first < 32; first++) {
            struct isa_inst inst = {.op = op, .src = {isa_imm(value)}, .imm = id | first << 6 | (width - 1) << 11};
            uint32_t field = UINT32_MAX >> (32 - width) << first;
            if (width == 1)
                bits |= admitted(target, inst) ? field : 0;
            else if (admitted(target, inst) != !(field & ~bits))
                cr_assert_fail("%s: hwreg(%u, %u, %u)", target->name, id, first, width);
        }
    return bits;
}

static char *admitted_registers(const struct isa_target *target, enum isa_op op, int32_t value) {
    char *text = "";
    for (unsigned id = 0; id < 64; id++) {
        uint32_t bits = admitted_bits(target, op, id, value);
        if (bits)
            asprintf(&text, bits == UINT32_MAX ? "%s %u" : "%s %u:%x", text, id, bits);
    }
    return text;
}

Test(gate, every_field_of_every_hardware_register) {
    static const char *const readable[ISA_GENERATIONS] = {" 1 3:1ff 4 6 15",
                                                          " 1 3:1ff 4 6 15 20",
                                                          " 1 3:1ff 4 6 15 20",
                                                          " 1 3:1ff 6 15 20 21 23 24 29",
                                                          " 1 3:1ff 6 15 20 21 23 24 29",
                                                          " 1 3:1ff 6 15 20 21 23 24 29",
                                                          " 1 4:ff00 6 18:7f 19:7f 20 21 23 24 26 29 30"};
    EACH_CHIP(target) {
        bool gfx12 = target->generation == ISA_GFX12;
        const char *writable = gfx12 ? " 1:1ffffff 18:7f 19:7f" : " 1:ffffff 3:1ff";
        cr_expect_str_eq(admitted_registers(target, OP_s_getreg_b32, 0), readable[target->generation]);
        cr_expect_str_eq(admitted_registers(target, OP_s_setreg_b32, 0), writable);
        cr_expect_str_eq(admitted_registers(target, OP_s_setreg_imm32_b32, -1), writable);
        cr_expect_str_eq(admitted_registers(target, OP_s_setreg_imm32_b32, 0),
                         gfx12 ? " 1 18:7f 19:7f 26" : " 1 3:1ff");
    }
}

static char *admitted_messages(const struct isa_target *target, enum isa_op op) {
    char *text = "";
    for (int32_t message = 0; message <= UINT16_MAX && isa_has_op(target, op); message++)
        if (admitted(target, (struct isa_inst){.op = op, .imm = message}))
            asprintf(&text, "%s %d", text, message);
    return text;
}

Test(gate, every_message) {
    EACH_CHIP(target) {
        bool replies = target->generation >= ISA_GFX11;
        const char *asked = target->generation == ISA_GFX12 ? " 128 129 131 135" : replies ? " 128 129 131" : "";
        cr_expect_str_eq(admitted_messages(target, OP_s_sendmsg), replies ? " 1 3" : " 1");
        cr_expect_str_eq(admitted_messages(target, OP_s_sendmsg_rtn_b32), asked);
        cr_expect_str_eq(admitted_messages(target, OP_s_sendmsg_rtn_b64), asked);
        cr_expect_str_empty(admitted_messages(target, OP_s_sendmsghalt));
    }
}

Test(gate, every_bit_of_the_descriptor) {
    enum { SIZES = 0, ENTRY = 4, RSRC3 = 11, RSRC1, RSRC2, PROPERTIES, WORDS = 16 };
    static const uint32_t rsrc3[ISA_GENERATIONS] = {0x1003f, 0x1003f, 0x1003f, 0, 0x800003f0, 0x800003f0, 0x80000ff0};
    EACH_CHIP(target) {
        bool cdna = isa_is_cdna(target);
        uint32_t expected[WORDS] = {[SIZES... SIZES + 2] = UINT32_MAX,
                                    [ENTRY... ENTRY + 1] = UINT32_MAX,
                                    [RSRC3] = rsrc3[target->generation],
                                    [RSRC1] = cdna ? 0x04aff3ff : 0xe4aff3ff,
                                    [RSRC2] = target->generation == ISA_GFX12 ? 0x7fff9fbf : 0x7fff9fff,
                                    [PROPERTIES] = cdna ? 0xffff087f : 0xc7f};
        for (unsigned bit = 0; bit < 32 * WORDS; bit++) {
            struct isa_descriptor descriptor = {0};
            ((uint8_t *)&descriptor)[bit / 8] = 1 << bit % 8;
            cr_expect_eq(!objection_to_descriptor(target, &descriptor), expected[bit / 32] >> bit % 32 & 1,
                         "%s: bit %u", target->name, bit);
        }
    }
}
