/* An instruction's traits and register uses, in the terms of the hazard rules. */
#include "emu/isa/hazard/model.h"

#include <string.h>

/* An MFMA takes four cycles a pass. */
static unsigned mfma_passes(const struct isa_inst *inst) {
    const struct isa_op_info *info = isa_info(inst);
    if (info->matrix.m == 4)
        return 2;
    bool has_8_bit_input = info->matrix.a == ISA_F8F6F4 && (inst->cbsz < 2 || inst->blgp < 2);
    bool slow = isa_in(inst->target, GFX90A) || info->matrix.blocks > 1 || info->matrix.a == ISA_F32 || has_8_bit_input;
    return info->matrix.m / (slow ? 2 : 4);
}

static uint32_t matrix_traits(const struct isa_inst *inst, struct subject *subject) {
    const struct isa_op_info *info = isa_info(inst);
    if (!isa_is_cdna(inst->target))
        return WMMA;
    if (info->matrix.a == ISA_F64)
        return info->matrix.m == 4 ? DGEMM_4 : DGEMM_16;
    subject->passes = mfma_passes(inst);
    if (info->matrix.a == ISA_F32 && isa_in(inst->target, GFX94S))
        return subject->passes == 2 ? SGEMM_SHORT : SGEMM_LONG;
    return subject->passes == 2 ? XDL_SHORT : XDL_LONG;
}

static bool is_shifted(const struct isa_inst *inst) {
    if (inst->extension == ISA_SDWA)
        return inst->dst.select != ISA_DWORD;
    if (inst->encoding != ISA_ENC_VOP3)
        return false;
    return inst->dst.select == ISA_WORD1 || inst->op_sel & 8 ||
           (isa_is(inst, ISA_READS_DST) && (inst->op_sel & 4 || strstr(isa_info(inst)->name, "fp4")));
}

static uint32_t vector_traits(const struct isa_inst *inst) {
    bool dot = isa_is(inst, ISA_DOT) && !inst->dual_op;
    uint32_t traits = isa_is(inst, ISA_TRANS) ? TRANS : dot ? DOT : PLAIN;
    traits |=
        (inst->extension >= ISA_DPP16 ? DPP : 0) | (isa_in(inst->target, GFX94S) && is_shifted(inst) ? SHIFTED : 0);
    switch (inst->op) {
    case OP_v_div_fmas_f32:
    case OP_v_div_fmas_f64: return traits | DIV_FMAS;
    case OP_v_readlane_b32:
    case OP_v_readfirstlane_b32: return traits | READ_LANE;
    case OP_v_writelane_b32: return traits | WRITE_LANE;
    case OP_v_permlane16_b32:
    case OP_v_permlanex16_b32:
    case OP_v_permlane64_b32:
    case OP_v_permlane16_var_b32:
    case OP_v_permlanex16_var_b32:
    case OP_v_permlane16_swap_b32:
    case OP_v_permlane32_swap_b32: return traits | PERMLANE;
    default: return traits;
    }
}

static uint32_t traits_of(const struct isa_inst *inst, struct subject *subject) {
    switch (isa_info(inst)->op_class) {
    case ISA_CLASS_SALU:
    case ISA_CLASS_CONTROL: return SALU;
    case ISA_CLASS_SMEM: return SMEM;
    case ISA_CLASS_VALU: return vector_traits(inst);
    case ISA_CLASS_MATRIX: return matrix_traits(inst, subject);
    case ISA_CLASS_DS: return DS;
    case ISA_CLASS_GRAPHICS: return VMEM | WIDE_STORE;
    default:
        if (inst->data.dwords <= 2)
            return VMEM;
        return VMEM | (inst->soffset.file && !isa_is_immediate(&inst->soffset) ? OFFSET_STORE : WIDE_STORE);
    }
}

static unsigned read_role(const struct isa_inst *inst, unsigned slot) {
    if (slot == ISA_IMPLICIT)
        return IMPLIED;
    const struct isa_operand *operand = &inst->operand[slot];
    const struct isa_operand *sources = inst->dual_op && operand >= inst->dual_src ? inst->dual_src : inst->src;
    if (operand >= sources && operand < sources + 3)
        return SRC0 << (operand - sources);
    if (operand == &inst->dst)
        return isa_is(inst, ISA_READS_DST) && inst->op != OP_v_permlane64_b32 ? OTHER : KEEPS;
    return operand == &inst->data ? DATA : OTHER;
}

static void add_use(struct subject *subject, unsigned first, unsigned count, unsigned role) {
    subject->uses[subject->use_count++] = (struct use){first, count, role};
}

static bool is_float(enum isa_type type) { return type == ISA_F32 || type == ISA_F64; }

/* Dependences that pass through no register of the instruction's own. */
static void add_hidden_use(const struct isa_inst *inst, struct subject *subject) {
    unsigned hardware_register = REG_HARDWARE + (inst->imm & 63);
    if (inst->op == OP_s_setreg_b32 || inst->op == OP_s_setreg_imm32_b32)
        add_use(subject, hardware_register, 1, WRITES);
    else if (inst->op == OP_s_getreg_b32)
        add_use(subject, hardware_register, 1, IMPLIED);
    else if (inst->op == OP_s_denorm_mode)
        add_use(subject, REG_DENORM_MODE, 1, WRITES);
    else if (subject->traits & VMEM && is_float(isa_info(inst)->type))
        add_use(subject, REG_DENORM_MODE, 1, IMPLIED);
    else if (subject->traits & DGEMM)
        add_use(subject, REG_DGEMM, 1, WRITES);
    else if (inst->op == OP_v_fma_f64 || inst->op == OP_v_fmac_f64)
        add_use(subject, REG_DGEMM, 1, IMPLIED);
    else if (isa_is(inst, ISA_IGNORES_EXEC))
        add_use(subject, ISA_EXEC, 2, IMPLIED);
}

/* An image instruction's operands are not decoded, so any register may be one. */
static void add_image_uses(const struct isa_inst *inst, struct subject *subject) {
    add_use(subject, 0, inst->target->sgprs, OTHER);
    for (unsigned first = ISA_REG_VGPR; first < ISA_REG_AGPR; first += 128)
        add_use(subject, first, 128, DATA | WRITES);
}

/* The fields of s_waitcnt_depctr, in the order of the WAIT_* bits. A field of zero waits. */
static const uint16_t wait_fields[] = {0xf000, 0x0e00, 0x0002, 0x0001};
enum { WAIT_KINDS = sizeof wait_fields / sizeof *wait_fields, WAIT_FOR_NOTHING = 0xff9f };

void hazard_describe(const struct isa_inst *inst, struct subject *subject) {
    subject->inst = inst;
    subject->passes = subject->waits = subject->use_count = 0;
    subject->need = (struct hazard_need){0};
    subject->traits = traits_of(inst, subject);
    for (unsigned kind = 0; kind < WAIT_KINDS && inst->op == OP_s_waitcnt_depctr; kind++)
        subject->waits |= !(inst->imm & wait_fields[kind]) << kind;
    struct isa_access accesses[ISA_MAX_ACCESSES];
    unsigned count = isa_accesses(inst, accesses);
    for (const struct isa_access *access = accesses; access < accesses + count; access++) {
        unsigned role =
            (access->mode & ISA_WRITE ? WRITES : 0) | (access->mode & ISA_READ ? read_role(inst, access->operand) : 0);
        if (access->first != ISA_REG_SCC)
            add_use(subject, access->first, access->count, role);
    }
    add_hidden_use(inst, subject);
    if (isa_info(inst)->op_class == ISA_CLASS_GRAPHICS)
        add_image_uses(inst, subject);
}

unsigned hazard_remedies(struct hazard_need need, const struct isa_inst *inst,
                         struct isa_inst remedies[HAZARD_MAX_REMEDIES]) {
    enum { LONGEST_NOP = 8 };
    unsigned count = 0;
    int32_t wait = WAIT_FOR_NOTHING;
    for (unsigned kind = 0; kind < WAIT_KINDS; kind++)
        if (need.remedies >> kind & 1)
            wait &= ~wait_fields[kind];
    if (wait != WAIT_FOR_NOTHING)
        remedies[count++] = (struct isa_inst){.op = OP_s_waitcnt_depctr, .imm = wait};
    if (need.remedies & V_NOP)
        remedies[count++] = (struct isa_inst){.op = OP_v_nop};
    if (need.remedies & V_MOV) {
        struct isa_operand live = isa_vgpr(inst->src[0].index, 1);
        remedies[count++] = (struct isa_inst){.op = OP_v_mov_b32, .dst = live, .src = {live}};
    }
    for (int left = need.wait_states; left > 0; left -= LONGEST_NOP)
        remedies[count++] = (struct isa_inst){.op = OP_s_nop, .imm = (left < LONGEST_NOP ? left : LONGEST_NOP) - 1};
    for (unsigned i = 0; i < count; i++) {
        remedies[i].target = inst->target;
        remedies[i].wave_size = inst->wave_size;
    }
    return count;
}
