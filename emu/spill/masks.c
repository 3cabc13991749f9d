// Follows lane masks far enough to know when EXEC is whole again, since only then does a write replace what is known
// about a vector register; and to know which way a branch on a constant mask goes.
#include "emu/spill/facts.h"

static unsigned mask_cells(const struct machine *machine) { return machine->program->wave_size / 32; }

uint32_t exec_traits(const struct machine *machine) {
    const struct summary *exec = &machine->summaries[ISA_EXEC];
    return exec[0].traits & exec[mask_cells(machine) - 1].traits & MASK_TRAITS & ~COMPLETES;
}

// The traits of a mask that has all that EXEC lacks of one with the traits `both`.
static uint32_t completing(uint32_t both) {
    return (both & EQUALS_ENTRY ? COMPLETES_EXEC : 0) | (both & COVERS_TURN ? COMPLETES_TURN : 0);
}

uint32_t mask_traits(const struct machine *machine, const struct isa_operand *operand) {
    uint32_t traits = MASK_TRAITS;
    if (isa_is_immediate(operand)) {
        bool all_ones = operand->file == ISA_CONSTANT && (int32_t)operand->value == -1;
        traits = all_ones ? ALL_LANES : operand->value ? 0 : WITHIN_ENTRY | NO_LANES;
    }
    for (unsigned dword = 0; dword < mask_cells(machine) && !isa_is_immediate(operand); dword++) {
        unsigned cell = cell_of(machine, operand, dword);
        traits &= cell < CELL_VGPR ? machine->summaries[cell].traits : 0;
    }
    uint32_t either = traits | exec_traits(machine);
    return traits | completing(either) | (either & EQUALS_ENTRY ? ENDS_LOOP : 0);
}

static uint32_t traits_of_and(uint32_t a, uint32_t b) {
    return a & ALL_LANES ? b : b & ALL_LANES ? a : ((a | b) & (WITHIN_ENTRY | NO_LANES)) | (a & b);
}

static uint32_t traits_of_not(uint32_t a) {
    return a & NO_LANES ? ALL_LANES : a & ALL_LANES ? WITHIN_ENTRY | NO_LANES : 0;
}

static uint32_t traits_of_or(uint32_t a, uint32_t b) {
    return (a & b) | ((a | b) & (COMPLETES | COVERS_TURN | ENDS_LOOP | (a & b & WITHIN_ENTRY ? EQUALS_ENTRY : 0)));
}

static uint32_t traits_of_or_exec(uint32_t a, uint32_t exec) {
    uint32_t covers = a & COMPLETES_TURN ? COVERS_TURN : 0;
    return a & exec & WITHIN_ENTRY ? WITHIN_ENTRY | covers | (a & COMPLETES_EXEC ? EQUALS_ENTRY : 0) : 0;
}

static bool is_exec(const struct isa_operand *operand) {
    return operand->file == ISA_SPECIAL && operand->index == ISA_EXEC;
}

// LLVM puts EXEC first in the ops that make its control flow.
static struct mask_effect scalar_effect(const struct machine *machine, const struct isa_inst *inst, uint32_t exec) {
    uint32_t a = mask_traits(machine, &inst->src[0]), b = mask_traits(machine, &inst->src[1]);
    bool on_exec = is_exec(&inst->src[0]);
    switch (inst->op) {
    case EITHER_SIZE(s_mov): return (struct mask_effect){.result = a};
    case EITHER_SIZE(s_cselect): return (struct mask_effect){.result = a & b};
    case EITHER_SIZE(s_and):
        return (struct mask_effect){.result = traits_of_and(a, b), .narrows = on_exec || is_exec(&inst->src[1])};
    case EITHER_SIZE(s_and_not1):
        return (struct mask_effect){traits_of_and(a, traits_of_not(b)), 0, on_exec, inst->src[1],
                                    on_exec ? b & COMPLETES : 0};
    case EITHER_SIZE(s_or):
        return (struct mask_effect){.result = on_exec ? traits_of_or_exec(b, a) : traits_of_or(a, b)};
    case EITHER_SIZE(s_xor):
        return (struct mask_effect){(a & b & WITHIN_ENTRY) | (on_exec ? completing(b) : 0), 0, false, inst->src[1],
                                    on_exec ? completing(a) : 0};
    case EITHER_SIZE(s_and_saveexec): return (struct mask_effect){exec, traits_of_and(a, exec), .narrows = true};
    case EITHER_SIZE(s_or_saveexec): return (struct mask_effect){exec, .exec = traits_of_or_exec(a, exec)};
    case EITHER_SIZE(s_xor_saveexec): return (struct mask_effect){exec, .exec = a & exec & WITHIN_ENTRY};
    case EITHER_SIZE(s_and_not1_saveexec):
        return (struct mask_effect){exec, a & WITHIN_ENTRY, false, inst->dst, a & COMPLETES};
    default: return (struct mask_effect){0};
    }
}

struct mask_effect mask_effect(const struct machine *machine, const struct isa_inst *inst) {
    uint32_t exec = exec_traits(machine), within = exec & WITHIN_ENTRY;
    enum isa_class class = isa_info(inst)->op_class;
    if (class == ISA_CLASS_VALU && inst->dst.file == ISA_NONE) // a comparison leaves inactive lanes zero
        return (struct mask_effect){.result = within, .exec = within, .narrows = true};
    if (class == ISA_CLASS_SALU && inst->dst.dwords == mask_cells(machine))
        return scalar_effect(machine, inst, exec);
    return (struct mask_effect){0};
}

// The lanes in EXEC become the turn's, so a mask that completes EXEC ends the loop.
static void start_turn(struct machine *machine) {
    uint32_t ends_loop = exec_traits(machine) & EQUALS_ENTRY ? ENDS_LOOP : 0;
    for (struct summary *cell = machine->summaries; cell < machine->summaries + ISA_REG_SCC; cell++) {
        cell->traits &= ~(COVERS_TURN | ENDS_LOOP);
        cell->traits |= cell->traits & EQUALS_ENTRY ? COVERS_TURN : 0;
        cell->traits |= cell->traits & (EQUALS_ENTRY | COMPLETES_EXEC) ? ENDS_LOOP : ends_loop;
    }
    for (unsigned dword = 0; dword < mask_cells(machine); dword++)
        machine->summaries[ISA_EXEC + dword].traits |= COVERS_TURN;
}

void note_whole_exec(struct machine *machine) {
    if (exec_traits(machine) & EQUALS_ENTRY)
        start_turn(machine);
}

// A loop narrows EXEC by the mask of the lanes that have left. An `if` within it then has to restore only the turn's.
void note_new_exec(struct machine *machine, const struct mask_effect *effect) {
    if (!effect->narrows)
        machine->vector_epoch = ++machine->clock;
    bool has_turn = exec_traits(machine) & COVERS_TURN;
    for (struct summary *cell = machine->summaries; cell < machine->summaries + ISA_REG_SCC; cell++)
        cell->traits = (cell->traits & ~COMPLETES) | (has_turn && cell->traits & ENDS_LOOP ? COMPLETES_EXEC : 0);
    for (unsigned dword = 0; dword < mask_cells(machine); dword++) {
        unsigned cell = cell_of(machine, &effect->parked, dword);
        if (cell < ISA_EXEC)
            machine->summaries[cell].traits |= effect->completes;
    }
    if (effect->narrows && effect->completes & COMPLETES_EXEC)
        start_turn(machine);
    note_whole_exec(machine);
}

// A wave starts with at least one lane.
struct value mask_has_lanes(uint32_t traits) {
    return value_between((traits & (EQUALS_ENTRY | ALL_LANES)) != 0, !(traits & NO_LANES));
}

// LLVM writes a branch on a constant flag as one on EXEC, which it knows to have a lane.
bool machine_may_follow(const struct machine *machine, const struct isa_inst *last, unsigned successor) {
    struct isa_operand vcc = isa_special(ISA_VCC, 2);
    struct value flag;
    switch (last->op) {
    case OP_s_cbranch_scc0:
    case OP_s_cbranch_scc1: flag = machine->summaries[ISA_REG_SCC].value; break;
    case OP_s_cbranch_vccz:
    case OP_s_cbranch_vccnz: flag = mask_has_lanes(mask_traits(machine, &vcc)); break;
    case OP_s_cbranch_execz:
    case OP_s_cbranch_execnz: flag = mask_has_lanes(exec_traits(machine)); break;
    default: return true;
    }
    bool if_set = last->op == OP_s_cbranch_scc1 || last->op == OP_s_cbranch_vccnz || last->op == OP_s_cbranch_execnz;
    return !value_is_constant(flag) || flag.min == ((successor == 1) == if_set);
}
