// Splits the instructions into blocks and functions, and links the blocks.
#include "emu/program/internal.h"

enum { MAX_EDGES = 1 << 24 };

struct edge {
    uint32_t from, to;
};

struct linker {
    struct program *program;
    ARRAY(struct edge) edges;
    uint32_t *first_caller, *next_caller; // lists of calling blocks by callee; an entry is the block after the call
};

static const struct instruction *last_of(const struct program *program, uint32_t block) {
    return &program->instructions[program->blocks[block].first + program->blocks[block].count - 1];
}

static uint32_t target_block(const struct program *program, const struct instruction *branch) {
    return program->instructions[program_label_index(program, branch->target)].block;
}

static bool split(struct program *program) {
    bool *starts = program_allocate(program, program->count + 1, sizeof *starts);
    if (!starts)
        return false;
    starts[0] = true;
    for (uint32_t i = 0; i < program->count; i++) {
        const struct instruction *instruction = &program->instructions[i];
        starts[i + 1] |= isa_is(&instruction->isa, ISA_BRANCH | ISA_INDIRECT | ISA_END);
        if (instruction->target && program_label_index(program, instruction->target) < program->count)
            starts[program_label_index(program, instruction->target)] = true;
        else if (instruction->target || isa_is(&instruction->isa, ISA_BRANCH))
            program_refuse(program, i, "internal error: a branch has no label to go to");
    }
    uint32_t count = 0;
    for (uint32_t i = 0; i < program->count; i++)
        count += starts[i];
    free(program->blocks);
    program->blocks = program_allocate(program, count, sizeof *program->blocks);
    program->block_count = 0;
    for (uint32_t i = 0; i < program->count && !program->failed; i++) {
        if (starts[i])
            program->blocks[program->block_count++].first = i;
        program->blocks[program->editable[i].block = program->block_count - 1].count++;
    }
    free(starts);
    return !program->failed;
}

// Until the functions are numbered, a block's `function` is an earlier block of the same one, or the block itself.
static uint32_t root(struct block *blocks, uint32_t block) {
    while (blocks[block].function != block)
        block = blocks[block].function = blocks[blocks[block].function].function;
    return block;
}

static void join(struct block *blocks, uint32_t a, uint32_t b) {
    a = root(blocks, a);
    b = root(blocks, b);
    blocks[a > b ? a : b].function = a > b ? b : a;
}

static void find_functions(struct program *program) {
    struct block *blocks = program->blocks;
    for (uint32_t i = 0; i < program->block_count; i++)
        blocks[i].function = i;
    for (uint32_t i = 0; i < program->block_count; i++) {
        const struct instruction *last = last_of(program, i);
        if (instruction_falls_through(last) && i + 1 < program->block_count)
            join(blocks, i, i + 1);
        if (last->target && !isa_is(&last->isa, ISA_CALL))
            join(blocks, i, target_block(program, last));
    }
    program->function_count = 0;
    for (uint32_t i = 0; i < program->block_count; i++)
        blocks[i].function = blocks[i].function == i ? program->function_count++ : blocks[blocks[i].function].function;
}

static void add_edge(struct linker *linker, uint32_t from, uint32_t to) {
    if (linker->edges.count == MAX_EDGES)
        program_refuse(linker->program, NO_INDEX, "its control flow has more than %d edges", MAX_EDGES);
    else if (!ARRAY_PUSH(&linker->edges, (struct edge){from, to}))
        program_out_of_memory(linker->program);
}

static bool calls_within(const struct instruction *instruction) {
    return isa_is(&instruction->isa, ISA_CALL) && instruction->target;
}

static void list_edges(struct linker *linker) {
    struct program *program = linker->program;
    for (uint32_t i = 0; i + 1 < program->block_count; i++) {
        if (!calls_within(last_of(program, i)))
            continue;
        uint32_t callee = program->blocks[target_block(program, last_of(program, i))].function;
        linker->next_caller[i + 1] = linker->first_caller[callee];
        linker->first_caller[callee] = i + 1;
    }
    for (uint32_t i = 0; i < program->block_count && !program->failed; i++) {
        const struct instruction *last = last_of(program, i);
        if (instruction_falls_through(last) && !calls_within(last) && i + 1 < program->block_count)
            add_edge(linker, i, i + 1);
        if (last->target)
            add_edge(linker, i, target_block(program, last));
        if (instruction_is_return(last))
            for (uint32_t to = linker->first_caller[program->blocks[i].function]; to; to = linker->next_caller[to])
                add_edge(linker, i, to);
    }
}

// `edges` holds all lists of successors, then all lists of predecessors.
static void store_edges(struct program *program, const struct edge *edges, size_t count) {
    free(program->edges);
    if (!(program->edges = program_allocate(program, 2 * count, sizeof *program->edges)))
        return;
    for (size_t i = 0; i < count; i++) {
        struct block *from = &program->blocks[edges[i].from];
        program->edges[i] = edges[i].to;
        if (!from->successor_count++)
            from->successors = &program->edges[i];
        program->blocks[edges[i].to].predecessor_count++;
    }
    uint32_t *end = program->edges + count;
    for (uint32_t i = 0; i < program->block_count; i++)
        program->blocks[i].predecessors = end += program->blocks[i].predecessor_count;
    for (size_t i = count; i--;)
        *(uint32_t *)--program->blocks[edges[i].to].predecessors = edges[i].from;
}

bool find_blocks(struct program *program) {
    if (!split(program))
        return false;
    find_functions(program);
    struct linker linker = {program,
                            .first_caller = program_allocate(program, program->function_count, sizeof(uint32_t)),
                            .next_caller = program_allocate(program, program->block_count, sizeof(uint32_t))};
    if (!program->failed)
        list_edges(&linker);
    if (!program->failed)
        store_edges(program, linker.edges.items, linker.edges.count);
    free(linker.edges.items);
    free(linker.first_caller);
    free(linker.next_caller);
    return !program->failed;
}
