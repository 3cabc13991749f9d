// Finds what is known about the address of every LDS access, by running the abstract machine to a fixed point.
//
// LLVM builds an if-else as two ifs: the first arm sets a flag, and after the join a branch on that flag skips the
// second. Registers that only one arm defines would be unknown for good, so such a join keeps a state for each
// predecessor.
#include "emu/spill/pass.h"

enum {
    EXACT_ROUNDS = 8,               // of a loop before its growing values are given up; a ring counter settles in fewer
    MAX_SUMMARIES = 1 << 22,        // for all blocks together
    MAX_STEPS_PER_INSTRUCTION = 64, // keeps the time linear
    CHUNK = 32,                     // cells that are compared at once
    ID_BITS = 10,
};

// One way into a block.
struct node {
    uint32_t block, rounds;
    bool reached, stale;
    bool has_one_source; // so what arrives replaces what arrived before
};

struct analysis {
    struct machine machine;
    struct node *nodes;      // in the order of their blocks
    uint32_t *first_nodes;   // for each block, and then the number of nodes
    struct summary *entries; // `cell_count` for each node
};

static struct summary *entry_of(const struct analysis *analysis, uint32_t node) {
    return analysis->entries + (size_t)node * analysis->machine.cell_count;
}

static const struct isa_inst *last_of(const struct program *program, const struct block *block) {
    return &program->instructions[block->first + block->count - 1].isa;
}

static uint32_t number_nodes(struct analysis *analysis) {
    const struct program *program = analysis->machine.program;
    uint32_t count = 0;
    for (uint32_t index = 0; index < program->block_count; index++) {
        const struct block *block = &program->blocks[index];
        bool splits = block->successor_count == 2 && block->predecessor_count == 2 && block->predecessors[0] < index &&
                      block->predecessors[1] < index;
        analysis->first_nodes[index] = count;
        for (unsigned way = 0; way <= splits; way++) {
            uint32_t from = splits || block->predecessor_count == 1 ? block->predecessors[way] : index;
            bool one_source = from < index && analysis->first_nodes[from + 1] == analysis->first_nodes[from] + 1;
            analysis->nodes[count++] = (struct node){.block = index, .has_one_source = one_source};
        }
    }
    return analysis->first_nodes[program->block_count] = count;
}

static uint32_t node_of_edge(const struct analysis *analysis, uint32_t from, uint32_t to) {
    uint32_t first = analysis->first_nodes[to];
    bool splits = analysis->first_nodes[to + 1] > first + 1;
    return first + (splits && analysis->machine.program->blocks[to].predecessors[1] == from);
}

static void describe_kernel_entry(const struct machine *machine, struct summary *cells) {
    const struct program *program = machine->program;
    for (unsigned cell = 0; cell < machine->cell_count; cell++)
        cells[cell] = (struct summary){VALUE_UNKNOWN, 0};
    for (unsigned dword = 0; dword < program->wave_size / 32; dword++)
        cells[ISA_EXEC + dword].traits = WITHIN_ENTRY | EQUALS_ENTRY;
    if (program->setup.input[ISA_IN_SCRATCH_RESOURCE] >= 0)
        cells[program->setup.input[ISA_IN_SCRATCH_RESOURCE] + 3].traits = SCRATCH_RESOURCE;

    struct value id = value_between(0, largest_workgroup(program->kernel) - 1);
    cells[CELL_VGPR].value = id;
    for (unsigned dimension = 1; dimension < program->setup.id_dimensions; dimension++)
        if (program->target->features & ISA_HAS_PACKED_IDS)
            cells[CELL_VGPR].value =
                value_or(cells[CELL_VGPR].value, value_shift_left(id, value_constant(ID_BITS * dimension)));
        else
            cells[CELL_VGPR + dimension].value = id;
}

enum way { FORWARDS, BACKWARDS, SIDEWAYS }; // the last is from the other node of the same block

static void flow_into(struct analysis *analysis, uint32_t target, enum way way) {
    const struct machine *machine = &analysis->machine;
    struct node *node = &analysis->nodes[target];
    struct summary *entry = entry_of(analysis, target);
    if (!node->reached || (node->has_one_source && way == FORWARDS)) {
        node->stale |= !node->reached || memcmp(entry, machine->summaries, machine->cell_count * sizeof *entry) != 0;
        memcpy(entry, machine->summaries, machine->cell_count * sizeof *entry);
        node->reached = true;
        return;
    }
    bool widens = way == BACKWARDS && ++node->rounds > EXACT_ROUNDS;
    for (unsigned cell = 0; cell < machine->cell_count; cell++) {
        if (cell % CHUNK == 0 && cell + CHUNK <= machine->cell_count &&
            !memcmp(entry + cell, machine->summaries + cell, CHUNK * sizeof *entry)) {
            cell += CHUNK - 1;
            continue;
        }
        struct summary old = entry[cell], arriving = machine->summaries[cell];
        if (!memcmp(&old, &arriving, sizeof old))
            continue;
        struct value joined = value_join(old.value, arriving.value);
        entry[cell].value = widens ? value_join(joined, value_widen(old.value, joined)) : joined;
        entry[cell].traits = (old.traits & arriving.traits) | ((old.traits | arriving.traits) & FROM_LDS);
        node->stale |= memcmp(&old, &entry[cell], sizeof old) != 0;
    }
}

static void enter(struct analysis *analysis, uint32_t node) {
    struct machine *machine = &analysis->machine;
    memcpy(machine->summaries, entry_of(analysis, node), machine->cell_count * sizeof(struct summary));
    machine_enter_block(machine);
}

// Always takes the first stale node, so an inner loop settles before what follows it is looked at.
static bool settle(struct analysis *analysis) {
    const struct program *program = analysis->machine.program;
    int64_t steps_left = (int64_t)program->count * MAX_STEPS_PER_INSTRUCTION;
    for (uint32_t current = 0, next; current < analysis->first_nodes[program->block_count]; current = next) {
        struct node *node = &analysis->nodes[current];
        const struct block *block = &program->blocks[node->block];
        next = current + 1;
        if ((steps_left -= node->stale ? block->count : 1) < 0)
            return false;
        if (!node->stale)
            continue;
        node->stale = false;
        enter(analysis, current);
        for (uint32_t index = block->first; index < block->first + block->count; index++)
            machine_step(&analysis->machine, index);
        for (uint32_t i = 0; i < block->successor_count; i++) {
            if (block->successor_count == 2 && !machine_may_follow(&analysis->machine, last_of(program, block), i))
                continue;
            uint32_t target = node_of_edge(analysis, node->block, block->successors[i]);
            flow_into(analysis, target, target <= current ? BACKWARDS : FORWARDS);
            if (analysis->nodes[target].stale && target < next)
                next = target;
        }
    }
    return true;
}

// With what holds on every way into it. Returns false if there is none.
static bool enter_block(struct analysis *analysis, uint32_t block) {
    uint32_t first = analysis->first_nodes[block], last = analysis->first_nodes[block + 1] - 1;
    if (last != first && analysis->nodes[last].reached) {
        enter(analysis, last);
        flow_into(analysis, first, SIDEWAYS);
    }
    enter(analysis, first);
    return analysis->nodes[first].reached;
}

static void describe_site(struct machine *machine, struct site *site) {
    const struct isa_inst *inst = &machine->program->instructions[site->index].isa;
    machine->index = site->index;
    site->lane_epoch = machine->vector_epoch;
    if (site->kind == SITE_FLAT)
        return;
    if (site_uses_m0(site)) {
        struct isa_operand m0 = isa_special(ISA_M0, 1);
        struct value lanes = value_multiply(value_between(0, inst->wave_size - 1), value_constant(site->lane_stride));
        struct fact start = machine_read(machine, &m0, 0);
        if (site->kind == SITE_LANE_INDEX && start.value.maybe > LANE_INDEX_M0_MASK)
            start = fact_of(value_and(start.value, value_constant(LANE_INDEX_M0_MASK)));
        site->base = fact_sum(start, fact_of(lanes));
        site->base.name = 0;
    } else {
        site->base = machine_read(machine, &inst->addr, 0);
    }
    if (site->base.root.name) {
        struct fact now = machine_cell(machine, site->base.root.reg);
        site->root_is_intact = now.name == site->base.root.name && now.shift == site->base.root.shift;
    }
}

static void describe_sites(struct analysis *analysis, struct pass *pass) {
    for (struct site *site = pass->sites.items, *end = site + pass->sites.count; site < end;) {
        uint32_t block = pass->program->instructions[site->index].block;
        uint32_t index = pass->program->blocks[block].first;
        bool reached = enter_block(analysis, block);
        for (; site < end && pass->program->instructions[site->index].block == block; site++) {
            if (!reached)
                continue;
            for (; index < site->index; index++)
                machine_step(&analysis->machine, index);
            describe_site(&analysis->machine, site);
        }
    }
}

// Scratch gets as many cells as there is room for.
static bool allocate(struct analysis *analysis, struct program *program) {
    struct machine *machine = &analysis->machine;
    analysis->nodes = program_allocate(program, 2 * (size_t)program->block_count, sizeof *analysis->nodes);
    analysis->first_nodes = program_allocate(program, program->block_count + 1, sizeof *analysis->first_nodes);
    if (program->failed)
        return false;
    int64_t node_count = number_nodes(analysis);
    machine->cell_agpr = CELL_VGPR + program->setup.vgprs;
    machine->cell_scratch = machine->cell_agpr + program->setup.agprs;
    int64_t room = lesser(MAX_SUMMARIES / node_count - machine->cell_scratch, MAX_SCRATCH_CELLS);
    if (room < 0)
        return false;
    machine->cell_count = machine->cell_scratch + lesser(room, program->kernel->private_size / 4);
    machine->summaries = program_allocate(program, machine->cell_count, sizeof *machine->summaries);
    machine->facts = program_allocate(program, machine->cell_count, sizeof *machine->facts);
    machine->stamps = program_allocate(program, machine->cell_count, sizeof *machine->stamps);
    analysis->entries = table_resize(program, NULL, node_count * machine->cell_count, sizeof *analysis->entries);
    return !program->failed;
}

bool analyse_addresses(struct pass *pass) {
    struct analysis analysis = {.machine = {.program = pass->program}};
    struct machine *machine = &analysis.machine;
    bool settled = allocate(&analysis, pass->program);
    if (settled) {
        describe_kernel_entry(machine, machine->summaries);
        flow_into(&analysis, 0, FORWARDS);
        if ((settled = settle(&analysis)))
            describe_sites(&analysis, pass);
        pass->keeps_order |= machine->lds_steers;
    }
    free(machine->summaries);
    free(machine->facts);
    free(machine->stamps);
    table_free(analysis.entries);
    free(analysis.nodes);
    free(analysis.first_nodes);
    return settled;
}
