// The operations, operands, hardware registers, messages and descriptor bits that the passes account for.
// Each table lists what is let through, so whatever a new chip adds is refused until someone has thought about it.
#include "emu/program/modelled.h"

#include "emu/isa/tables.h"

#include <string.h>

enum { MODELLED_GENERATIONS = GFX90A | GFX942 | GFX950 | GFX10 | GFX11 | GFX115 | GFX12 };

// ---- Hardware registers

enum { HW_MODE = 1, HW_TRAPSTS = 3, HW_SCRATCH_LO = 20, HW_SCRATCH_HI, HW_SCHED_MODE = 26 };
enum { MODE_GPR_INDEX = 1 << 27, MODE_VSKIP = 1 << 28 };
#define WHOLE UINT32_MAX

// Left out are those that show what a rewrite changes: STATUS (SCC, VCCZ, scratch), the register allocation, the wait
// counters and the samples of the PC. The spill and TF32 passes refuse a read of LDS_ALLOC themselves.
// clang-format off
static const struct hardware_register {
    uint8_t generations, id;
    uint32_t readable, writable;
    uint32_t clearable; // by a constant; such bits are zero when a wave starts
} hardware_registers[] = {
    {BEFORE_12, HW_MODE,       WHOLE, 0x00ffffff, WHOLE}, // float modes and traps
    {GFX12,     HW_MODE,       WHOLE, 0x01ffffff, WHOLE}, // and scalar prefetch
    {BEFORE_12, HW_TRAPSTS,    0x1ff, 0x1ff, 0},          // the exceptions raised
    {CDNA,      4,             WHOLE, 0, 0},              // HW_ID
    {GFX12,     4,             0xff00, 0, 0},             // STATE_PRIV, which __smid() of ROCm 7.2 takes for HW_ID
    {ALL,       6,             WHOLE, 0, 0},              // LDS_ALLOC
    {BEFORE_12, 15,            WHOLE, 0, 0},              // SH_MEM_BASES
    {GFX12,     18,            0x7f,  0x7f, 0},           // EXCP_FLAG_USER
    {GFX12,     19,            0x7f,  0x7f, 0},           // TRAP_CTRL: the float traps
    {GFX94S,    20,            WHOLE, 0, 0},              // XCC_ID
    {GFX10,     HW_SCRATCH_LO, WHOLE, WHOLE, 0},          // see sets_up_scratch()
    {GFX10,     HW_SCRATCH_HI, WHOLE, WHOLE, 0},
    {FROM_11,   HW_SCRATCH_LO, WHOLE, 0, 0},
    {FROM_11,   HW_SCRATCH_HI, WHOLE, 0, 0},
    {RDNA,      23,            WHOLE, 0, 0},              // HW_ID1
    {RDNA,      24,            WHOLE, 0, 0},              // HW_ID2
    {GFX12,     HW_SCHED_MODE, WHOLE, 0, WHOLE},
    {RDNA,      29,            WHOLE, 0, 0},              // SHADER_CYCLES
    {GFX12,     30,            WHOLE, 0, 0},              // its high half
};
// clang-format on

struct field {
    unsigned id, shift;
    uint32_t mask;
};

static struct field field_of(const struct isa_inst *inst) {
    unsigned shift = inst->imm >> 6 & 31, width = (inst->imm >> 11 & 31) + 1;
    return (struct field){inst->imm & 63, shift, UINT32_MAX >> (32 - width) << shift};
}

static struct hardware_register register_of(const struct isa_inst *inst) {
    for (size_t i = 0; i < sizeof hardware_registers / sizeof *hardware_registers; i++)
        if (hardware_registers[i].id == field_of(inst).id && isa_in(inst->target, hardware_registers[i].generations))
            return hardware_registers[i];
    return (struct hardware_register){0};
}

static bool is_setreg(const struct isa_inst *inst) {
    return inst->op == OP_s_setreg_b32 || inst->op == OP_s_setreg_imm32_b32;
}

// A borrowed VGPR is saved where FLAT_SCRATCH points. Before it was architected, a kernel that asks for the input
// points it at its wave's share, in just this way.
static bool sets_up_scratch(const struct isa_inst *inst, const struct isa_kernel_setup *setup) {
    bool by_sum = inst->op == (inst->dst.index == ISA_FLAT_SCRATCH_LO ? OP_s_add_u32 : OP_s_addc_u32);
    return setup->input[ISA_IN_FLAT_SCRATCH_INIT] >= 0 &&
           (isa_in(inst->target, GFX10) ? inst->op == OP_s_setreg_b32 && field_of(inst).mask == WHOLE
                                        : isa_in(inst->target, GFX90A) && by_sum);
}

static const char moves_scratch[] = "it moves the base of scratch, where inserted code saves registers";

static const char *objection_to_setreg(const struct isa_inst *inst, const struct isa_kernel_setup *setup) {
    struct field field = field_of(inst);
    struct hardware_register known = register_of(inst);
    uint32_t value = inst->op == OP_s_setreg_imm32_b32 ? (uint32_t)inst->src[0].value << field.shift : WHOLE;
    uint32_t unknown = field.mask & ~known.writable & ~(known.clearable & ~value);
    if ((field.id == HW_SCRATCH_LO || field.id == HW_SCRATCH_HI) && isa_in(inst->target, RDNA))
        return !unknown && sets_up_scratch(inst, setup) ? NULL : moves_scratch;
    if (!unknown)
        return NULL;
    if (field.id == HW_MODE && isa_is_cdna(inst->target) && unknown & (MODE_GPR_INDEX | MODE_VSKIP))
        return "it may turn on GPR indexing or VSKIP, which would apply to inserted instructions too";
    if (field.id == HW_SCHED_MODE && isa_in(inst->target, GFX12))
        return "expert scheduling turns off interlocks that inserted code counts on";
    return "the rewriter has no model of what writing these bits of a hardware register does";
}

uint32_t mode_bits_set_by(const struct isa_inst *inst) {
    if (is_setreg(inst))
        return field_of(inst).id == HW_MODE ? field_of(inst).mask : 0;
    return inst->op == OP_s_round_mode ? 0x0f : inst->op == OP_s_denorm_mode ? 0xf0 : 0;
}

bool watches_float_exceptions(const struct isa_inst *inst) {
    return (inst->op == OP_s_getreg_b32 && field_of(inst).id == HW_TRAPSTS) ||
           mode_bits_set_by(inst) & MODE_FLOAT_TRAPS;
}

// ---- Messages

static const struct {
    uint8_t generations;
    bool replies;
    uint8_t number;
} messages[] = {
    {ALL, false, 1},      // INTERRUPT
    {FROM_11, false, 3},  // DEALLOC_VGPRS, which the spill takes out
    {FROM_11, true, 128}, // GET_DOORBELL
    {FROM_11, true, 129}, // GET_DDID
    {FROM_11, true, 131}, // GET_REALTIME
    {GFX12, true, 135},   // GET_SE_AID_ID
};

static bool is_known_message(const struct isa_inst *inst) {
    for (size_t i = 0; i < sizeof messages / sizeof *messages; i++)
        if (messages[i].number == inst->imm && messages[i].replies == (inst->op != OP_s_sendmsg) &&
            isa_in(inst->target, messages[i].generations))
            return true;
    return false;
}

// ---- Instructions

static const bool modelled[ISA_OP_COUNT] = {
#define OP(name) [OP_##name] = true,
#include "emu/program/modelled.def"
#undef OP
};

static const char *objection_to_op(enum isa_op op) {
    switch (op) {
    case OP_s_setvskip: return "it would skip inserted vector instructions, but not the scalar ones among them";
    case OP_s_alloc_vgpr: return "it may free the VGPRs that inserted code uses";
    case OP_s_icache_inv: return "code that the kernel changes would not be the copy that runs";
    default: return "the rewriter has no model of this instruction";
    }
}

static const char *objection_to_special(const struct isa_inst *inst, const struct isa_operand *operand,
                                        const struct isa_kernel_setup *setup) {
    switch (operand->index) {
    case ISA_VCC ... ISA_EXEC_HI:
    case ISA_SHARED_BASE ... ISA_PRIVATE_LIMIT:
    case ISA_VCCZ ... ISA_SCC: return NULL;
    case ISA_FLAT_SCRATCH_LO ... ISA_FLAT_SCRATCH_HI:
        return (operand != &inst->dst && operand != &inst->sdst) || sets_up_scratch(inst, setup) ? NULL : moves_scratch;
    default: return "the rewriter has no model of this special register";
    }
}

static const char *objection_to_form(const struct isa_inst *inst, const struct isa_kernel_setup *setup) {
    static const char other_barrier[] = "the rewriter has no model of any barrier but the workgroup's";
    switch (inst->op) {
    case OP_s_setreg_b32:
    case OP_s_setreg_imm32_b32: return objection_to_setreg(inst, setup);
    case OP_s_getreg_b32:
        return field_of(inst).mask & ~register_of(inst).readable
                   ? "a rewrite may change what these bits of a hardware register hold"
                   : NULL;
    case OP_s_sendmsg:
    case OP_s_sendmsg_rtn_b32:
    case OP_s_sendmsg_rtn_b64: return is_known_message(inst) ? NULL : "the rewriter has no model of this message";
    case OP_s_barrier_signal:
    case OP_s_barrier_signal_isfirst:
    case OP_s_get_barrier_state:
        return isa_is_immediate(&inst->src[0]) && (int32_t)inst->src[0].value == -1 ? NULL : other_barrier;
    case OP_s_barrier_wait: return (int16_t)inst->imm == -1 ? NULL : other_barrier;
    default: return NULL;
    }
}

const char *objection_to_instruction(const struct isa_inst *inst, const struct isa_kernel_setup *setup, bool spills) {
    if (!modelled[inst->op])
        return objection_to_op(inst->op);
    // gfx12 has counters for samples alone, which nothing here follows. It needs no pass but the spill.
    if (isa_info(inst)->op_class == ISA_CLASS_GRAPHICS && (spills || isa_in(inst->target, GFX12)))
        return "the spill cannot tell which registers and memory an image instruction uses";
    for (const struct isa_operand *operand = inst->operand; operand < inst->operand + ISA_OPERANDS; operand++) {
        const char *objection = operand->file == ISA_SPECIAL ? objection_to_special(inst, operand, setup) : NULL;
        if (objection)
            return objection;
    }
    return objection_to_form(inst, setup);
}

// ---- The descriptor

enum word { RSRC1, RSRC2, RSRC3, PROPERTIES, PRELOAD, WORDS };

// A row with an objection only gives a refusal its name.
// clang-format off
static const struct {
    uint8_t generations, word, first, count;
    const char *objection;
} descriptor_fields[] = {
    {ALL,       RSRC1,       0, 10, NULL}, // register counts
    {ALL,       RSRC1,      12,  8, NULL}, // float modes
    {ALL,       RSRC1,      21,  1, NULL}, // DX10_CLAMP; gfx12: round-robin scheduling
    {ALL,       RSRC1,      23,  1, NULL}, // IEEE; gfx12: no performance counters
    {ALL,       RSRC1,      26,  1, NULL}, // FP16_OVFL
    {RDNA,      RSRC1,      29,  3, NULL}, // WGP mode, the order of samples among loads, forward progress
    {ALL,       RSRC2,       0,  6, NULL}, // scratch, user SGPRs
    {BEFORE_12, RSRC2,       6,  1, NULL}, // the trap handler, which the firmware decides
    {GFX12,     RSRC2,       6,  1, "its descriptor turns on dynamic VGPRs, and inserted code needs fixed ones"},
    {ALL,       RSRC2,       7,  6, NULL}, // system SGPRs, work-item ids
    {ALL,       RSRC2,      15,  9, NULL}, // an LDS size, which the packet's replaces
    {ALL,       RSRC2,      24,  7, NULL}, // arithmetic traps
    {CDNA,      RSRC3,       0,  6, NULL}, // the first AGPR
    {CDNA,      RSRC3,      16,  1, NULL}, // tgsplit, which the spill refuses
    {GFX10_11,  RSRC3,       0,  4, "its descriptor asks for shared VGPRs, which lie where new ones would"},
    {GFX11S,    RSRC3,       4,  6, NULL}, // instruction prefetch
    {GFX12,     RSRC3,       4,  8, NULL},
    {FROM_11,   RSRC3,      31,  1, NULL}, // it has image instructions
    {ALL,       PROPERTIES,  0,  7, NULL}, // user SGPRs
    {RDNA,      PROPERTIES, 10,  1, NULL}, // wave32
    {ALL,       PROPERTIES, 11,  1, NULL}, // a dynamic stack
    {CDNA,      PRELOAD,     0, 16, NULL},
};
// clang-format on

const char *objection_to_descriptor(const struct isa_target *target, const struct isa_descriptor *descriptor) {
    static const char *const unknown[WORDS] = {
#define UNKNOWN(word) "the rewriter has no model of a bit in its descriptor's " word
        UNKNOWN("compute_pgm_rsrc1"), UNKNOWN("compute_pgm_rsrc2"), UNKNOWN("compute_pgm_rsrc3"),
        UNKNOWN("kernel_code_properties"), UNKNOWN("kernarg_preload")};
    static const struct isa_descriptor zeros;
    if (!isa_in(target, MODELLED_GENERATIONS))
        return "the rewriter has no model of its generation of chips";
    uint32_t left[WORDS] = {descriptor->rsrc1, descriptor->rsrc2, descriptor->rsrc3, descriptor->properties,
                            descriptor->preload};
    for (size_t i = 0; i < sizeof descriptor_fields / sizeof *descriptor_fields; i++) {
        const typeof(*descriptor_fields) *field = &descriptor_fields[i];
        uint32_t mask = isa_in(target, field->generations) ? ((UINT32_C(1) << field->count) - 1) << field->first : 0;
        if (field->objection && left[field->word] & mask)
            return field->objection;
        left[field->word] &= ~mask;
    }
    for (unsigned word = 0; word < WORDS; word++)
        if (left[word])
            return unknown[word];
    bool reserved = memcmp(descriptor->reserved0, zeros.reserved0, sizeof zeros.reserved0) != 0 ||
                    memcmp(descriptor->reserved1, zeros.reserved1, sizeof zeros.reserved1) != 0 ||
                    memcmp(descriptor->reserved2, zeros.reserved2, sizeof zeros.reserved2) != 0;
    return reserved ? UNKNOWN("reserved bytes") : NULL;
}
