// How instructions change EXEC, and what it is sure to hold and to lack.
//
// The last wave of a workgroup may start with only some of its lanes, the launched ones. A kernel can turn the others
// on and keep values in them, as a whole-wave reduction does.
#include "emu/program/internal.h"
#include "emu/program/worklist.h"

#define MASK_OP(name) OP_s_##name##_b32 : case OP_s_##name##_b64

typedef unsigned __int128 scalars; // a bit for each scalar register

// What masks hold of some set of lanes. Each property holds for each half of a wave64 mask by itself, and EXEC's own
// bits tell whether it has it.
struct cover {
    scalars full;       // has every lane of the set
    scalars completing; // has every one that EXEC lacks
};

struct masks {
    struct cover launched, wave;
    struct cover turn;  // the launched lanes that a divergent loop last went on with, or all if EXEC has had all since
    scalars ends_loop;  // has every other launched lane
    scalars confined;   // has none but launched lanes
    bool never_widened; // EXEC has been confined all along
};

static bool is_exec(const struct isa_inst *inst, const struct isa_operand *operand) {
    return operand->file == ISA_SPECIAL && operand->index == ISA_EXEC && operand->dwords * 32 == inst->wave_size;
}

static bool is_all_ones(const struct isa_operand *operand) {
    return operand->file == ISA_CONSTANT && (int32_t)operand->value == -1;
}

static scalars bits_of(const struct isa_operand *operand) {
    bool scalar = (operand->file == ISA_SGPR || operand->file == ISA_SPECIAL) && operand->index <= ISA_EXEC_HI;
    return scalar && operand->index != ISA_NULL ? (((scalars)1 << operand->dwords) - 1) << operand->index : 0;
}

static bool within(scalars set, const struct isa_operand *operand) {
    return is_all_ones(operand) || (bits_of(operand) && !(bits_of(operand) & ~set));
}

enum exec_change exec_change(const struct isa_inst *inst) {
    if (isa_info(inst)->op_class == ISA_CLASS_VALU)
        return isa_info(inst)->compares ? EXEC_NARROWS : EXEC_ANY_CHANGE;
    bool from_first = is_exec(inst, &inst->dst) && is_exec(inst, &inst->src[0]);
    bool from_either = from_first || (is_exec(inst, &inst->dst) && is_exec(inst, &inst->src[1]));
    switch (inst->op) {
    case MASK_OP(mov): return is_exec(inst, &inst->dst) && is_all_ones(&inst->src[0]) ? EXEC_WIDENS : EXEC_ANY_CHANGE;
    case MASK_OP(or_saveexec): return EXEC_WIDENS;
    case MASK_OP(and_saveexec): return EXEC_NARROWS;
    case MASK_OP(or): return from_either ? EXEC_WIDENS : EXEC_ANY_CHANGE;
    case MASK_OP(and): return from_either ? EXEC_NARROWS : EXEC_ANY_CHANGE;
    case MASK_OP(and_not1): return from_first ? EXEC_NARROWS : EXEC_ANY_CHANGE;
    default: return EXEC_ANY_CHANGE;
    }
}

// The rules are those of the masks that a compiler keeps for an if, an else and a loop.
static void step_cover(const struct isa_inst *inst, scalars written, struct cover *masks) {
    const struct isa_operand exec = isa_special(ISA_EXEC, inst->wave_size / 32), *dst = &inst->dst;
    const struct isa_operand *a = &inst->src[0], *b = &inst->src[1];
    if (is_exec(inst, b) && inst->op != OP_s_and_not1_b32 && inst->op != OP_s_and_not1_b64) {
        b = a;
        a = &exec;
    }
    const struct cover before = *masks;
    bool was_full = within(before.full, &exec), from_exec = is_exec(inst, a);
    scalars full = 0, completing = 0, saved = was_full ? bits_of(dst) : 0;
    switch (dst->dwords == exec.dwords ? inst->op : OP_invalid) {
    case MASK_OP(mov): full = within(before.full, a) ? bits_of(dst) : 0; break;
    case MASK_OP(or):
        if (within(before.full, a) || within(before.full, b) || (from_exec && within(before.completing, b)))
            full = bits_of(dst);
        else if (!is_exec(inst, dst) && (within(before.completing, a) || within(before.completing, b)))
            completing = bits_of(dst);
        break;
    case MASK_OP(xor):
        if (from_exec && is_exec(inst, dst))
            completing = was_full ? bits_of(b) : 0;
        else if (from_exec && within(before.full, b))
            completing = bits_of(dst);
        break;
    case MASK_OP(and_not1):
        if (from_exec && is_exec(inst, dst) && within(before.completing, b))
            completing = bits_of(b);
        break;
    case MASK_OP(and_saveexec): full = saved; break;
    case MASK_OP(or_saveexec): full = saved | (within(before.completing, a) ? bits_of(&exec) : 0); break;
    case MASK_OP(and_not1_saveexec): completing = within(before.completing, a) ? bits_of(dst) : 0; break;
    default: break;
    }
    masks->full = (before.full & ~written) | full;
    masks->completing = (written >> ISA_EXEC ? 0 : before.completing & ~written) | completing | masks->full;
    if (within(masks->full, &exec))
        masks->completing = ~(scalars)0;
}

static bool is_confined(scalars confined, const struct isa_operand *operand) {
    return isa_is_immediate(operand) ? operand->value == 0 : within(confined, operand);
}

// Of the registers that the instruction writes, those that get no lane which was never launched.
static scalars stay_confined(const struct isa_inst *inst, scalars confined, scalars written) {
    const struct isa_operand exec = isa_special(ISA_EXEC, inst->wave_size / 32);
    bool a = is_confined(confined, &inst->src[0]), b = is_confined(confined, &inst->src[1]);
    bool active = within(confined, &exec);
    scalars dst = bits_of(&inst->dst), saved = active ? dst : 0;
    if (isa_info(inst)->op_class == ISA_CLASS_VALU) // a comparison leaves inactive lanes zero
        return active && inst->dst.file == ISA_NONE ? written : 0;
    if (inst->op == OP_s_mov_b32 && inst->wave_size == 64) // a half must stay the half that it was
        return a && (isa_is_immediate(&inst->src[0]) || (inst->dst.index ^ inst->src[0].index) % 2 == 0) ? dst : 0;
    switch (inst->dst.dwords == exec.dwords ? inst->op : OP_invalid) {
    case MASK_OP(mov):
    case MASK_OP(and_not1): return a ? dst : 0;
    case MASK_OP(and): return a || b ? dst : 0;
    case MASK_OP(or):
    case MASK_OP(xor):
    case MASK_OP(cselect): return a && b ? dst : 0;
    case MASK_OP(and_saveexec): return saved | (a || active ? bits_of(&exec) : 0);
    case MASK_OP(and_not1_saveexec): return saved | (a ? bits_of(&exec) : 0);
    case MASK_OP(or_saveexec):
    case MASK_OP(xor_saveexec): return saved | (a && active ? bits_of(&exec) : 0);
    default: return 0;
    }
}

// A loop narrows EXEC by the mask of the lanes that have left. An `if` within it then has to restore only the turn's.
static void step_turn(const struct isa_inst *inst, scalars written, struct masks *masks) {
    const struct isa_operand exec = isa_special(ISA_EXEC, inst->wave_size / 32);
    step_cover(inst, written, &masks->turn);
    masks->ends_loop &= ~written;
    if (within(masks->turn.full, &exec))
        masks->launched.completing |= masks->ends_loop;
    bool goes_on = (inst->op == OP_s_and_not1_b32 || inst->op == OP_s_and_not1_b64) && is_exec(inst, &inst->dst) &&
                   within(masks->launched.completing, &inst->src[1]);
    if (goes_on || within(masks->launched.full, &exec)) {
        masks->turn = (struct cover){masks->launched.full | bits_of(&exec), ~(scalars)0};
        masks->ends_loop = masks->launched.completing;
    }
}

static void step(const struct isa_inst *inst, const struct effect *effect, struct masks *masks) {
    const struct isa_operand exec = isa_special(ISA_EXEC, inst->wave_size / 32);
    scalars written = (scalars)effect->writes.bits[1] << 64 | effect->writes.bits[0];
    if (!written)
        return;
    if (isa_is(inst, ISA_RELATIVE) && inst->dst.file == ISA_SGPR) // M0 picks the register
        written |= ((scalars)1 << ISA_VCC) - 1;
    masks->confined = (masks->confined & ~written) | stay_confined(inst, masks->confined, written);
    masks->never_widened &= within(masks->confined, &exec);
    step_cover(inst, written, &masks->launched);
    step_cover(inst, written, &masks->wave);
    step_turn(inst, written, masks);
}

static bool shrink(scalars *set, scalars other) {
    bool changes = *set & ~other;
    *set &= other;
    return changes;
}

// Returns whether `into` changed.
static bool join(struct masks *into, const struct masks *from) {
    bool changed = into->never_widened && !from->never_widened;
    into->never_widened &= from->never_widened;
    changed |= shrink(&into->confined, from->confined);
    changed |= shrink(&into->launched.full, from->launched.full);
    changed |= shrink(&into->launched.completing, from->launched.completing);
    changed |= shrink(&into->wave.full, from->wave.full);
    changed |= shrink(&into->wave.completing, from->wave.completing);
    changed |= shrink(&into->turn.full, from->turn.full);
    changed |= shrink(&into->turn.completing, from->turn.completing);
    changed |= shrink(&into->ends_loop, from->ends_loop);
    return changed;
}

bool find_exec(struct program *program, const struct effect *effects, struct exec_facts *before) {
    const struct isa_operand exec = isa_special(ISA_EXEC, program->wave_size / 32);
    const scalars any = ~(scalars)0;
    struct masks *entering = program_allocate(program, program->block_count, sizeof *entering);
    struct worklist list = worklist_of_all(program, false);
    const struct cover unreached = {any, any}, at_entry = {bits_of(&exec), any};
    for (uint32_t i = 0; !program->failed && i < program->block_count; i++)
        entering[i] = i ? (struct masks){unreached, unreached, unreached, any, any, true}
                        : (struct masks){at_entry, {0, 0}, at_entry, any, bits_of(&exec), true};
    for (uint32_t at; !program->failed && worklist_take(&list, &at);) {
        const struct block *block = &program->blocks[at];
        struct masks masks = entering[at];
        for (uint32_t i = block->first; i < block->first + block->count; i++) {
            before[i] = (struct exec_facts){.has_launched = within(masks.launched.full, &exec),
                                            .has_all = within(masks.wave.full, &exec),
                                            .confined = within(masks.confined, &exec),
                                            .never_widened = masks.never_widened};
            step(&program->instructions[i].isa, &effects[i], &masks);
        }
        for (uint32_t i = 0; i < block->successor_count; i++)
            if (join(&entering[block->successors[i]], &masks))
                worklist_add(&list, block->successors[i]);
    }
    free(entering);
    free(list.waiting);
    return !program->failed;
}
