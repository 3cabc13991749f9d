// Estimates how often each site runs, and at which addresses, by walking the kernel as a few of its work-items would.
//
// A loop is walked while it comes to new addresses. The rest of its trips are counted, not walked: from the pace at
// which its comparison closes, or else as USUAL_TRIPS in all. Where the analysis has bounded an address, that stands.
#include "emu/spill/loops.h"
#include "emu/spill/pass.h"
#include "emu/spill/walker.h"

enum {
    USUAL_TRIPS = 64, // too few would let a hot part spill, and too many do little harm
    MAX_WALKED_TRIPS = 256,
    MAX_TRIPS = 1 << 20,
    NEAR_TRIPS = 8,     // a comparison that is to change within so many is waited for
    MAX_WAIT = 1 << 11, // steps in one loop
    MAX_FRAMES = MAX_LOOP_DEPTH,
    MAX_ITEMS = 16,
    SAMPLING_MARGIN = 512, // bytes by which the work-items that were walked may miss an end of a site's addresses
    BASIC_STEPS = 1 << 13, // with one for each instruction, the budget. No further work-item starts beyond it
    HURRIED_AT = 4,        // budgets: from then on no loop is walked more than twice
    STOPPED_AT = 8,        // budgets
};

enum mark { HAS_BARRIER = 1, SLEEPS = 2, COMPARES_AND_SWAPS = 4, READS_MEMORY = 8 };

struct block_notes {
    uint32_t first_site;
    uint32_t sites_ahead;    // on the way forwards from it that has most
    bool prefers_taken;      // if both of its ways have as many
    uint32_t guesses;        // at its branch, by the first work-item
    uint32_t way_out, trips; // for a header: its loop's chief exit or NO_INDEX, and the most trips that were walked
    bool sweeps;             // for a header: its addresses were seen to run out of LDS
    uint8_t marks;           // for a header: enum mark, of the blocks that are in no deeper loop
};

struct visit {
    uint32_t site;  // or NO_INDEX for a block, whose instructions are in its weight
    int32_t growth; // how far it took the site's addresses up, or down
    bool is_new;    // it did that, or found a new place
    double weight;
};

// A loop that is being walked, or a call.
struct frame {
    uint32_t header, return_to; // one is NO_INDEX
    uint32_t trips;             // begun
    int32_t trips_left;         // after the last one, or UNKNOWN_TRIPS
    int64_t first_step;
    size_t trip_visit;             // the first of this trip
    size_t steady_visit;           // the first of those trips that stand for the ones to come
    uint32_t unsteady_trips;       // before them
    bool left_lds, nears_a_change; // in this trip
};

struct walk {
    struct pass *pass;
    struct loop_nest nest;
    struct walker walker;
    struct block_notes *blocks;
    ARRAY(struct visit) visits; // of the current work-item
    struct frame frames[MAX_FRAMES];
    unsigned depth, items_done, guesses;
    uint32_t last_tie; // the block of the last branch, if that was a first guess between such ways; or NO_INDEX
    bool starts_over, has_whole_wave;
    int64_t steps, budget;
};

static bool is_bounded(const struct pass *pass, const struct site *site, struct value base) {
    int32_t offsets[2];
    unsigned count = site_offsets(pass, site, offsets);
    int64_t least = lesser(offsets[0], offsets[count - 1]);
    return base.min + least >= 0 && base.max + least + site->bytes <= pass->limit;
}

static void note_exit(struct walk *walk, uint32_t from, uint32_t to) {
    const struct nested_block *nested = walk->nest.blocks;
    uint32_t header = nested[from].header;
    for (; header != NO_INDEX && nested[header].depth < MAX_LOOP_DEPTH && !loop_holds(&walk->nest, header, to);
         header = nested[header].outer) {
        uint32_t *way_out = &walk->blocks[header].way_out;
        if (*way_out == NO_INDEX || walk->blocks[to].sites_ahead > walk->blocks[*way_out].sites_ahead)
            *way_out = to;
    }
}

static unsigned marks_of(const struct isa_inst *inst) {
    const struct isa_op_info *info = isa_info(inst);
    if (isa_is(inst, ISA_LOAD))
        return info->op_class == ISA_CLASS_DS || info->op_class == ISA_CLASS_SCRATCH ? 0 : READS_MEMORY;
    if (isa_is(inst, ISA_ATOMIC))
        return info->atomic == ISA_ATOMIC_CMPSWAP ? COMPARES_AND_SWAPS : 0;
    return ends_phase(inst) ? HAS_BARRIER : inst->op == OP_s_sleep ? SLEEPS : 0;
}

// It waits for another wave, or tries an update again. Either is soon over, however hot the rest of the kernel is.
static bool spins(const struct block_notes *loop) {
    return (loop->marks & (SLEEPS | HAS_BARRIER)) == SLEEPS || loop->marks == COMPARES_AND_SWAPS;
}

// A call counts as a site, since its function may have some.
static void describe_blocks(struct walk *walk) {
    const struct pass *pass = walk->pass;
    const struct program *program = pass->program;
    struct block_notes *blocks = walk->blocks;
    for (uint32_t block = 0, site = 0; block < program->block_count; block++) {
        while (site < pass->sites.count && program->instructions[pass->sites.items[site].index].block == block)
            site++;
        blocks[block + 1].first_site = site;
        blocks[block].way_out = NO_INDEX;
    }
    for (uint32_t index = 0; index < program->count; index++) {
        uint32_t header = walk->nest.blocks[program->instructions[index].block].header;
        if (header != NO_INDEX)
            blocks[header].marks |= marks_of(&program->instructions[index].isa);
    }
    for (const uint32_t *block = walk->nest.postorder; block < walk->nest.postorder + program->block_count; block++) {
        uint32_t ahead = 0;
        for (uint32_t i = 0, next; (next = local_successor(program, *block, i)) != NO_INDEX; i++)
            ahead = greater(ahead, blocks[next].sites_ahead);
        blocks[*block].sites_ahead = ahead + blocks[*block + 1].first_site - blocks[*block].first_site +
                                     isa_is(&last_of_block(program, *block)->isa, ISA_CALL);
    }
    for (uint32_t block = 0; block < program->block_count; block++)
        for (uint32_t i = 0, next; (next = local_successor(program, block, i)) != NO_INDEX; i++)
            note_exit(walk, block, next);
}

// Returns how far the addresses have grown.
static int32_t take_in(struct heat *heat, struct value base) {
    bool is_first = heat->min > heat->max;
    int32_t growth = is_first ? 0 : base.max > heat->max ? base.max - heat->max : lesser(base.min - heat->min, 0);
    heat->min = lesser(heat->min, base.min);
    heat->max = greater(heat->max, base.max);
    return growth;
}

static bool add_place(struct heat *heat, unsigned item, int32_t base) {
    if (heat->place_count > MAX_PLACES || (heat->place_count && heat->item != item))
        return false;
    heat->item = item;
    for (unsigned i = 0; i < heat->place_count; i++)
        if (heat->places[i] == base)
            return false;
    if (heat->place_count < MAX_PLACES)
        heat->places[heat->place_count] = base;
    heat->place_count++;
    return true;
}

// The bases that put the site's lower address in LDS.
static struct value bases_in_lds(const struct pass *pass, const struct site *site) {
    int32_t offsets[2];
    unsigned count = site_offsets(pass, site, offsets);
    int64_t least = lesser(offsets[0], offsets[count - 1]);
    return value_between(-least, pass->limit - least - site->bytes);
}

static void note_wave(const struct pass *pass, uint32_t number, struct value base) {
    struct site *site = &pass->sites.items[number];
    if (is_bounded(pass, site, site->base.value) && is_bounded(pass, site, base))
        site->wave_width = value_width(base);
}

static void add_visit(struct walk *walk, struct visit visit) {
    if (!ARRAY_PUSH(&walk->visits, visit))
        program_refuse(walk->pass->program, NO_INDEX, "out of memory");
}

// Only a flat address that is known to be small is taken to mean LDS. Memory elsewhere comes by unknown pointers.
static void visit_site(struct walk *walk, uint32_t number) {
    const struct pass *pass = walk->pass;
    const struct site *site = &pass->sites.items[number];
    struct visit visit = {number, .weight = 1};
    struct value base = as_offset(site_base(&walk->walker.machine, site).value);
    if (walk->has_whole_wave) {
        note_wave(pass, number, base);
        return;
    }
    bool is_known = is_bounded(pass, site, site->base.value);
    struct value room = is_known ? site->base.value : bases_in_lds(pass, site);
    if (site->kind == SITE_FLAT && !is_bounded(pass, site, base))
        return;
    if (value_restrict(&base, room.min, room.max)) {
        int32_t growth = take_in(&pass->heat[number], base);
        visit.growth = is_known ? 0 : growth;
    } else if (!is_known) {
        if (walk->depth)
            walk->frames[walk->depth - 1].left_lds = true;
        return;
    }
    visit.is_new = add_place(&pass->heat[number], walk->items_done, base.min) || visit.growth;
    add_visit(walk, visit);
}

static void run_block(struct walk *walk, uint32_t number) {
    const struct block *block = &walk->pass->program->blocks[number];
    uint32_t site = walk->blocks[number].first_site, end = walk->blocks[number + 1].first_site;
    for (uint32_t index = block->first; index < block->first + block->count; index++) {
        bool is_site = site < end && walk->pass->sites.items[site].index == index;
        if (is_site && walker_is_active(&walk->walker) != NO)
            visit_site(walk, site);
        site += is_site;
        walker_step(&walk->walker, index);
    }
    walk->steps += block->count;
    add_visit(walk, (struct visit){NO_INDEX, .weight = block->count});
    if (walk->depth)
        walk->frames[walk->depth - 1].nears_a_change |= walk->walker.least_trips_left <= NEAR_TRIPS;
    walk->walker.least_trips_left = INT32_MAX;
}

static bool push_frame(struct walk *walk, uint32_t header, uint32_t return_to) {
    if (walk->depth == MAX_FRAMES)
        return false;
    walk->frames[walk->depth++] =
        (struct frame){header, return_to, 1, UNKNOWN_TRIPS, walk->steps, .trip_visit = walk->visits.count};
    return true;
}

// A load that stays at one address, in a loop that has no barrier and no count, waits for a flag.
static void note_polls(struct walk *walk, const struct frame *frame) {
    if (walk->blocks[frame->header].marks & HAS_BARRIER)
        return;
    for (size_t i = frame->trip_visit; i < walk->visits.count; i++) {
        uint32_t number = walk->visits.items[i].site;
        if (number == NO_INDEX)
            continue;
        const struct site *site = &walk->pass->sites.items[number];
        uint32_t block = walk->pass->program->instructions[site->index].block;
        walk->pass->heat[number].may_poll |= walk->nest.blocks[block].header == frame->header;
    }
}

static int64_t trips_to_come(struct walk *walk, const struct frame *frame) {
    struct block_notes *loop = &walk->blocks[frame->header];
    if (frame->trips_left != UNKNOWN_TRIPS)
        return lesser(frame->trips_left, MAX_TRIPS);
    note_polls(walk, frame);
    loop->trips = greater(loop->trips, frame->trips);
    loop->sweeps |= frame->left_lds;
    return greater(loop->trips, loop->sweeps || spins(loop) ? 0 : USUAL_TRIPS) - frame->trips;
}

// They are taken to be like the steady ones that were walked, and to go on at the last one's pace.
static void count_remaining_trips(struct walk *walk, const struct frame *frame) {
    struct pass *pass = walk->pass;
    int64_t trips = trips_to_come(walk, frame);
    for (size_t i = frame->steady_visit; i < walk->visits.count; i++) {
        struct visit *visit = &walk->visits.items[i];
        visit->weight *= 1 + (double)trips / (frame->trips - frame->unsteady_trips);
        if (i < frame->trip_visit || !visit->growth)
            continue;
        struct heat *heat = &pass->heat[visit->site];
        struct value room = bases_in_lds(pass, &pass->sites.items[visit->site]);
        heat->min = greater(heat->min + lesser(visit->growth, 0) * trips, room.min);
        heat->max = lesser(heat->max + greater(visit->growth, 0) * trips, room.max);
    }
}

// At the end of a trip. Returns false if it has shown nothing new.
static bool begin_trip(struct walk *walk, struct frame *frame) {
    bool is_unsteady = frame->trips == 1 || (frame->nears_a_change && walk->steps - frame->first_step < MAX_WAIT);
    bool goes_on = is_unsteady;
    for (size_t i = frame->trip_visit; i < walk->visits.count; i++)
        goes_on |= walk->visits.items[i].is_new;
    if (!goes_on || frame->trips >= (walk->steps > HURRIED_AT * walk->budget ? 2 : MAX_WALKED_TRIPS))
        return false;
    frame->trip_visit = walk->visits.count;
    if (is_unsteady) {
        frame->steady_visit = frame->trip_visit;
        frame->unsteady_trips = frame->trips;
    }
    frame->trips++;
    frame->left_lds = frame->nears_a_change = false;
    return true;
}

// Leaves and enters loops on the way to `block`. Returns the block to run, which may be a loop's exit, or NO_INDEX.
static uint32_t arrive_at(struct walk *walk, uint32_t block) {
    while (block != NO_INDEX) {
        struct frame *frame = walk->depth ? &walk->frames[walk->depth - 1] : NULL;
        if (frame && frame->header != NO_INDEX && !loop_holds(&walk->nest, frame->header, block)) {
            walk->depth--;
        } else if (frame && frame->header == block) {
            if (begin_trip(walk, frame))
                return block;
            count_remaining_trips(walk, frame);
            block = walk->blocks[block].way_out;
        } else if (walk->nest.blocks[block].header == block) {
            if (walk->nest.blocks[block].depth >= MAX_LOOP_DEPTH)
                return NO_INDEX;
            if (walker_is_active(&walk->walker) == UNKNOWN)
                walker_assume_active(&walk->walker);
            return push_frame(walk, block, NO_INDEX) ? block : NO_INDEX;
        } else {
            return block;
        }
    }
    return NO_INDEX;
}

// LLVM builds an if-else as two ifs, the second on a flag that the first sets. Only there does it show which way of
// the first leads to more sites.
static uint32_t follow_known(struct walk *walk, const uint32_t ways[2], bool taken, uint32_t tie) {
    walk->starts_over = tie != NO_INDEX && walk->steps < HURRIED_AT * walk->budget &&
                        walk->blocks[ways[taken]].sites_ahead < walk->blocks[ways[!taken]].sites_ahead;
    if (!walk->starts_over)
        return ways[taken];
    walk->blocks[tie].prefers_taken = true;
    return NO_INDEX;
}

static uint32_t follow_guess(struct walk *walk, uint32_t block, const uint32_t ways[2]) {
    struct block_notes *notes = &walk->blocks[block];
    int64_t gain = (int64_t)walk->blocks[ways[1]].sites_ahead - walk->blocks[ways[0]].sites_ahead;
    if (!gain && !walk->items_done && !notes->prefers_taken && !notes->guesses)
        walk->last_tie = block;
    // The first work-item passes every guard. A later one passes the two that follow a turn aside.
    uint32_t turn = walk->items_done ? walk->guesses++ + walk->items_done : notes->guesses++;
    return ways[(gain ? gain > 0 : notes->prefers_taken) ^ (turn % 3 == 2)];
}

// What cannot be known stays in its loop. Otherwise it mostly goes where more sites are, as past a guard.
static uint32_t follow_branch(struct walk *walk, uint32_t block, const struct isa_inst *branch) {
    const uint32_t *ways = walk->pass->program->blocks[block].successors;
    struct frame *frame = walk->depth ? &walk->frames[walk->depth - 1] : NULL;
    enum answer taken = walker_takes(&walk->walker, branch);
    uint32_t tie = walk->last_tie;
    walk->last_tie = NO_INDEX;
    if (frame && frame->header != NO_INDEX) {
        bool stays_if_taken = loop_holds(&walk->nest, frame->header, ways[1]);
        if (stays_if_taken != loop_holds(&walk->nest, frame->header, ways[0])) {
            if (taken != UNKNOWN && walk->walker.trips_left != UNKNOWN_TRIPS)
                frame->trips_left = walk->walker.trips_left;
            walk->walker.trips_left = UNKNOWN_TRIPS;
            return ways[taken == UNKNOWN ? stays_if_taken : taken == YES];
        }
    }
    if (taken != UNKNOWN)
        return follow_known(walk, ways, taken == YES, tie);
    if (branch->op == OP_s_cbranch_execz || branch->op == OP_s_cbranch_execnz)
        return ways[branch->op == OP_s_cbranch_execnz];
    return follow_guess(walk, block, ways);
}

static uint32_t leave(struct walk *walk, uint32_t number) {
    const struct program *program = walk->pass->program;
    const struct block *block = &program->blocks[number];
    const struct instruction *last = last_of_block(program, number);
    if (instruction_is_return(last)) {
        while (walk->depth)
            if (walk->frames[--walk->depth].header == NO_INDEX)
                return walk->frames[walk->depth].return_to;
        return NO_INDEX;
    }
    if (!block->successor_count ||
        (isa_is(&last->isa, ISA_CALL) && !push_frame(walk, NO_INDEX, local_successor(program, number, 0))))
        return NO_INDEX;
    return block->successor_count == 2 ? follow_branch(walk, number, &last->isa) : block->successors[0];
}

static void walk_item(struct walk *walk, uint32_t item, double weight) {
    do {
        walk->visits.count = walk->depth = walk->guesses = walk->starts_over = 0;
        walk->last_tie = NO_INDEX;
        for (uint32_t block = 0; block < walk->pass->program->block_count; block++)
            walk->blocks[block].guesses = 0;
        walker_start(&walk->walker, item, walk->has_whole_wave);
        for (uint32_t block = arrive_at(walk, 0); block != NO_INDEX && walk->steps < STOPPED_AT * walk->budget;
             block = arrive_at(walk, leave(walk, block)))
            run_block(walk, block);
    } while (walk->starts_over);
    for (size_t i = 0; i < walk->visits.count; i++) {
        uint32_t site = walk->visits.items[i].site;
        *(site == NO_INDEX ? &walk->pass->instruction_runs : &walk->pass->heat[site].runs) +=
            weight * walk->visits.items[i].weight;
    }
    walk->items_done++;
}

// The first and the last work-item show where addresses end, but stand only for themselves.
static void walk_items(struct walk *walk) {
    const struct pass *pass = walk->pass;
    uint32_t count = walker_item_count(&walk->walker), samples = 0;
    while (samples < MAX_ITEMS && walk->steps < walk->budget)
        walk_item(walk, (uint64_t)(++samples * GOLDEN_RATIO) * count >> 32, 1);
    bool all_bounded = true;
    for (const struct site *site = pass->sites.items; site < pass->sites.items + pass->sites.count; site++)
        all_bounded &= is_bounded(pass, site, site->base.value);
    for (unsigned end = 0; end < 2 && (!all_bounded || walk->steps < walk->budget); end++)
        walk_item(walk, end * (count - 1), (double)samples / count);
}

// What the places of one work-item leave of all the bases is the spread of the work-items around each.
static void find_tile(struct heat *heat) {
    int64_t least = INT32_MAX, most = INT32_MIN;
    for (unsigned i = 0; i < lesser(heat->place_count, MAX_PLACES); i++) {
        least = lesser(least, heat->places[i]);
        most = greater(most, heat->places[i]);
    }
    if (!heat->place_count || heat->place_count > MAX_PLACES || least < heat->min || most > heat->max) {
        heat->place_count = heat->min <= heat->max;
        heat->places[0] = (int32_t)(least = most = heat->min);
    }
    for (unsigned i = 0; i < heat->place_count; i++)
        heat->places[i] += (int32_t)(heat->min - least);
    heat->tile = heat->place_count ? (int32_t)(heat->max - heat->min - (most - least)) : 0;
}

// After a ring's loop a site runs once, at whichever of its places the number of trips leaves.
static void take_places_from_root(struct heat *heat, const struct root *root) {
    uint32_t stride = value_stride(root->value), more = value_width(root->value) / stride;
    if (heat->place_count != 1 || !root->name || more >= MAX_PLACES || (int64_t)more * stride > heat->tile)
        return;
    for (uint32_t place = 1; place <= more; place++)
        heat->places[heat->place_count++] = heat->min + (int32_t)(place * stride);
    heat->tile -= (int32_t)(more * stride);
}

static void note_ring(struct pass *pass, const struct heat *heat) {
    if (heat->place_count < 2 || pass->ring_count == MAX_RINGS)
        return;
    uint32_t stride = (uint32_t)(heat->max - heat->min - heat->tile) / (heat->place_count - 1);
    bool is_new = stride & (stride - 1);
    for (unsigned i = 0; i < heat->place_count && is_new; i++)
        is_new = (uint32_t)(heat->places[i] - heat->min) % stride == 0;
    for (unsigned i = 0; i < pass->ring_count; i++)
        is_new &= pass->ring_strides[i] != stride;
    if (is_new)
        pass->ring_strides[pass->ring_count++] = stride;
}

// The analysis's interval is complete, where the walk has only samples. But it may reach past the end of LDS for want
// of the launch's size, or far down to what a register held before a write under a partial EXEC.
static void take_in_analysis(const struct walk *walk, const struct site *site, struct heat *heat) {
    struct value base = site->base.value, room = bases_in_lds(walk->pass, site);
    bool was_seen = heat->min <= heat->max;
    if (was_seen && value_width(base) >= walk->pass->limit) {
        int32_t margin = (int32_t)lesser((heat->max - heat->min) / 16, SAMPLING_MARGIN);
        take_in(heat, value_between(greater(heat->min - margin, room.min), lesser(heat->max + margin, room.max)));
        return;
    }
    if (site->kind == SITE_FLAT || !value_restrict(&base, room.min, room.max))
        return;
    if (was_seen && walk->items_done >= MAX_ITEMS / 2 && heat->min > base.min + (int64_t)value_width(base) / 4)
        base.min = lesser(heat->min, base.max);
    take_in(heat, base);
}

// A site that no walk came to may still run, if less often than any other.
static void complete(const struct walk *walk) {
    struct pass *pass = walk->pass;
    for (size_t i = 0; i < pass->sites.count; i++) {
        struct site *site = &pass->sites.items[i];
        struct heat *heat = &pass->heat[i];
        take_in_analysis(walk, site, heat);
        site->usual_base = (int32_t)(((int64_t)heat->min + heat->max) / 2);
        find_tile(heat);
        note_ring(pass, heat);
        take_places_from_root(heat, &site->base.root);
        heat->runs += 1.0 / largest_workgroup(pass->program->kernel);
    }
}

bool weigh_sites(struct pass *pass) {
    struct program *program = pass->program;
    struct walk walk = {pass, .budget = BASIC_STEPS + (int64_t)program->count};
    pass->heat = program_allocate(program, pass->sites.count + 1, sizeof *pass->heat);
    walk.blocks = program_allocate(program, program->block_count + 1, sizeof *walk.blocks);
    if (loop_nest_find(&walk.nest, program) && walker_open(&walk.walker, program)) {
        for (size_t i = 0; i < pass->sites.count; i++)
            pass->heat[i] = (struct heat){.min = INT32_MAX, .max = INT32_MIN};
        describe_blocks(&walk);
        walk_items(&walk);
        complete(&walk);
        walk.has_whole_wave = true;
        walk.steps = walk.items_done = 0;
        walk_item(&walk, 0, 0);
    }
    walker_free(&walk.walker);
    loop_nest_free(&walk.nest);
    free(walk.blocks);
    free(walk.visits.items);
    return !program->failed;
}
