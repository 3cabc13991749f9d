// Finds the order that each site must keep, because waves may signal to each other through LDS.
//
// In machine code any narrow load may be an acquire and any narrow store a release: their fences may compile to
// nothing. But a wave learns from LDS how far another has got only if it reads what that one wrote in the same phase,
// which is the time from one barrier to the next. Such a read and such a write are signals, and order what the phase
// shares.
//
// Two sites may share a phase if one leads to the other without a barrier, or if they lie on ways that different waves
// may take. That holds only if all waves pass the same barriers. Failing a proof of that, the kernel is one phase.
//
// A branch on a value from LDS is the same in all waves if they load it from one address, which nothing writes in that
// phase. That is first assumed and then checked, which is sound by induction over the phases.
#include "emu/program/worklist.h"
#include "emu/spill/divergence.h"
#include "emu/spill/footprint.h"

// What a site may be. The stores are those that may be atomic.
enum role {
    SIGNAL = 1 << 0, // on either side
    LOW_STORE = 1 << 1,
    HIGH_STORE = 1 << 2,
    DESCENT = 1 << 3, // a low store after a high one. With none, no chain of racing stores leads back across the cut
    FLAG = 1 << 4,  // no site's role: a signal, or an access outside LDS that may be atomic, by which a chain may go on
    EXIT = 1 << 5,  // a high store before a flag; in WGP mode, any store
    ENTRY = 1 << 6, // a low store after a flag; in WGP mode, any store. With an exit, it can close a circle
    RACE = 1 << 7,  // in WGP mode, a store that may share a byte with another of its phase
};

// A block's sites up to its first barrier and from its last; and those of other blocks in the phases at its two ends.
struct ends {
    struct footprint head, tail, before, after, beside;
    bool has_barrier;
    uint32_t first_site;
};

struct phases {
    struct pass *pass;
    const bool *diverged; // NULL if the kernel is one phase
    bool *may_wait;       // leads_to_barriers()
    struct ends *blocks;  // and one more, for its `first_site`
    struct pieces pieces;
    uint8_t *roles; // for each site
};

static struct footprint own_footprint(const struct phases *phases, const struct site *site) {
    struct footprint footprint = footprint_of(phases->pass, &phases->pieces, site);
    footprint.roles = phases->roles[site - phases->pass->sites.items];
    return footprint;
}

// gfx12 splits a barrier into a signal and a wait. A site between them would belong to two phases.
static bool barriers_end_phases(const struct pass *pass, const bool *diverged) {
    const struct program *program = pass->program;
    const struct site *site = pass->sites.items, *end = site + pass->sites.count;
    uint32_t signalled_in = NO_INDEX;
    for (uint32_t index = 0; index < program->count; index++) {
        const struct instruction *instruction = &program->instructions[index];
        const struct isa_inst *inst = &instruction->isa;
        bool is_site = site < end && site->index == index, is_open = signalled_in != NO_INDEX;
        site += is_site;
        if (is_open && (is_site || instruction->block != signalled_in))
            return false;
        if (!isa_is(inst, ISA_BARRIER))
            continue;
        bool waits = inst->op == OP_s_barrier_wait && (int16_t)inst->imm == WORKGROUP_BARRIER;
        bool signals = (inst->op == OP_s_barrier_signal || inst->op == OP_s_barrier_signal_isfirst) &&
                       isa_is_immediate(&inst->src[0]) && (int32_t)inst->src[0].value == WORKGROUP_BARRIER;
        if (diverged[instruction->block] || !(is_open ? waits : signals || inst->op == OP_s_barrier))
            return false;
        signalled_in = signals ? instruction->block : NO_INDEX;
    }
    return true;
}

bool may_be_flag(const struct program *program, const struct isa_inst *inst) {
    const struct isa_op_info *info = isa_info(inst);
    if (inst->gds || isa_is(inst, ISA_GWS))
        return true;
    if (info->op_class == ISA_CLASS_DS || info->op_class == ISA_CLASS_SCRATCH || info->bytes > MAX_ATOMIC_BYTES)
        return false;
    return isa_is(inst, ISA_STORE | ISA_ATOMIC) ||
           (isa_is(inst, ISA_LOAD) && !inst->lds && info->op_class != ISA_CLASS_SMEM &&
            (!has_two_caches(program) || isa_scope(inst) != ISA_SCOPE_CU));
}

// The sites of one block from `first` to the next barrier, or to the block's end.
struct stretch {
    uint32_t first, end;            // sites
    uint32_t next;                  // the instruction after that barrier, or NO_INDEX
    uint32_t first_flag, last_flag; // instructions; NO_INDEX and 0 if there is none
    struct footprint footprint;
};

static void note_flag(struct stretch *stretch, uint32_t index) {
    stretch->first_flag = lesser(stretch->first_flag, index);
    stretch->last_flag = greater(stretch->last_flag, index);
    stretch->footprint.roles |= FLAG;
}

// Adds the instructions from `index` up to `end`, and their sites.
static void extend_stretch(const struct phases *phases, struct stretch *stretch, uint32_t index, uint32_t end) {
    const struct pass *pass = phases->pass;
    for (; index < end; index++)
        if (may_be_flag(pass->program, &pass->program->instructions[index].isa))
            note_flag(stretch, index);
    for (; stretch->end < pass->sites.count && pass->sites.items[stretch->end].index < end; stretch->end++) {
        struct footprint own = own_footprint(phases, &pass->sites.items[stretch->end]);
        footprint_add(&stretch->footprint, &own);
        if (own.roles & SIGNAL)
            note_flag(stretch, pass->sites.items[stretch->end].index);
    }
}

static struct stretch stretch_from(const struct phases *phases, uint32_t block, uint32_t index, uint32_t first) {
    const struct program *program = phases->pass->program;
    uint32_t end = program->blocks[block].first + program->blocks[block].count, barrier = index;
    while (barrier < end && !ends_phase(&program->instructions[barrier].isa))
        barrier++;
    struct stretch stretch = {first, first, barrier < end ? barrier + 1 : NO_INDEX, .first_flag = NO_INDEX};
    extend_stretch(phases, &stretch, index, barrier);
    return stretch;
}

static void describe_blocks(struct phases *phases) {
    const struct program *program = phases->pass->program;
    for (uint32_t block = 0; block < program->block_count; block++) {
        struct ends *ends = &phases->blocks[block];
        struct stretch stretch = stretch_from(phases, block, program->blocks[block].first, ends->first_site);
        ends->head = stretch.footprint;
        ends->has_barrier = stretch.next != NO_INDEX;
        while (stretch.next != NO_INDEX)
            stretch = stretch_from(phases, block, stretch.next, stretch.end);
        ends->tail = stretch.footprint;
        ends[1].first_site = stretch.end;
    }
}

static void spread_backwards(struct phases *phases) {
    struct program *program = phases->pass->program;
    struct worklist list = worklist_of_all(program, true);
    for (uint32_t block; worklist_take(&list, &block);) {
        const struct ends *ends = &phases->blocks[block];
        struct footprint ahead = ends->head;
        if (!ends->has_barrier)
            footprint_add(&ahead, &ends->after);
        for (uint32_t i = 0; i < program->blocks[block].predecessor_count; i++)
            if (footprint_add(&phases->blocks[program->blocks[block].predecessors[i]].after, &ahead))
                worklist_add(&list, program->blocks[block].predecessors[i]);
    }
    free(list.waiting);
}

// Waves that leave at the end of `block` are at work until the others' next barrier.
static void add_leavers(const struct phases *phases, const struct block *block, uint32_t next,
                        struct footprint *behind) {
    for (uint32_t i = 0; phases->may_wait[next] && i < block->successor_count; i++) {
        uint32_t other = block->successors[i];
        if (phases->diverged[other] && !phases->may_wait[other]) {
            footprint_add(behind, &phases->blocks[other].head);
            footprint_add(behind, &phases->blocks[other].after);
        }
    }
}

// Beside a diverged block runs all that follows the branch where the waves parted.
static void spread_forwards(struct phases *phases) {
    struct program *program = phases->pass->program;
    struct worklist list = worklist_of_all(program, false);
    for (uint32_t block; worklist_take(&list, &block);) {
        const struct ends *ends = &phases->blocks[block];
        struct footprint behind = ends->tail, beside = ends->beside;
        footprint_add(&beside, &ends->after);
        if (!ends->has_barrier)
            footprint_add(&behind, &ends->before);
        for (uint32_t i = 0; i < program->blocks[block].successor_count; i++) {
            uint32_t next = program->blocks[block].successors[i];
            bool grew = phases->diverged[next] && footprint_add(&phases->blocks[next].beside, &beside);
            struct footprint before = behind;
            add_leavers(phases, &program->blocks[block], next, &before);
            if (footprint_add(&phases->blocks[next].before, &before) || grew)
                worklist_add(&list, next);
        }
    }
    free(list.waiting);
}

// `earlier` and `later` have the roles of what may run before and after the stretch in its phase. Returns whether a
// site got a new one.
static bool mark_sites(struct phases *phases, const struct stretch *stretch, uint8_t earlier, uint8_t later) {
    bool two_caches = has_two_caches(phases->pass->program);
    uint8_t shared = stretch->footprint.roles, either = two_caches ? LOW_STORE | HIGH_STORE : 0;
    bool relays = shared & EXIT && shared & ENTRY;
    bool any = false;
    for (uint32_t i = stretch->first; i < stretch->end; i++) {
        struct site *site = &phases->pass->sites.items[i];
        uint8_t own = phases->roles[i];
        site->among_signals = shared & SIGNAL;
        for (enum side side = SIDE_LOW; side <= SIDE_HIGH; side++) {
            enum order order = order_in(phases->pass, &phases->pieces, site, side, &stretch->footprint);
            site->order[side] = order == ORDER_BY_FENCES && site->among_signals ? ORDER_DATA : order;
            phases->roles[i] |= order == ORDER_SIGNAL ? SIGNAL : 0;
        }
        phases->roles[i] |= own & LOW_STORE && earlier & HIGH_STORE ? DESCENT : 0;
        phases->roles[i] |=
            own & (LOW_STORE | either) && (earlier & FLAG || stretch->first_flag < site->index) ? ENTRY : 0;
        phases->roles[i] |=
            own & (HIGH_STORE | either) && (later & FLAG || stretch->last_flag > site->index) ? EXIT : 0;
        any |= phases->roles[i] != own;
        earlier |= own;
        site->may_circle = shared & DESCENT || relays;
        site->may_race = two_caches && (shared & RACE || relays);
    }
    return any;
}

// A circle of stores has to lead from a later store to an earlier one, so without flags two of them must share a byte.
// A store meets itself in `ends` if a loop has no barrier, or if the waves may not all run it. Returns as mark_sites().
static bool mark_races(struct phases *phases, const struct stretch *stretch, const struct ends *ends, bool is_first) {
    const struct site *sites = phases->pass->sites.items;
    bool disjoint = stores_are_disjoint(phases->pass, sites + stretch->first, sites + stretch->end), any = false;
    for (uint32_t i = stretch->first; i < stretch->end; i++) {
        if (!(phases->roles[i] & (LOW_STORE | HIGH_STORE)) || phases->roles[i] & RACE)
            continue;
        struct footprint own = own_footprint(phases, &sites[i]);
        if (!disjoint || writes_meet(&own, &ends->beside) || (is_first && writes_meet(&own, &ends->before))) {
            phases->roles[i] |= RACE;
            any = true;
        }
    }
    return any;
}

static bool mark_phases(struct phases *phases) {
    const struct program *program = phases->pass->program;
    describe_blocks(phases);
    spread_backwards(phases);
    spread_forwards(phases);
    bool any = false;
    for (uint32_t block = 0; block < program->block_count; block++) {
        const struct ends *ends = &phases->blocks[block];
        struct stretch stretch = {.end = ends->first_site, .next = program->blocks[block].first};
        for (bool is_first = true; stretch.next != NO_INDEX; is_first = false) {
            stretch = stretch_from(phases, block, stretch.next, stretch.end);
            footprint_add(&stretch.footprint, &ends->beside);
            if (is_first)
                footprint_add(&stretch.footprint, &ends->before);
            if (stretch.next == NO_INDEX)
                footprint_add(&stretch.footprint, &ends->after);
            uint8_t earlier = is_first ? ends->before.roles : 0,
                    later = stretch.next == NO_INDEX ? ends->after.roles : 0;
            any |= mark_sites(phases, &stretch, earlier, later);
            if (phases->pass->swizzles)
                any |= mark_races(phases, &stretch, ends, is_first);
        }
        for (uint32_t i = ends->first_site; i < ends[1].first_site; i++)
            phases->pass->sites.items[i].follows_low_store = ends->before.roles & LOW_STORE;
    }
    return any;
}

static bool mark_one_phase(struct phases *phases) {
    struct stretch all = {.first_flag = NO_INDEX, .footprint.roles = RACE};
    extend_stretch(phases, &all, 0, phases->pass->program->count);
    for (uint32_t i = 0; i < all.end; i++)
        phases->pass->sites.items[i].follows_low_store = true;
    return mark_sites(phases, &all, all.footprint.roles, all.footprint.roles);
}

// Each round tells the sites of the roles that the one before found in their phases. Signals are found in the first
// and make entries and exits in the second, so there are at most three.
static void mark_all(struct phases *phases, const bool *diverged) {
    struct pass *pass = phases->pass;
    struct program *program = pass->program;
    phases->diverged = diverged;
    phases->blocks = program_allocate(program, diverged ? program->block_count + 1 : 1, sizeof *phases->blocks);
    for (size_t i = 0; !program->failed && i < pass->sites.count; i++) {
        const struct site *site = &pass->sites.items[i];
        bool is_high = may_be_atomic_store(pass, site) && side_of_site(pass, site) != SIDE_LOW;
        phases->roles[i] = (leaves_low_store(pass, site) ? LOW_STORE : 0) | (is_high ? HIGH_STORE : 0);
    }
    for (bool again = true; again && !program->failed;)
        again = diverged ? mark_phases(phases) : mark_one_phase(phases);
    free(phases->blocks);
}

// Takes back the assumption for the loads that fail it. Returns whether there was none.
static bool check_steady_loads(const struct pass *pass, bool *is_steady) {
    bool holds = true;
    for (const struct site *site = pass->sites.items; site < pass->sites.items + pass->sites.count; site++)
        if (is_steady[site->index] && (site->order[SIDE_LOW] != ORDER_NONE || site->order[SIDE_HIGH] != ORDER_NONE))
            holds = is_steady[site->index] = false;
    return holds;
}

// Returns whether the phases were found so, in two attempts.
static bool mark_with_steady_loads(struct phases *phases) {
    struct pass *pass = phases->pass;
    bool *is_steady = program_allocate(pass->program, pass->program->count, sizeof *is_steady), any = false;
    for (const struct site *site = pass->sites.items; is_steady && site < pass->sites.items + pass->sites.count; site++)
        any |= is_steady[site->index] = site->kind == SITE_DS && isa_is(site_inst(pass, site), ISA_LOAD);
    bool found = false, may_find = any;
    for (unsigned attempt = 0; attempt < 2 && may_find && !found; attempt++) {
        bool *diverged = find_diverged(pass->program, is_steady);
        if ((may_find = diverged && barriers_end_phases(pass, diverged))) {
            mark_all(phases, diverged);
            found = check_steady_loads(pass, is_steady);
        }
        free(diverged);
    }
    free(is_steady);
    return found;
}

void find_ordered_sites(struct pass *pass, const bool *diverged) {
    struct program *program = pass->program;
    if (largest_workgroup(program->kernel) <= program->wave_size)
        return;
    struct phases phases = {pass, .may_wait = leads_to_barriers(program)};
    divide_lds(pass, &phases.pieces);
    phases.roles = program_allocate(program, pass->sites.count + 1, sizeof *phases.roles);
    if (diverged && barriers_end_phases(pass, diverged))
        mark_all(&phases, diverged);
    else if (!diverged || !mark_with_steady_loads(&phases))
        mark_all(&phases, NULL);
    free(phases.roles);
    free(phases.may_wait);
}
