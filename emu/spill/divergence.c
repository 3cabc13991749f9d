// Post-dominators by the iteration of Cooper, Harvey and Kennedy, and control dependence as a walk up their tree.
#include "emu/spill/divergence.h"

#include "emu/program/worklist.h"

enum { MAX_STEPS_PER_INSTRUCTION = 64 }; // keeps the time linear

bool divergence_open(struct divergence *divergence, struct program *program) {
    *divergence = (struct divergence){program, .steps_left = (int64_t)program->count * MAX_STEPS_PER_INSTRUCTION};
    divergence->diverged = program_allocate(program, program->block_count, sizeof(bool));
    divergence->branch_done = program_allocate(program, program->block_count, sizeof(bool));
    divergence->has_left = program_allocate(program, program->block_count, sizeof(bool));
    return !program->failed;
}

void divergence_free(struct divergence *divergence) {
    free(divergence->diverged);
    free(divergence->branch_done);
    free(divergence->has_left);
    free(divergence->may_wait);
    free(divergence->meeting);
}

bool *leads_to_barriers(struct program *program) {
    bool *leads = program_allocate(program, program->block_count, sizeof *leads);
    struct worklist list = worklist_of_all(program, true);
    for (uint32_t index = 0; leads && index < program->count; index++)
        leads[program->instructions[index].block] |= isa_is(&program->instructions[index].isa, ISA_BARRIER);
    for (uint32_t at; leads && worklist_take(&list, &at);) {
        const struct block *block = &program->blocks[at];
        for (uint32_t i = 0; leads[at] && i < block->predecessor_count; i++) {
            if (!leads[block->predecessors[i]])
                worklist_add(&list, block->predecessors[i]);
            leads[block->predecessors[i]] = true;
        }
    }
    free(list.waiting);
    return leads;
}

static bool take_step(struct divergence *divergence) { return !(divergence->unknown |= --divergence->steps_left < 0); }

struct visit {
    uint32_t rank; // in the post-order of a search backwards from the exit, from 1; 0 if it never leads there
    uint32_t from, edges_done;
    bool seen;
};

// Lists the blocks by rank, and returns how many have one.
static uint32_t rank_blocks(const struct program *program, struct visit *visits, uint32_t *by_rank) {
    uint32_t exit = program->block_count, count = 0;
    for (uint32_t last = 0; last < exit; last++) {
        if (program->blocks[last].successor_count)
            continue;
        visits[last].from = exit;
        for (uint32_t at = last; at != exit;) {
            const struct block *block = &program->blocks[at];
            if (visits[at].edges_done == block->predecessor_count) {
                by_rank[count] = at;
                visits[at].rank = ++count;
                at = visits[at].from;
                continue;
            }
            uint32_t next = block->predecessors[visits[at].edges_done++];
            if (!visits[next].seen) {
                visits[next] = (struct visit){.from = at, .seen = true};
                at = next;
            }
        }
    }
    visits[exit].rank = count + 1;
    return count;
}

static uint32_t common_meeting(struct divergence *divergence, const struct visit *visits, const struct block *block) {
    const uint32_t *meeting = divergence->meeting;
    uint32_t common = block->successor_count ? NO_INDEX : divergence->program->block_count;
    for (uint32_t i = 0; i < block->successor_count && take_step(divergence); i++) {
        uint32_t other = block->successors[i];
        if (meeting[other] == NO_INDEX)
            continue;
        while (common != NO_INDEX && common != other && take_step(divergence)) {
            uint32_t *lower = visits[common].rank < visits[other].rank ? &common : &other;
            *lower = meeting[*lower];
        }
        common = other;
    }
    return common;
}

static void find_meetings(struct divergence *divergence) {
    struct program *program = divergence->program;
    struct visit *visits = program_allocate(program, program->block_count + 1, sizeof *visits);
    uint32_t *by_rank = program_allocate(program, program->block_count, sizeof *by_rank);
    uint32_t *meeting = divergence->meeting = program_allocate(program, program->block_count, sizeof *meeting);
    divergence->may_wait = leads_to_barriers(program);
    if (!(divergence->unknown |= program->failed)) {
        memset(meeting, 0xff, program->block_count * sizeof *meeting);
        uint32_t count = rank_blocks(program, visits, by_rank);
        for (bool changed = true; changed && !divergence->unknown;) {
            changed = false;
            for (uint32_t rank = count; rank-- > 0 && !divergence->unknown;) {
                uint32_t common = common_meeting(divergence, visits, &program->blocks[by_rank[rank]]);
                changed |= meeting[by_rank[rank]] != common;
                meeting[by_rank[rank]] = common;
            }
        }
    }
    free(visits);
    free(by_rank);
}

// Marks all that follows `first`. The branches among that have nothing left to mark.
static void mark_rest(struct divergence *divergence, uint32_t first, void (*marked)(void *context, uint32_t block),
                      void *context) {
    struct program *program = divergence->program;
    ARRAY(uint32_t) stack = {0};
    for (uint32_t at = first;; at = stack.items[--stack.count]) {
        if (!divergence->diverged[at])
            marked(context, at);
        for (uint32_t i = 0; !divergence->has_left[at] && i < program->blocks[at].successor_count; i++)
            divergence->unknown |= !ARRAY_PUSH(&stack, program->blocks[at].successors[i]);
        divergence->diverged[at] = divergence->branch_done[at] = divergence->has_left[at] = true;
        if (!stack.count)
            break;
    }
    free(stack.items);
}

// Waves in a loop with no way out never meet the others again.
void diverge_at(struct divergence *divergence, uint32_t block, void (*marked)(void *context, uint32_t block),
                void *context) {
    const struct block *branch = &divergence->program->blocks[block];
    if (divergence->branch_done[block])
        return;
    divergence->branch_done[block] = true;
    if (!divergence->meeting)
        find_meetings(divergence);
    if (!divergence->unknown && branch->successor_count == 2 &&
        divergence->may_wait[branch->successors[0]] != divergence->may_wait[branch->successors[1]]) {
        mark_rest(divergence, branch->successors[divergence->may_wait[branch->successors[0]]], marked, context);
        return;
    }
    for (uint32_t i = 0; i < branch->successor_count && !divergence->unknown; i++) {
        uint32_t at = branch->successors[i];
        divergence->unknown |= divergence->meeting[at] == NO_INDEX;
        for (; at != divergence->meeting[block] && take_step(divergence); at = divergence->meeting[at]) {
            if (!divergence->diverged[at])
                marked(context, at);
            divergence->diverged[at] = true;
        }
    }
}
