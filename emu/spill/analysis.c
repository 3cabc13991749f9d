// Finds what is known about the address of every LDS access, by running the abstract machine to a fixed point.
//
// LLVM builds an if-else as two ifs: the first arm sets a flag, and after the join a branch on that flag skips the
// second. Registers that only one arm defines would be unknown for good, so such a join keeps a state for each
// predecessor.
#include "emu/spill/divergence.h"
#include "emu/spill/pass.h"
#include "emu/spill/states.h"

enum {
    EXACT_ROUNDS = 8,               // of a loop before its growing values are given up; a ring counter settles in fewer
    MAX_STEPS_PER_INSTRUCTION = 64, // keeps the time linear
};

// One way into a block.
struct node {
    uint32_t block, rounds;
    bool reached, stale;
    bool has_one_source; // so what arrives replaces what arrived before
};

struct analysis {
    struct machine machine;
    struct node *nodes;    // in the order of their blocks
    uint32_t *first_nodes; // for each block, and then the number of nodes
    struct states entries; // one for each node
    struct divergence divergence;
    uint32_t next; // no node before it is stale
};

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

void describe_kernel_entry(struct machine *machine) {
    struct summary *cells = machine->summaries;
    const struct program *program = machine->program;
    for (unsigned cell = 0; cell < machine->cell_count; cell++)
        cells[cell] = (struct summary){.value = VALUE_UNKNOWN};
    for (unsigned dword = 0; dword < program->wave_size / 32; dword++)
        cells[ISA_EXEC + dword].traits = WITHIN_ENTRY | EQUALS_ENTRY;
    if (program->setup.input[ISA_IN_SCRATCH_RESOURCE] >= 0)
        cells[program->setup.input[ISA_IN_SCRATCH_RESOURCE] + 3].traits = SCRATCH_RESOURCE;

    struct value id = value_between(0, largest_workgroup(program->kernel) - 1);
    cells[CELL_VGPR].value = id;
    cells[CELL_VGPR].swizzle = machine->swizzles ? swizzle_of_id(machine->swizzles) : 0;
    for (unsigned dimension = 1; dimension < program->setup.id_dimensions; dimension++)
        if (program->target->features & ISA_HAS_PACKED_IDS)
            cells[CELL_VGPR].value =
                value_or(cells[CELL_VGPR].value, value_shift_left(id, value_constant(ID_BITS * dimension)));
        else
            cells[CELL_VGPR + dimension].value = id;
    describe_varying_inputs(machine);
}

enum way { FORWARDS, BACKWARDS, SIDEWAYS }; // the last is from the other node of the same block

static void flow_into(struct analysis *analysis, uint32_t target, enum way way) {
    struct node *node = &analysis->nodes[target];
    if (!node->reached || (node->has_one_source && way == FORWARDS))
        node->stale |= states_replace(&analysis->entries, target);
    else
        node->stale |= states_join(&analysis->entries, target, way == BACKWARDS && ++node->rounds > EXACT_ROUNDS);
    node->reached = true;
}

static void enter(struct analysis *analysis, uint32_t node) {
    states_load(&analysis->entries, node);
    machine_enter_block(&analysis->machine);
    analysis->machine.waves_differ = analysis->divergence.diverged[analysis->nodes[node].block];
}

static void revisit(void *context, uint32_t block) {
    struct analysis *analysis = context;
    for (uint32_t node = analysis->first_nodes[block]; node < analysis->first_nodes[block + 1]; node++)
        if ((analysis->nodes[node].stale = analysis->nodes[node].reached))
            analysis->next = lesser(analysis->next, node);
}

// Always takes the first stale node, so an inner loop settles before what follows it is looked at.
static bool settle(struct analysis *analysis) {
    const struct program *program = analysis->machine.program;
    int64_t steps_left = (int64_t)program->count * MAX_STEPS_PER_INSTRUCTION;
    for (uint32_t current = 0; current < analysis->first_nodes[program->block_count]; current = analysis->next) {
        struct node *node = &analysis->nodes[current];
        const struct block *block = &program->blocks[node->block];
        analysis->next = current + 1;
        if ((steps_left -= node->stale ? block->count : 1) < 0 || analysis->entries.full)
            return false;
        if (!node->stale)
            continue;
        node->stale = false;
        enter(analysis, current);
        for (uint32_t index = block->first; index < block->first + block->count; index++)
            machine_step(&analysis->machine, index);
        if (block->successor_count > 1 && analysis->machine.step_varies)
            diverge_at(&analysis->divergence, node->block, revisit, analysis);
        for (uint32_t i = 0; i < block->successor_count; i++) {
            if (block->successor_count == 2 && !machine_may_follow(&analysis->machine, last_of(program, block), i))
                continue;
            uint32_t target = node_of_edge(analysis, node->block, block->successors[i]);
            flow_into(analysis, target, target <= current ? BACKWARDS : FORWARDS);
            if (analysis->nodes[target].stale)
                analysis->next = lesser(analysis->next, target);
        }
    }
    return !analysis->entries.full;
}

// Leaves what holds on every way into a site's block in its first node.
static bool join_ways(struct analysis *analysis, const struct pass *pass) {
    for (const struct site *site = pass->sites.items; site < pass->sites.items + pass->sites.count; site++) {
        uint32_t block = pass->program->instructions[site->index].block;
        uint32_t first = analysis->first_nodes[block], last = analysis->first_nodes[block + 1] - 1;
        if (last == first || !analysis->nodes[last].reached)
            continue;
        enter(analysis, last);
        flow_into(analysis, first, SIDEWAYS);
        analysis->nodes[last].reached = false;
    }
    return !analysis->entries.full;
}

struct fact site_base(struct machine *machine, const struct site *site) {
    const struct isa_inst *inst = &machine->program->instructions[site->index].isa;
    if (!site_uses_m0(site))
        return machine_read(machine, &inst->addr, 0);
    struct isa_operand m0 = isa_special(ISA_M0, 1);
    struct value lanes = value_multiply(value_between(0, inst->wave_size - 1), value_constant(site->lane_stride));
    struct fact start = machine_read(machine, &m0, 0);
    if (site->kind == SITE_LANE_INDEX && start.value.maybe > LANE_INDEX_M0_MASK)
        start = fact_of(value_and(start.value, value_constant(LANE_INDEX_M0_MASK)));
    struct fact base = fact_sum(start, fact_of(lanes));
    base.name = 0;
    return base;
}

static void describe_site(struct machine *machine, struct site *site) {
    machine->index = site->index;
    site->lane_epoch = machine->vector_epoch;
    if (site->kind == SITE_FLAT)
        return;
    site->base = site_base(machine, site);
    if (site->base.root.name) {
        struct fact now = machine_cell(machine, site->base.root.reg);
        site->root_is_intact = now.name == site->base.root.name && now.shift == site->base.root.shift;
    }
}

static void describe_sites(struct analysis *analysis, struct pass *pass) {
    for (struct site *site = pass->sites.items, *end = site + pass->sites.count; site < end;) {
        uint32_t block = pass->program->instructions[site->index].block;
        uint32_t index = pass->program->blocks[block].first;
        bool reached = analysis->nodes[analysis->first_nodes[block]].reached;
        enter(analysis, analysis->first_nodes[block]);
        for (; site < end && pass->program->instructions[site->index].block == block; site++) {
            if (!reached)
                continue;
            for (; index < site->index; index++)
                machine_step(&analysis->machine, index);
            describe_site(&analysis->machine, site);
        }
    }
}

static bool allocate(struct analysis *analysis, struct program *program) {
    struct machine *machine = &analysis->machine;
    analysis->nodes = program_allocate(program, 2 * (size_t)program->block_count, sizeof *analysis->nodes);
    analysis->first_nodes = program_allocate(program, program->block_count + 1, sizeof *analysis->first_nodes);
    if (!divergence_open(&analysis->divergence, program))
        return false;
    uint32_t node_count = number_nodes(analysis);
    return machine_open(machine, program, states_room(node_count)) &&
           states_open(&analysis->entries, program, machine, node_count);
}

// `pass` is NULL if its sites are described already.
static bool *analyse(struct program *program, struct pass *pass, const bool *is_steady) {
    struct analysis analysis = {
        .machine = {.program = program, .swizzles = pass ? pass->swizzles : NULL, .is_steady = is_steady}};
    struct machine *machine = &analysis.machine;
    bool settled = allocate(&analysis, program);
    if (settled) {
        describe_kernel_entry(machine);
        flow_into(&analysis, 0, FORWARDS);
        if ((settled = settle(&analysis) && (!pass || join_ways(&analysis, pass))) && pass)
            describe_sites(&analysis, pass);
    }
    bool *diverged = settled && !analysis.divergence.unknown ? analysis.divergence.diverged : NULL;
    if (diverged)
        analysis.divergence.diverged = NULL;
    divergence_free(&analysis.divergence);
    machine_free(machine);
    states_free(&analysis.entries);
    free(analysis.nodes);
    free(analysis.first_nodes);
    return diverged;
}

bool *analyse_sites(struct pass *pass) { return analyse(pass->program, pass, NULL); }

bool *find_diverged(struct program *program, const bool *is_steady) { return analyse(program, NULL, is_steady); }
