// Lets spilled stores stay outstanding from one block to the next, until a barrier, a release or the exit needs them.
//
//     copy:  global_store_b128 v1, v[4:7], s[window]
//            s_cbranch_execnz copy
//            s_waitcnt_vscnt null, 0                      ; once, and not in every turn
//            s_barrier
//
// A block inherits from the earlier ones that lead to it. What comes by a branch backwards is guessed, and a block that
// would bring more than was guessed waits at its end.
#include "emu/spill/emitter.h"

static bool spills_a_store(const struct pass *pass, const struct site *site) {
    return (site->kind == SITE_DIRECT || !isa_is(site_inst(pass, site), ISA_LOAD)) &&
           side_of_site(pass, site) != SIDE_LOW;
}

// The guess is that a loop carries a store if it has one after its last barrier.
void plan_carried_stores(struct pass *pass) {
    struct program *program = pass->program;
    if (!(pass->store_ages = program_allocate(program, program->block_count, 1)))
        return;
    memset(pass->store_ages, NOT_PENDING, program->block_count);
    const struct site *site = pass->sites.items, *sites_end = site + pass->sites.count;
    uint32_t storing = NO_INDEX; // the last block that has such a store
    for (uint32_t number = 0; number < program->block_count; number++) {
        const struct block *block = &program->blocks[number];
        for (uint32_t index = block->first; index < block->first + block->count; index++) {
            if (ends_phase(&program->instructions[index].isa) && !memory_keeps_order(program))
                storing = NO_INDEX;
            for (; site < sites_end && site->index == index; site++)
                storing = spills_a_store(pass, site) ? number : storing;
        }
        for (uint32_t i = 0; i < block->successor_count && storing != NO_INDEX; i++)
            if (block->successors[i] <= storing)
                pass->store_ages[block->successors[i]] = 0;
    }
}

uint8_t store_age_on_entry(const struct pass *pass, const struct block *block) {
    return pass->store_ages ? pass->store_ages[block - pass->program->blocks] : NOT_PENDING;
}

bool enters_with_store(const struct pass *pass, const struct block *block) {
    return store_age_on_entry(pass, block) != NOT_PENDING;
}

void end_block(struct pass *pass, const struct block *block, struct waits *waits, struct builder *builder) {
    uint32_t number = block - pass->program->blocks, count = pass->store_ages ? block->successor_count : 0;
    bool carries = count > 0;
    for (uint32_t i = 0; i < count; i++)
        carries &= block->successors[i] > number || pass->store_ages[block->successors[i]] <= waits->store_age;
    waits_end_block(waits, builder, carries);
    for (uint32_t i = 0; i < count; i++)
        pass->store_ages[block->successors[i]] = lesser(pass->store_ages[block->successors[i]], waits->store_age);
}
