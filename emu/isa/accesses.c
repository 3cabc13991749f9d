/* The registers that an instruction reads and writes. */
#include "emu/isa/tables.h"

#define FOLDED __attribute__((always_inline)) static inline

struct list {
    const struct isa_inst *inst;
    struct isa_access *accesses;
    unsigned count;
};

FOLDED void add(struct list *list, unsigned first, unsigned count, unsigned mode, unsigned operand) {
    if (mode)
        list->accesses[list->count++] = (struct isa_access){first, count, mode, operand};
}

static bool keeps_part_of_dst(const struct isa_inst *inst) {
    const struct isa_op_info *info = isa_info(inst);
    if (info->op_class == ISA_CLASS_MATRIX)
        return isa_in(inst->target, GFX11S) && isa_is_16_bit(info->matrix.c);
    if (isa_is(inst, ISA_D16))
        return info->bytes % 4 != 0;
    /* DPP disables a lane that is masked out or whose source is missing. */
    return isa_is(inst, ISA_READS_DST) || inst->extension >= ISA_DPP16 ||
           (inst->dst.select != ISA_DWORD && inst->dst_unused == ISA_UNUSED_PRESERVE);
}

FOLDED unsigned operand_mode(const struct isa_inst *inst, const struct isa_operand *operand) {
    if (operand == &inst->dst)
        return keeps_part_of_dst(inst) ? ISA_READ | ISA_WRITE : ISA_WRITE;
    if (operand == &inst->sdst || (operand == &inst->dual_dst && inst->dual_op))
        return ISA_WRITE;
    if ((operand == &inst->src[0] && isa_is(inst, ISA_WRITES_SRC0)) ||
        (operand == &inst->addr && isa_has_quirk(isa_info(inst), WRITES_ADDRESS)))
        return ISA_READ | ISA_WRITE;
    return ISA_READ;
}

FOLDED void add_operand(struct list *list, unsigned slot) {
    const struct isa_operand *operand = &list->inst->operand[slot];
    unsigned mode = operand_mode(list->inst, operand), index = operand->index;
    if (isa_is_vector(operand))
        add(list, (operand->file == ISA_AGPR ? ISA_REG_AGPR : ISA_REG_VGPR) + index, operand->dwords, mode, slot);
    else if (index <= ISA_EXEC_HI && index != ISA_NULL)
        add(list, index, operand->dwords, mode, slot);
    else if (index == ISA_VCCZ || index == ISA_EXECZ)
        add(list, index == ISA_VCCZ ? ISA_VCC : ISA_EXEC, list->inst->wave_size / 32, mode, slot);
    else if (index == ISA_SCC || index == ISA_LDS_DIRECT)
        add(list, index == ISA_SCC ? ISA_REG_SCC : ISA_M0, 1, mode, slot);
}

static unsigned mode_of(bool reads, bool writes) { return (reads ? ISA_READ : 0) | (writes ? ISA_WRITE : 0); }

/* gfx12's STATE_PRIV shows SCC. */
static bool reads_scc(const struct isa_inst *inst) {
    enum { STATE_PRIV = 4 };
    return isa_is(inst, ISA_READS_SCC) ||
           (inst->op == OP_s_getreg_b32 && (inst->imm & 63) == STATE_PRIV && isa_in(inst->target, GFX12));
}

FOLDED void add_implicit(struct list *list) {
    const struct isa_inst *inst = list->inst;
    const struct isa_op_info *info = isa_info(inst);
    unsigned mask_dwords = inst->wave_size / 32;
    bool per_lane = info->op_class >= ISA_CLASS_VALU && !isa_is(inst, ISA_IGNORES_EXEC);
    bool sized_by_op = info->op_class == ISA_CLASS_SALU && inst->dst.file && inst->src[0].file;
    add(list, ISA_EXEC, sized_by_op ? inst->dst.dwords : mask_dwords,
        mode_of(per_lane || isa_is(inst, ISA_READS_EXEC), isa_is(inst, ISA_WRITES_EXEC)), ISA_IMPLICIT);
    add(list, ISA_VCC, mask_dwords, mode_of(isa_is(inst, ISA_READS_VCC), false), ISA_IMPLICIT);
    add(list, ISA_REG_SCC, 1, mode_of(reads_scc(inst), isa_is(inst, ISA_WRITES_SCC)), ISA_IMPLICIT);
    add(list, ISA_M0, 1, mode_of(isa_is(inst, ISA_READS_M0) || inst->lds || inst->gds, isa_has_quirk(info, WRITES_M0)),
        ISA_IMPLICIT);
    if (inst->target->generation == ISA_GFX90A &&
        (info->op_class == ISA_CLASS_FLAT || info->op_class == ISA_CLASS_SCRATCH))
        add(list, ISA_FLAT_SCRATCH_LO, 2, ISA_READ, ISA_IMPLICIT);
}

unsigned isa_accesses(const struct isa_inst *restrict inst, struct isa_access accesses[restrict ISA_MAX_ACCESSES]) {
    struct list list = {inst, accesses, 0};
#pragma GCC unroll 16 /* a constant slot folds most of its tests away */
    for (unsigned slot = 0; slot < ISA_OPERANDS; slot++)
        if (inst->operand[slot].file != ISA_NONE && !isa_is_immediate(&inst->operand[slot]))
            add_operand(&list, slot);
    add_implicit(&list);
    return list.count;
}

void isa_registers(const struct isa_inst *inst, struct isa_regs *reads, struct isa_regs *writes) {
    struct isa_access accesses[ISA_MAX_ACCESSES];
    unsigned count = isa_accesses(inst, accesses);
    *reads = *writes = (struct isa_regs){0};
    for (const struct isa_access *access = accesses; access < accesses + count; access++) {
        if (access->mode & ISA_READ)
            isa_regs_add(reads, access->first, access->count);
        if (access->mode & ISA_WRITE)
            isa_regs_add(writes, access->first, access->count);
    }
}
