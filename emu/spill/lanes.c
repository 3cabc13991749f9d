// Follows the scalars that the compiler keeps in single lanes of a VGPR when it runs out of SGPRs.
//
//     v_writelane_b32 v255, s19, 6   ...   v_readlane_b32 s4, v255, 6        ; s4 is what s19 was
#include "emu/spill/facts.h"

static bool names_a_lane(const struct isa_inst *inst) {
    return inst->src[1].file == ISA_CONSTANT && inst->src[1].value < inst->wave_size;
}

// The cell of the VGPR's lane 0, or 0 if its lanes have no cells.
static unsigned first_lane_cell(const struct machine *machine, unsigned reg) {
    for (unsigned holder = 0; holder < machine->holder_count; holder++)
        if (machine->lane_holders[holder] == reg)
            return machine->cell_lanes + holder * machine->program->wave_size;
    return 0;
}

unsigned choose_lane_holders(struct machine *machine) {
    const struct program *program = machine->program;
    for (uint32_t index = 0; index < program->count && machine->holder_count < MAX_LANE_HOLDERS; index++) {
        const struct isa_inst *inst = &program->instructions[index].isa;
        if (inst->op == OP_v_writelane_b32 && !first_lane_cell(machine, ISA_REG_VGPR + inst->dst.index))
            machine->lane_holders[machine->holder_count++] = ISA_REG_VGPR + inst->dst.index;
    }
    return machine->holder_count * program->wave_size;
}

static void set_lane(struct machine *machine, unsigned cell, struct summary summary) {
    machine->summaries[cell] = summary;
    machine->written[cell / PIECE_CELLS] = true;
}

void forget_lanes(struct machine *machine, unsigned first_reg, unsigned count) {
    for (unsigned holder = 0; holder < machine->holder_count; holder++)
        for (unsigned lane = 0; machine->lane_holders[holder] - first_reg < count && lane < machine->program->wave_size;
             lane++)
            set_lane(machine, machine->cell_lanes + holder * machine->program->wave_size + lane,
                     (struct summary){VALUE_UNKNOWN, .traits = VARIES});
}

unsigned lane_cell(const struct machine *machine, const struct isa_inst *inst) {
    if ((inst->op != OP_v_readlane_b32 && inst->op != OP_v_writelane_b32) || !names_a_lane(inst))
        return 0;
    unsigned first =
        first_lane_cell(machine, ISA_REG_VGPR + (inst->op == OP_v_readlane_b32 ? inst->src[0] : inst->dst).index);
    return first ? first + inst->src[1].value : 0;
}

void write_lane(struct machine *machine, const struct isa_inst *inst, unsigned cell) {
    struct fact scalar = machine_read(machine, &inst->src[0], 0);
    set_lane(machine, cell,
             (struct summary){scalar.value, .traits = machine->waves_differ ? VARIES : scalar.traits & VARIES});
}
