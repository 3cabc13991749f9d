// Lays the instructions out as machine code.
//
// A branch reaches 128 KiB. One that must go farther hops through islands, which lie every 48 KiB and hold an s_branch
// for each label that passes them. Unlike a jump through a register, that needs no SGPR and keeps SCC.
//
//     s_cbranch_scc1 far          s_cbranch_scc1 hop
//     ...                         ...
//                                 s_branch over
//                            hop: s_branch far
//                           over: ...
#include "emu/program/internal.h"
#include "emu/program/modules.h"

enum {
    ISLAND_SPACING = 48 << 10,
    MAX_HOPS_IN_ISLAND = 16 << 10,
    CLAUSE_LENGTH_MASK = 63,
    CACHE_LINE = 128,
    RDNA_PREFETCH = 3 * CACHE_LINE, // fetching runs this far ahead, and must stay within the segment
    CDNA_PREFETCH = 1024,
};

struct island {
    uint32_t before; // the instruction that it precedes
    uint32_t address;
    ARRAY(uint32_t) labels; // ascending
};

// A label has a hop in each island from `first` up to, but without, `end`.
struct route {
    uint32_t first, end;
};

struct layout {
    struct program *program;
    uint32_t *addresses, *region; // by instruction; its region is the number of islands before it
    struct route *routes;         // by label
    ARRAY(struct island) islands;
    uint32_t size;
    uint8_t *code;
};

static uint32_t clause_length(const struct instruction *instruction) {
    return instruction->isa.op == OP_s_clause ? (instruction->isa.imm & CLAUSE_LENGTH_MASK) + 1 : 0;
}

// A clause may hold only one kind of memory instruction, so one that was edited is given up.
static void drop_edited_clauses(struct program *program) {
    for (uint32_t i = 0; i < program->count; i++) {
        struct instruction *clause = &program->editable[i];
        bool whole = clause_length(clause) < program->count - i;
        for (uint32_t member = 1; whole && member <= clause_length(clause); member++)
            whole = !clause[member].inserted &&
                    clause[member].origin == clause[member - 1].origin + clause[member - 1].isa.size;
        if (!whole)
            instruction_make(program, &(struct isa_inst){.op = OP_s_nop}, clause->origin, clause);
    }
}

static void site_islands(struct layout *layout) {
    const struct program *program = layout->program;
    for (uint32_t i = 0, since = 0, clause_end = 0; i < program->count; since += program->instructions[i++].isa.size) {
        if (since >= ISLAND_SPACING && i > clause_end) {
            since = 0;
            if (!ARRAY_PUSH(&layout->islands, (struct island){.before = i}))
                program_out_of_memory(layout->program);
        }
        if (clause_length(&program->instructions[i]))
            clause_end = i + clause_length(&program->instructions[i]);
        layout->region[i] = layout->islands.count;
    }
}

static void assign_addresses(struct layout *layout) {
    const struct program *program = layout->program;
    struct island *island = layout->islands.items;
    layout->size = program->preload_flag.file ? ISA_PRELOAD_ENTRY_BYTES + 4 : 0;
    for (uint32_t i = 0; i < program->count; i++) {
        if (i && layout->region[i] != layout->region[i - 1]) {
            island->address = layout->size;
            layout->size += island->labels.count ? 4 * (island->labels.count + 1) : 0;
            island++;
        }
        layout->addresses[i] = layout->size;
        layout->size += program->instructions[i].isa.size;
    }
}

static int64_t distance(uint32_t from, uint32_t to) { return ((int64_t)to - from - 4) / 4; }
static bool reaches(uint32_t from, uint32_t to) { return distance(from, to) == (int16_t)distance(from, to); }

static uint32_t label_address(const struct layout *layout, uint32_t label) {
    return layout->addresses[program_label_index(layout->program, label)];
}

static uint32_t label_region(const struct layout *layout, uint32_t label) {
    return layout->region[program_label_index(layout->program, label)];
}

// Returns whether a route grew. Islands then do too, which can put more branches out of reach.
static bool route_far_branches(struct layout *layout) {
    const struct program *program = layout->program;
    bool grew = false;
    for (uint32_t i = 0; i < program->count; i++) {
        uint32_t label = program->instructions[i].target;
        if (!label || reaches(layout->addresses[i], label_address(layout, label)))
            continue;
        struct route *route = &layout->routes[label];
        if (route->first == route->end)
            route->first = route->end = label_region(layout, label);
        grew |= layout->region[i] < route->first || layout->region[i] > route->end;
        route->first = layout->region[i] < route->first ? layout->region[i] : route->first;
        route->end = layout->region[i] > route->end ? layout->region[i] : route->end;
    }
    return grew;
}

static bool fill_islands(struct layout *layout) {
    struct program *program = layout->program;
    for (size_t i = 0; i < layout->islands.count; i++)
        layout->islands.items[i].labels.count = 0;
    for (uint32_t label = 1; label < program->labels.count; label++)
        for (uint32_t i = layout->routes[label].first; i < layout->routes[label].end; i++) {
            struct island *island = &layout->islands.items[i];
            if (island->labels.count == MAX_HOPS_IN_ISLAND)
                return program_refuse(program, island->before, "more than %d long branches pass it",
                                      MAX_HOPS_IN_ISLAND);
            if (!ARRAY_PUSH(&island->labels, label))
                return program_out_of_memory(program);
        }
    return true;
}

static uint32_t hop_address(const struct island *island, uint32_t label) {
    size_t low = 0;
    for (size_t high = island->labels.count; low < high;) {
        size_t middle = (low + high) / 2;
        if (island->labels.items[middle] < label)
            low = middle + 1;
        else
            high = middle;
    }
    return island->address + 4 * (low + 1);
}

// Where a branch at `address` goes on its way to `label`: the label itself, or the farthest hop within reach.
// `region` is the one that the way leads through first.
static uint32_t next_stop(const struct layout *layout, uint32_t address, uint32_t region, uint32_t label) {
    uint32_t stop = label_address(layout, label), goal = label_region(layout, label);
    if (reaches(address, stop))
        return stop;
    while (region != goal) {
        uint32_t hop = hop_address(&layout->islands.items[region < goal ? region++ : --region], label);
        if (!reaches(address, hop))
            break;
        stop = hop;
    }
    return stop;
}

static void put(struct layout *layout, uint32_t address, const struct isa_inst *inst) {
    memcpy(layout->code + address, inst->words, inst->size);
}

// In every generation the distance is the low half of the branch's one word.
static void put_branch(struct layout *layout, uint32_t address, const struct isa_inst *branch, uint32_t to,
                       uint32_t index) {
    if (!reaches(address, to))
        program_refuse(layout->program, index, "internal error: a branch is out of reach");
    uint32_t word = (branch->words[0] & ~UINT16_MAX) | (uint16_t)distance(address, to);
    memcpy(layout->code + address, &word, sizeof word);
}

static struct isa_inst plain(struct program *program, struct isa_inst inst) {
    struct instruction made = {0};
    instruction_make(program, &inst, program->kernel->entry, &made);
    return made.isa;
}

static void put_island(struct layout *layout, uint32_t number) {
    const struct island *island = &layout->islands.items[number];
    struct isa_inst jump = plain(layout->program, (struct isa_inst){.op = OP_s_branch});
    if (island->labels.count)
        put_branch(layout, island->address, &jump, layout->addresses[island->before], island->before);
    for (uint32_t i = 0; i < island->labels.count; i++) {
        uint32_t label = island->labels.items[i], address = island->address + 4 * (i + 1);
        uint32_t region = number + (label_region(layout, label) > number);
        put_branch(layout, address, &jump, next_stop(layout, address, region, label), island->before);
    }
}

static void pad(struct layout *layout, uint32_t from, uint32_t to) {
    enum isa_op op = isa_is_cdna(layout->program->target) ? OP_s_nop : OP_s_code_end;
    struct isa_inst padding = plain(layout->program, (struct isa_inst){.op = op});
    for (; from < to; from += 4)
        put(layout, from, &padding);
}

static void put_entries(struct layout *layout) {
    struct program *program = layout->program;
    for (int preloaded = 0; preloaded < 2; preloaded++) {
        struct isa_inst set_flag = plain(
            program, (struct isa_inst){.op = OP_s_mov_b32, .dst = program->preload_flag, .src = {isa_imm(preloaded)}});
        put(layout, preloaded * ISA_PRELOAD_ENTRY_BYTES, &set_flag);
    }
    struct isa_inst jump = plain(program, (struct isa_inst){.op = OP_s_branch});
    put_branch(layout, 4, &jump, layout->addresses[0], NO_INDEX);
    pad(layout, 8, ISA_PRELOAD_ENTRY_BYTES);
}

static void encode(struct layout *layout) {
    struct program *program = layout->program;
    bool cdna = isa_is_cdna(program->target);
    uint32_t end = layout->size;
    isa_descriptor_limit_prefetch(program->target, &program->descriptor, end);
    layout->size = align_up(end, CACHE_LINE) + (cdna ? CDNA_PREFETCH : RDNA_PREFETCH);
    if (!(layout->code = program_allocate(program, layout->size, 1)))
        return;
    if (program->preload_flag.file)
        put_entries(layout);
    for (uint32_t i = 0; i < program->count; i++) {
        const struct instruction *instruction = &program->instructions[i];
        uint32_t address = layout->addresses[i];
        if (instruction->target)
            put_branch(layout, address, &instruction->isa,
                       next_stop(layout, address, layout->region[i], instruction->target), i);
        else
            put(layout, address, &instruction->isa);
    }
    for (uint32_t i = 0; i < layout->islands.count; i++)
        put_island(layout, i);
    pad(layout, end, layout->size);
}

struct isa_inst instruction_placed(const struct instruction *instruction, const uint64_t addresses[EMU_SYMBOLS]) {
    struct isa_inst inst = instruction->isa;
    if (instruction->reference.part) {
        uint32_t words[] = {inst.words[0], emu_resolve(instruction->reference, addresses)};
        isa_decode(inst.target, inst.wave_size, words, sizeof words, &inst);
    }
    return inst;
}

// A literal is its instruction's last word. An island counts as part of the stretch before it.
static void map_instructions(const struct layout *layout, struct assembly *assembly) {
    struct program *program = layout->program;
    for (uint32_t i = 0; i < program->count && !program->failed; i++) {
        const struct instruction *instruction = &program->instructions[i];
        uint32_t offset = layout->addresses[i];
        struct module module = module_at(program, instruction->origin);
        struct origins_stretch here = {
            offset, (int32_t)(instruction->origin - (module.other ? module.start : program->kernel->entry)),
            instruction->inserted ? 1 + instruction->pass : 0, module.other != NULL};
        const struct origins_stretch *last = i ? &assembly->origins.items[assembly->origins.count - 1] : NULL;
        bool goes_on = last && last->inserted_by == here.inserted_by && last->is_foreign == here.is_foreign &&
                       origin_within(last, offset) == here.origin;
        if ((!i && offset &&
             !ARRAY_PUSH(&assembly->origins, (struct origins_stretch){.inserted_by = 1 + EMU_PASS_READ})) ||
            (!goes_on && !ARRAY_PUSH(&assembly->origins, here)) ||
            (instruction->reference.part &&
             !ARRAY_PUSH(&assembly->fixups,
                         (struct emu_fixup){offset + instruction->isa.size - 4, instruction->reference})))
            program_out_of_memory(program);
    }
}

bool program_assemble(struct program *program, struct assembly *assembly) {
    *assembly = (struct assembly){0};
    struct layout layout = {program, .addresses = program_allocate(program, program->count, sizeof(uint32_t)),
                            .region = program_allocate(program, program->count, sizeof(uint32_t)),
                            .routes = program_allocate(program, program->labels.count, sizeof(struct route))};
    if (!program->failed) {
        drop_edited_clauses(program);
        site_islands(&layout);
    }
    while (!program->failed && fill_islands(&layout)) {
        assign_addresses(&layout);
        if (!route_far_branches(&layout))
            break;
    }
    assembly->unpadded_size = layout.size;
    if (!program->failed)
        encode(&layout);
    map_instructions(&layout, assembly);
    for (size_t i = 0; i < layout.islands.count; i++)
        free(layout.islands.items[i].labels.items);
    free(layout.islands.items);
    free(layout.addresses);
    free(layout.region);
    free(layout.routes);
    assembly->code = (struct span){layout.code, layout.size};
    return !program->failed;
}
