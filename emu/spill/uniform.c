// Says whether an instruction yields the same in every wave of a workgroup.
//
// The waves start alike but for their ids and for EXEC, since the last wave may be partial. So a lane mask is never the
// same as a number, and yet all the lanes that were launched may agree on it.
#include "emu/spill/facts.h"

static bool cell_is_uniform(const struct machine *machine, unsigned cell) {
    return cell < machine->cell_count && !(machine->summaries[cell].traits & VARIES);
}

static bool is_unanimous(const struct machine *machine, const struct isa_operand *mask) {
    uint32_t traits = mask_traits(machine, mask);
    if (isa_is_immediate(mask))
        return traits & (NO_LANES | ALL_LANES);
    return traits & (mask->file == ISA_SPECIAL && mask->index == ISA_EXEC ? EQUALS_ENTRY : UNANIMOUS);
}

// A vector op or a branch takes EXEC and VCC for masks, where a scalar op takes them for numbers.
static bool source_is_uniform(const struct machine *machine, const struct isa_inst *inst,
                              const struct isa_access *access) {
    enum isa_class class = isa_info(inst)->op_class == ISA_CLASS_DS ? ISA_CLASS_VALU : isa_info(inst)->op_class;
    bool is_mask = access->operand == ISA_IMPLICIT ? access->first == ISA_EXEC || access->first == ISA_VCC
                                                   : inst->operand[access->operand].type == ISA_MASK;
    if (is_mask && (class == ISA_CLASS_VALU || class == ISA_CLASS_CONTROL)) {
        struct isa_operand mask = isa_special(access->first, access->count);
        if (is_unanimous(machine, &mask) && (class == ISA_CLASS_VALU || mask_traits(machine, &mask) & WITHIN_ENTRY))
            return true;
        if (class == ISA_CLASS_VALU)
            return false;
    }
    for (unsigned reg = access->first; reg < access->first + access->count; reg++)
        if (!cell_is_uniform(machine, cell_of_reg(machine, reg)))
            return false;
    return true;
}

// LLVM uses plain scalar loads only for memory that does not change during the dispatch. Other code gives itself away:
// it writes through the scalar cache, or invalidates it.
static bool changes_scalar_memory(const struct isa_inst *inst) {
    const struct isa_op_info *info = isa_info(inst);
    return info->op_class == ISA_CLASS_SMEM &&
           (isa_is(inst, ISA_STORE | ISA_ATOMIC) || strstr(info->name, "_inv") || strstr(info->name, "_discard"));
}

static bool follows_from_sources(const struct machine *machine, const struct isa_inst *inst) {
    const struct isa_op_info *info = isa_info(inst);
    for (unsigned i = 0; i < 3; i++)
        if (inst->src[i].file == ISA_SPECIAL && inst->src[i].index > ISA_PRIVATE_LIMIT)
            return false;
    switch (info->op_class) {
    case ISA_CLASS_CONTROL: return isa_is(inst, ISA_BRANCH) && !strstr(info->name, "dbg");
    case ISA_CLASS_SMEM:
        return isa_is(inst, ISA_LOAD) && !machine->scalars_change && !inst->cache.glc && !inst->cache.scope;
    case ISA_CLASS_SALU:
        return !isa_is(inst, ISA_BARRIER | ISA_RELATIVE) && !isa_counters(inst) && inst->op != OP_s_getreg_b32;
    case ISA_CLASS_VALU:
        return inst->extension <= ISA_SDWA && !isa_is(inst, ISA_IGNORES_EXEC | ISA_RELATIVE) &&
               !strstr(info->name, "mbcnt") && !strstr(info->name, "permlane");
    case ISA_CLASS_DS: return machine->is_steady && machine->is_steady[machine->index];
    default: return false;
    }
}

static bool combines_unanimous_masks(const struct machine *machine, const struct isa_inst *inst) {
    switch (inst->op) {
    case EITHER_SIZE(s_mov):
    case EITHER_SIZE(s_not): return is_unanimous(machine, &inst->src[0]);
    case EITHER_SIZE(s_cselect):
        if (!cell_is_uniform(machine, ISA_REG_SCC))
            return false;
        break;
    case EITHER_SIZE(s_and):
    case EITHER_SIZE(s_and_not1):
    case EITHER_SIZE(s_or):
    case EITHER_SIZE(s_or_not1):
    case EITHER_SIZE(s_xor): break;
    default: return false;
    }
    return is_unanimous(machine, &inst->src[0]) && is_unanimous(machine, &inst->src[1]);
}

struct uniformity uniformity_of(const struct machine *machine, const struct isa_inst *inst,
                                const struct isa_access *accesses, unsigned count) {
    bool same = !machine->waves_differ;
    if (inst->op == OP_v_readlane_b32 && lane_cell(machine, inst))
        return (struct uniformity){.numbers = same && cell_is_uniform(machine, lane_cell(machine, inst))};
    for (const struct isa_access *access = accesses; same && access < accesses + count; access++)
        same = !(access->mode & ISA_READ) || source_is_uniform(machine, inst, access);
    same = same && follows_from_sources(machine, inst);
    if (isa_info(inst)->op_class == ISA_CLASS_VALU)
        return (struct uniformity){.numbers = same, .masks = same};
    return (struct uniformity){same, !machine->waves_differ && inst->dst.dwords * 32 == inst->wave_size &&
                                         combines_unanimous_masks(machine, inst)};
}

// Registers that hold nothing yet count as uniform, since no path that reads one means anything.
void describe_varying_inputs(struct machine *machine) {
    enum { GROUP_Y_AND_Z = ISA_TTMP0 + 7, GROUP_X = ISA_TTMP0 + 9 };
    const struct program *program = machine->program;
    struct summary *cells = machine->summaries;
    for (unsigned cell = program->target->sgprs; cell <= ISA_EXEC_HI; cell++)
        if (cell != ISA_VCC && cell != ISA_VCC_HI && cell != ISA_M0 && cell != GROUP_X && cell != GROUP_Y_AND_Z)
            cells[cell].traits |= VARIES;
    for (enum isa_input input = ISA_IN_GROUP_INFO; input <= ISA_IN_SCRATCH_OFFSET; input++)
        if (program->setup.input[input] >= 0)
            cells[program->setup.input[input]].traits |= VARIES;
    for (unsigned dimension = 0; dimension < program->setup.id_dimensions; dimension++)
        cells[CELL_VGPR + dimension].traits |= VARIES;
    for (uint32_t index = 0; index < program->count; index++)
        machine->scalars_change |= changes_scalar_memory(&program->instructions[index].isa);
    forget_lanes(machine, ISA_REG_VGPR, program->setup.id_dimensions);
}
