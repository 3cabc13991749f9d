// Finds what is known about the address of every LDS access, by running the abstract machine to a fixed point.
#include "emu/spill/pass.h"

enum {
    EXACT_ROUNDS = 8,               // of a loop before its growing values are given up; a ring counter settles in fewer
    MAX_SUMMARIES = 1 << 22,        // for all blocks together
    MAX_STEPS_PER_INSTRUCTION = 64, // keeps the time linear
    ID_BITS = 10,
};

struct block_state {
    uint32_t rounds;
    bool reached, stale;
};

struct analysis {
    struct machine machine;
    struct summary *entries; // `cell_count` for each block
    struct block_state *states;
};

static struct summary *entry_of(const struct analysis *analysis, uint32_t block) {
    return analysis->entries + (size_t)block * analysis->machine.cell_count;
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

static void flow_into(struct analysis *analysis, uint32_t block, bool backwards) {
    const struct machine *machine = &analysis->machine;
    struct block_state *state = &analysis->states[block];
    struct summary *entry = entry_of(analysis, block);
    if (!state->reached) {
        memcpy(entry, machine->summaries, machine->cell_count * sizeof *entry);
        state->reached = state->stale = true;
        return;
    }
    bool widens = backwards && ++state->rounds > EXACT_ROUNDS;
    for (unsigned cell = 0; cell < machine->cell_count; cell++) {
        struct summary old = entry[cell], arriving = machine->summaries[cell];
        if (!memcmp(&old, &arriving, sizeof old))
            continue;
        struct value joined = value_join(old.value, arriving.value);
        entry[cell].value = widens ? value_join(joined, value_widen(old.value, joined)) : joined;
        entry[cell].traits = (old.traits & arriving.traits) | ((old.traits | arriving.traits) & FROM_LDS);
        state->stale |= memcmp(&old, &entry[cell], sizeof old) != 0;
    }
}

static void enter(struct analysis *analysis, uint32_t block) {
    struct machine *machine = &analysis->machine;
    memcpy(machine->summaries, entry_of(analysis, block), machine->cell_count * sizeof(struct summary));
    machine_enter_block(machine);
}

// Always takes the first stale block, so an inner loop settles before what follows it is looked at.
static bool settle(struct analysis *analysis) {
    const struct program *program = analysis->machine.program;
    int64_t steps_left = (int64_t)program->count * MAX_STEPS_PER_INSTRUCTION;
    for (uint32_t current = 0, next; current < program->block_count; current = next, steps_left--) {
        next = current + 1;
        if (!analysis->states[current].stale)
            continue;
        const struct block *block = &program->blocks[current];
        if ((steps_left -= block->count) < 0)
            return false;
        analysis->states[current].stale = false;
        enter(analysis, current);
        for (uint32_t index = block->first; index < block->first + block->count; index++)
            machine_step(&analysis->machine, index);
        for (uint32_t i = 0; i < block->successor_count; i++) {
            uint32_t successor = block->successors[i];
            flow_into(analysis, successor, successor <= current);
            if (analysis->states[successor].stale && successor < next)
                next = successor;
        }
    }
    return true;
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
        if (analysis->states[block].reached)
            enter(analysis, block);
        for (; site < end && pass->program->instructions[site->index].block == block; site++) {
            if (!analysis->states[block].reached)
                continue;
            for (; index < site->index; index++)
                machine_step(&analysis->machine, index);
            describe_site(&analysis->machine, site);
        }
    }
}

bool analyse_addresses(struct pass *pass) {
    struct program *program = pass->program;
    struct analysis analysis = {.machine = {.program = program}};
    struct machine *machine = &analysis.machine;
    machine->cell_agpr = CELL_VGPR + program->setup.vgprs;
    machine->cell_scratch = machine->cell_agpr + program->setup.agprs;
    int64_t room = MAX_SUMMARIES / (int64_t)program->block_count - machine->cell_scratch;
    if (room < 0)
        return false;
    machine->cell_count =
        machine->cell_scratch + lesser(lesser(room, MAX_SCRATCH_CELLS), program->kernel->private_size / 4);

    machine->summaries = program_allocate(program, machine->cell_count, sizeof *machine->summaries);
    machine->facts = program_allocate(program, machine->cell_count, sizeof *machine->facts);
    machine->stamps = program_allocate(program, machine->cell_count, sizeof *machine->stamps);
    analysis.entries =
        table_resize(program, NULL, (size_t)program->block_count * machine->cell_count, sizeof(struct summary));
    analysis.states = program_allocate(program, program->block_count, sizeof *analysis.states);
    bool settled = false;
    if (!program->failed) {
        describe_kernel_entry(machine, machine->summaries);
        flow_into(&analysis, 0, false);
        if ((settled = settle(&analysis)))
            describe_sites(&analysis, pass);
        pass->keeps_order |= machine->lds_steers;
    }
    free(machine->summaries);
    free(machine->facts);
    free(machine->stamps);
    table_free(analysis.entries);
    free(analysis.states);
    return settled;
}
