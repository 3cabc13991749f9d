// Finds out whether a kernel may read one of its arguments, or some fields of its dispatch packet.
//
// Arguments are reached through two pointers that a wave starts with: their own, and the dispatch packet's. A kernel
// cannot read an argument if it uses those only as the bases of scalar loads at fixed offsets that miss it.
#include "emu/packet.h"
#include "emu/passes.h"
#include "emu/program/worklist.h"

enum { POINTERS = 2 };

struct pointer {
    int reg;            // the first of its two SGPRs, or -1
    int64_t first, end; // the bytes behind it that lead to what is sought
    bool is_trusted;    // only a load at a fixed offset counts, and any other use is taken for harmless
};

static bool misses(const struct isa_inst *inst, const struct isa_access *access, const struct pointer *pointer) {
    int64_t first = inst->offset & ~3, end = first + 4 * (int64_t)inst->dst.dwords;
    bool is_base = access->operand != ISA_IMPLICIT && &inst->operand[access->operand] == &inst->base;
    bool is_fixed =
        inst->soffset.file == ISA_NONE || (inst->soffset.file == ISA_SPECIAL && inst->soffset.index == ISA_NULL);
    bool is_plain = isa_info(inst)->op_class == ISA_CLASS_SMEM && isa_is(inst, ISA_LOAD) && is_base && is_fixed &&
                    access->first == pointer->reg && access->count == 2;
    return is_plain ? end <= pointer->first || first >= pointer->end : pointer->is_trusted;
}

// `held` has a bit for each half of each pointer that may still be in its register. Returns whether `inst` is harmless.
static bool step(const struct isa_inst *inst, const struct pointer pointers[POINTERS], uint8_t *held) {
    struct isa_access accesses[ISA_MAX_ACCESSES];
    unsigned count = isa_accesses(inst, accesses), overwritten = 0;
    if (isa_is(inst, ISA_RELATIVE) || isa_info(inst)->op_class == ISA_CLASS_GRAPHICS)
        return pointers[0].is_trusted;
    for (const struct isa_access *access = accesses; access < accesses + count; access++)
        for (unsigned half = 0; half < 2 * POINTERS; half++) {
            const struct pointer *pointer = &pointers[half / 2];
            unsigned reg = pointer->reg + half % 2;
            if (!(*held >> half & 1) || reg < access->first || reg >= access->first + access->count)
                continue;
            if (access->mode & ISA_READ && !misses(inst, access, pointer))
                return false;
            overwritten |= (access->mode & ISA_WRITE ? 1U : 0) << half;
        }
    *held &= ~overwritten;
    return true;
}

// The first instruction found that may read what is sought, or NO_INDEX.
static uint32_t find_reader(struct program *program, const struct pointer pointers[POINTERS]) {
    uint32_t reader = NO_INDEX;
    if (pointers[0].reg < 0 && pointers[1].reg < 0)
        return reader;
    uint8_t *entering = program_allocate(program, program->block_count, sizeof *entering);
    struct worklist list = worklist_of_all(program, false);
    for (unsigned i = 0; i < POINTERS && entering; i++)
        entering[0] |= (pointers[i].reg >= 0 ? 3 : 0) << 2 * i;
    for (uint32_t at; reader == NO_INDEX && !program->failed && worklist_take(&list, &at);) {
        const struct block *block = &program->blocks[at];
        uint8_t held = entering[at];
        for (uint32_t i = block->first; held && reader == NO_INDEX && i < block->first + block->count; i++)
            reader = step(&program->instructions[i].isa, pointers, &held) ? NO_INDEX : i;
        for (const uint32_t *next = block->successors; next < block->successors + block->successor_count; next++) {
            if (held & ~entering[*next])
                worklist_add(&list, *next);
            entering[*next] |= held;
        }
    }
    free(entering);
    free(list.waiting);
    return reader;
}

bool may_read_argument(struct program *program, uint32_t offset, uint32_t bytes) {
    const struct isa_kernel_setup *setup = &program->setup;
    const struct pointer pointers[POINTERS] = {
        {setup->input[ISA_IN_KERNARG_PTR], .first = offset, .end = (int64_t)offset + bytes},
        {setup->input[ISA_IN_DISPATCH_PTR], .first = PACKET_KERNARG_ADDRESS, .end = PACKET_KERNARG_ADDRESS + 8},
    };
    return (setup->preload_dwords && offset < 4 * (setup->preload_offset + setup->preload_dwords)) ||
           find_reader(program, pointers) != NO_INDEX || program->failed;
}

bool may_read_edited_fields(struct program *program) {
    const struct pointer pointers[POINTERS] = {
        {program->setup.input[ISA_IN_DISPATCH_PTR], .first = PACKET_PRIVATE_SIZE, .end = PACKET_KERNARG_ADDRESS},
        {.reg = -1},
    };
    return find_reader(program, pointers) != NO_INDEX;
}

uint32_t find_ring_reader(struct program *program) {
    const struct pointer pointers[POINTERS] = {
        {program->setup.input[ISA_IN_QUEUE_PTR], QUEUE_RING_ADDRESS, QUEUE_RING_ADDRESS + 8, .is_trusted = true},
        {.reg = -1},
    };
    return find_reader(program, pointers);
}
