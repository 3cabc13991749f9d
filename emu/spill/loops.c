// Tarjan's way: a depth-first search, and then from the innermost headers outwards, each loop shrinks into its header.
// A loop with a second entry counts as entered where the search came in.
#include "emu/spill/loops.h"

struct visit {
    uint32_t first, last; // its number in the search, from 1, and the highest among its descendants
    uint32_t from, edges_done;
    uint32_t shrunk_into; // a header, or itself
};

struct search {
    struct loop_nest *nest;
    struct visit *visits;
    uint32_t *by_number, *pending;
    uint32_t entered, left, pending_count;
};

static bool ends_with_call(const struct program *program, uint32_t block) {
    return isa_is(&last_of_block(program, block)->isa, ISA_CALL);
}

uint32_t local_successor(const struct program *program, uint32_t block, uint32_t number) {
    if (ends_with_call(program, block))
        return number == 0 && block + 1 < program->block_count ? block + 1 : NO_INDEX;
    if (instruction_is_return(last_of_block(program, block)) || number >= program->blocks[block].successor_count)
        return NO_INDEX;
    return program->blocks[block].successors[number];
}

static void enter(struct search *search, uint32_t block, uint32_t from) {
    search->by_number[search->entered++] = block;
    search->visits[block] = (struct visit){.first = search->entered, .from = from, .shrunk_into = block};
}

static void search_from(struct search *search, uint32_t root) {
    enter(search, root, NO_INDEX);
    for (uint32_t at = root; at != NO_INDEX;) {
        struct visit *visit = &search->visits[at];
        uint32_t next = local_successor(search->nest->program, at, visit->edges_done++);
        if (next == NO_INDEX) {
            visit->last = search->entered;
            search->nest->postorder[search->left++] = at;
            at = visit->from;
        } else if (!search->visits[next].first) {
            enter(search, next, at);
            at = next;
        }
    }
}

static uint32_t outermost_so_far(struct visit *visits, uint32_t block) {
    while (visits[block].shrunk_into != block)
        block = visits[block].shrunk_into = visits[visits[block].shrunk_into].shrunk_into;
    return block;
}

static void take_in(struct search *search, uint32_t header, uint32_t block) {
    struct visit *visits = search->visits;
    struct nested_block *blocks = search->nest->blocks;
    if (visits[block].first < visits[header].first || visits[block].first > visits[header].last)
        return;
    blocks[header].header = header;
    block = outermost_so_far(visits, block);
    if (block == header)
        return;
    *(blocks[block].header == block ? &blocks[block].outer : &blocks[block].header) = header;
    visits[block].shrunk_into = header;
    search->pending[search->pending_count++] = block;
}

static void gather_loop(struct search *search, uint32_t header) {
    const struct program *program = search->nest->program;
    search->pending[search->pending_count++] = header;
    while (search->pending_count) {
        uint32_t block = search->pending[--search->pending_count];
        if (block && ends_with_call(program, block - 1))
            take_in(search, header, block - 1);
        for (uint32_t i = 0; i < program->blocks[block].predecessor_count; i++) {
            uint32_t from = program->blocks[block].predecessors[i];
            if (!ends_with_call(program, from) && !instruction_is_return(last_of_block(program, from)))
                take_in(search, header, from);
        }
    }
}

bool loop_nest_find(struct loop_nest *nest, struct program *program) {
    uint32_t count = program->block_count;
    *nest = (struct loop_nest){program, program_allocate(program, count, sizeof *nest->blocks),
                               program_allocate(program, count, sizeof *nest->postorder)};
    struct search search = {nest, .visits = program_allocate(program, count, sizeof *search.visits),
                            .by_number = program_allocate(program, count, sizeof *search.by_number),
                            .pending = program_allocate(program, count, sizeof *search.pending)};
    if (!program->failed) {
        for (uint32_t block = 0; block < count; block++) {
            nest->blocks[block] = (struct nested_block){.header = NO_INDEX, .outer = NO_INDEX};
            if (!search.visits[block].first)
                search_from(&search, block);
        }
        for (uint32_t number = count; number-- > 0;)
            gather_loop(&search, search.by_number[number]);
        for (uint32_t number = 0; number < count; number++) {
            struct nested_block *block = &nest->blocks[search.by_number[number]];
            block->depth = block->outer == NO_INDEX ? 0 : nest->blocks[block->outer].depth + 1;
        }
    }
    free(search.visits);
    free(search.by_number);
    free(search.pending);
    return !program->failed;
}

void loop_nest_free(struct loop_nest *nest) {
    free(nest->blocks);
    free(nest->postorder);
}

bool loop_holds(const struct loop_nest *nest, uint32_t header, uint32_t block) {
    uint32_t around = nest->blocks[block].header;
    if (around != NO_INDEX && nest->blocks[around].depth > MAX_LOOP_DEPTH)
        return false;
    while (around != NO_INDEX && nest->blocks[around].depth > nest->blocks[header].depth)
        around = nest->blocks[around].outer;
    return around == header;
}
