// How instructions change EXEC, and where it is sure to hold every lane that the wave started with.
#include "emu/program/internal.h"
#include "emu/program/worklist.h"

#define MASK_OP(name) OP_s_##name##_b32 : case OP_s_##name##_b64

typedef unsigned __int128 scalars; // a bit for each scalar register

// Both properties hold for each half of a wave64 mask by itself.
struct masks {
    scalars full;       // has every lane; EXEC's own bits tell whether it does
    scalars completing; // has every lane that EXEC lacks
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
    case MASK_OP(or_saveexec): return EXEC_WIDENS;
    case MASK_OP(and_saveexec): return EXEC_NARROWS;
    case MASK_OP(or): return from_either ? EXEC_WIDENS : EXEC_ANY_CHANGE;
    case MASK_OP(and): return from_either ? EXEC_NARROWS : EXEC_ANY_CHANGE;
    case MASK_OP(and_not1): return from_first ? EXEC_NARROWS : EXEC_ANY_CHANGE;
    default: return EXEC_ANY_CHANGE;
    }
}

// The rules are those of the masks that a compiler keeps for an if, an else and a loop.
static void step(const struct isa_inst *inst, const struct effect *effect, struct masks *masks) {
    scalars written = (scalars)effect->writes.bits[1] << 64 | effect->writes.bits[0];
    if (!written)
        return;
    const struct isa_operand exec = isa_special(ISA_EXEC, inst->wave_size / 32), *dst = &inst->dst;
    const struct isa_operand *a = &inst->src[0], *b = &inst->src[1];
    if (is_exec(inst, b) && inst->op != OP_s_and_not1_b32 && inst->op != OP_s_and_not1_b64) {
        b = a;
        a = &exec;
    }
    const struct masks before = *masks;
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

bool find_full_exec(struct program *program, const struct effect *effects, bool *full_before) {
    const struct isa_operand exec = isa_special(ISA_EXEC, program->wave_size / 32);
    struct masks *entering = program_allocate(program, program->block_count, sizeof *entering);
    struct worklist list = worklist_of_all(program, false);
    if (!program->failed) {
        memset(entering, 0xff, program->block_count * sizeof *entering);
        entering[0].full = bits_of(&exec);
    }
    for (uint32_t at; !program->failed && worklist_take(&list, &at);) {
        const struct block *block = &program->blocks[at];
        struct masks masks = entering[at];
        for (uint32_t i = block->first; i < block->first + block->count; i++) {
            full_before[i] = within(masks.full, &exec);
            step(&program->instructions[i].isa, &effects[i], &masks);
        }
        for (uint32_t i = 0; i < block->successor_count; i++) {
            struct masks *next = &entering[block->successors[i]];
            if (next->full & ~masks.full || next->completing & ~masks.completing)
                worklist_add(&list, block->successors[i]);
            next->full &= masks.full;
            next->completing &= masks.completing;
        }
    }
    free(entering);
    free(list.waiting);
    return !program->failed;
}
