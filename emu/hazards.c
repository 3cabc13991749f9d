// Adds the no-ops and waits that the hardware needs between instructions. It runs after every other pass.
//
//     v_readlane_b32 s4, v9, 0                  v_readlane_b32 s4, v9, 0
//     buffer_load_dword v0, v1, s[8:11], s4     s_nop 4
//                                               buffer_load_dword v0, v1, s[8:11], s4
//
// Original instructions are checked like inserted ones: an edit can bring two of them closer, and code that was built
// for another chip may need longer distances. Each added instruction is tagged with the name of its rule.
#include "emu/isa/hazard.h"
#include "emu/passes.h"
#include "emu/program/builder.h"
#include "emu/program/foreign.h"

#include <stdlib.h>

// Hazards fade, so a long block's state this far in is mostly the same whatever came before it.
enum { FADED = 32 };

struct entry {
    struct hazard_state state;  // of all paths into the block that are known so far; it only grows
    struct hazard_state *faded; // at the last visit, if the block is long
    bool settled;
};

// Returns whether the rest of the block would go as it did at the last visit.
static bool repeats(struct entry *entry, const struct hazard_state *state) {
    if (entry->faded && !memcmp(entry->faded, state, sizeof *state))
        return true;
    if (entry->faded || (entry->faded = malloc(sizeof *state)))
        memcpy(entry->faded, state, sizeof *state);
    return false;
}

// Finds the block's needs under its present entry state. Returns whether that unsettled it or an earlier block.
static bool settle(const struct program *program, uint32_t index, struct entry *entries, struct hazard_need *needs) {
    const struct block *block = &program->blocks[index];
    struct hazard_state state = entries[index].state;
    entries[index].settled = true;
    for (uint32_t i = block->first; i < block->first + block->count; i++) {
        if (i == block->first + FADED && repeats(&entries[index], &state))
            return false;
        needs[i] = hazard_mend(&state, &program->instructions[i].isa, program->xnack);
        // gfx12 remembers for good which SGPRs a vector op has read, and unread code may have read any.
        if (instruction_is_foreign(&program->instructions[i]) && program->target->generation >= ISA_GFX12)
            memset(state.watched, 0xff, sizeof state.watched);
    }
    bool again = false;
    for (uint32_t i = 0; i < block->successor_count; i++) {
        uint32_t successor = block->successors[i];
        if (hazard_join(&entries[successor].state, &state)) {
            entries[successor].settled = false;
            again |= successor <= index;
        }
    }
    return again;
}

static void insert(struct program *program, uint32_t index, struct hazard_need need) {
    struct isa_inst remedies[HAZARD_MAX_REMEDIES];
    unsigned count = hazard_remedies(need, &program->instructions[index].isa, remedies);
    struct builder builder = edit_before(program, index);
    builder.tag = need.rule;
    for (unsigned i = 0; i < count; i++)
        emit_inst(&builder, remedies[i]);
    edit_end(&builder);
}

bool hazard_pass(struct program *program) {
    struct entry *entries = table_resize(program, NULL, program->block_count, sizeof *entries);
    struct hazard_need *needs = program_allocate(program, program->count, sizeof *needs);
    for (bool again = !program->failed; again;) {
        again = false;
        for (uint32_t block = 0; block < program->block_count; block++)
            if (!entries[block].settled)
                again |= settle(program, block, entries, needs);
    }
    for (uint32_t index = 0; index < program->count && !program->failed; index++)
        if (needs[index].rule)
            insert(program, index, needs[index]);
    for (uint32_t block = 0; entries && block < program->block_count; block++)
        free(entries[block].faded);
    table_free(entries);
    free(needs);
    return !program->failed;
}
