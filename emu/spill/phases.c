// Finds the sites that must keep their order, because waves may signal to each other through LDS.
//
// In machine code any load may be an acquire and any store a release: their fences may compile to nothing. But a wave
// learns from LDS how far another has got only if it reads what that one wrote in the same phase, which is the time
// from one barrier to the next. So a site keeps its order if it may share a phase with a read and a write that overlap.
//
// Two sites may share a phase if one leads to the other without a barrier, or if they lie on ways that different waves
// may take. That holds only if all waves pass the same barriers. Failing a proof of that, the kernel is one phase.
#include "emu/program/worklist.h"
#include "emu/spill/pass.h"

enum { PIECES = 256 };

// What a site may be. The stores are those that may be atomic.
enum role {
    SIGNAL = 1 << 0, // a read or write that overlaps the other kind in its phase
    LOW_STORE = 1 << 1,
    HIGH_STORE = 1 << 2,
    DESCENT = 1 << 3, // a low store after a high one. With none, no chain of racing stores leads back across the cut
    FLAG = 1 << 4,    // no site's role: an access outside LDS that may be atomic, by which a chain may go on
    EXIT = 1 << 5,    // a high store before a flag; in WGP mode, any store
    ENTRY = 1 << 6,   // a low store after a flag; in WGP mode, any store. With an exit, it can close a circle
    RACE = 1 << 7,    // in WGP mode, a store that may share a byte with another of its phase
};

// What some sites may do to LDS, with a bit for each piece of it.
struct footprint {
    uint64_t reads[PIECES / 64], writes[PIECES / 64];
    uint8_t roles;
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
    struct ends *blocks;  // and one more, for its `first_site`
    uint32_t starts[PIECES], piece_count;
    uint8_t *roles; // for each site
};

static bool add(struct footprint *to, const struct footprint *more) {
    uint64_t news = more->roles & ~to->roles;
    for (unsigned word = 0; word < PIECES / 64; word++) {
        news |= (more->reads[word] & ~to->reads[word]) | (more->writes[word] & ~to->writes[word]);
        to->reads[word] |= more->reads[word];
        to->writes[word] |= more->writes[word];
    }
    to->roles |= more->roles;
    return news;
}

static bool overlap(const struct footprint *one, const struct footprint *other) {
    uint64_t common = 0;
    for (unsigned word = 0; word < PIECES / 64; word++)
        common |= (one->reads[word] & other->writes[word]) | (one->writes[word] & other->reads[word]);
    return common;
}

struct bytes {
    int64_t first, end;
};

// Returns how many addresses the site has. A direct load is no atomic store, and no LDS operation waits for it, so it
// can be data but never a flag.
static unsigned bytes_of(const struct pass *pass, const struct site *site, struct bytes bytes[2]) {
    int32_t offsets[2];
    unsigned count = site->kind == SITE_DIRECT ? 0 : site_offsets(pass, site, offsets);
    for (unsigned i = 0; i < count; i++)
        bytes[i] = (struct bytes){greater((int64_t)site->base.value.min + offsets[i], 0),
                                  lesser((int64_t)site->base.value.max + offsets[i] + site->bytes, pass->limit)};
    return count;
}

static int compare_starts(const void *one, const void *other) {
    return (*(const uint32_t *)one > *(const uint32_t *)other) - (*(const uint32_t *)one < *(const uint32_t *)other);
}

// Any division would be right. This one cuts at the two ends of each row of overlapping writes, as far as there is
// room, so that a read next to a buffer is not taken for one within it.
static void divide_lds(struct phases *phases) {
    const struct pass *pass = phases->pass;
    uint32_t *cuts = program_allocate(pass->program, 4 * pass->sites.count + 1, sizeof *cuts), count = 1, distinct = 1;
    if (!cuts)
        return;
    bool in_row = false;
    for (const struct site *site = pass->sites.items; site < pass->sites.items + pass->sites.count; site++) {
        struct bytes bytes[2];
        bool writes = !isa_is(site_inst(pass, site), ISA_LOAD);
        for (unsigned i = 0, addresses = writes ? bytes_of(pass, site, bytes) : 0; i < addresses; i++) {
            if (bytes[i].first >= bytes[i].end)
                continue;
            in_row = in_row && bytes[i].first < cuts[count - 1] && cuts[count - 2] < bytes[i].end;
            count += in_row ? 0 : 2;
            cuts[count - 2] = in_row ? lesser(cuts[count - 2], bytes[i].first) : bytes[i].first;
            cuts[count - 1] = greater(cuts[count - 1], bytes[i].end);
            in_row = true;
        }
        in_row &= writes;
    }
    qsort(cuts, count, sizeof *cuts, compare_starts);
    for (uint32_t i = 1; i < count; i++)
        if (cuts[i] != cuts[distinct - 1])
            cuts[distinct++] = cuts[i];
    phases->piece_count = lesser(distinct, PIECES);
    for (uint64_t piece = 0; piece < phases->piece_count; piece++)
        phases->starts[piece] = cuts[piece * distinct / phases->piece_count];
    free(cuts);
}

static void add_bytes(const struct phases *phases, uint64_t *pieces, struct bytes bytes) {
    unsigned piece = 0;
    for (unsigned step = PIECES / 2; step; step /= 2)
        if (piece + step < phases->piece_count && phases->starts[piece + step] <= bytes.first)
            piece += step;
    for (; bytes.first < bytes.end && piece < phases->piece_count && phases->starts[piece] < bytes.end; piece++)
        pieces[piece / 64] |= UINT64_C(1) << piece % 64;
}

static struct footprint footprint_of(const struct phases *phases, const struct site *site) {
    const struct isa_inst *inst = site_inst(phases->pass, site);
    struct footprint footprint = {.roles = phases->roles[site - phases->pass->sites.items]};
    struct bytes bytes[2];
    for (unsigned i = bytes_of(phases->pass, site, bytes); i-- > 0;) {
        if (isa_is(inst, ISA_LOAD | ISA_ATOMIC))
            add_bytes(phases, footprint.reads, bytes[i]);
        if (isa_is(inst, ISA_STORE | ISA_ATOMIC))
            add_bytes(phases, footprint.writes, bytes[i]);
    }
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

static bool may_be_flag(const struct program *program, const struct isa_inst *inst) {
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

static void note_flag(const struct program *program, struct stretch *stretch, uint32_t index) {
    if (!may_be_flag(program, &program->instructions[index].isa))
        return;
    stretch->first_flag = lesser(stretch->first_flag, index);
    stretch->last_flag = index;
    stretch->footprint.roles |= FLAG;
}

static struct stretch stretch_from(const struct phases *phases, uint32_t block, uint32_t index, uint32_t first) {
    const struct pass *pass = phases->pass;
    uint32_t end = pass->program->blocks[block].first + pass->program->blocks[block].count;
    struct stretch stretch = {first, first, .first_flag = NO_INDEX};
    for (; index < end && !ends_phase(&pass->program->instructions[index].isa); index++)
        note_flag(pass->program, &stretch, index);
    stretch.next = index < end ? index + 1 : NO_INDEX;
    for (; stretch.end < pass->sites.count && pass->sites.items[stretch.end].index < index; stretch.end++) {
        struct footprint own = footprint_of(phases, &pass->sites.items[stretch.end]);
        add(&stretch.footprint, &own);
    }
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
            add(&ahead, &ends->after);
        for (uint32_t i = 0; i < program->blocks[block].predecessor_count; i++)
            if (add(&phases->blocks[program->blocks[block].predecessors[i]].after, &ahead))
                worklist_add(&list, program->blocks[block].predecessors[i]);
    }
    free(list.waiting);
}

// Beside a diverged block runs all that follows the branch where the waves parted.
static void spread_forwards(struct phases *phases) {
    struct program *program = phases->pass->program;
    struct worklist list = worklist_of_all(program, false);
    for (uint32_t block; worklist_take(&list, &block);) {
        const struct ends *ends = &phases->blocks[block];
        struct footprint behind = ends->tail, beside = ends->beside;
        add(&beside, &ends->after);
        if (!ends->has_barrier)
            add(&behind, &ends->before);
        for (uint32_t i = 0; i < program->blocks[block].successor_count; i++) {
            uint32_t next = program->blocks[block].successors[i];
            bool grew = phases->diverged[next] && add(&phases->blocks[next].beside, &beside);
            if (add(&phases->blocks[next].before, &behind) || grew)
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
        struct footprint own = footprint_of(phases, site);
        phases->roles[i] |= overlap(&own, &stretch->footprint) ? SIGNAL : 0;
        phases->roles[i] |= own.roles & LOW_STORE && earlier & HIGH_STORE ? DESCENT : 0;
        phases->roles[i] |=
            own.roles & (LOW_STORE | either) && (earlier & FLAG || stretch->first_flag < site->index) ? ENTRY : 0;
        phases->roles[i] |=
            own.roles & (HIGH_STORE | either) && (later & FLAG || stretch->last_flag > site->index) ? EXIT : 0;
        any |= phases->roles[i] != own.roles;
        earlier |= own.roles;
        site->keeps_order = shared & SIGNAL;
        site->may_circle = shared & DESCENT || relays;
        site->may_race = two_caches && (shared & RACE || relays);
    }
    return any;
}

static bool writes_meet(const struct footprint *one, const struct footprint *other) {
    uint64_t common = 0;
    for (unsigned word = 0; word < PIECES / 64; word++)
        common |= one->writes[word] & other->writes[word];
    return common;
}

// A circle of stores has to lead from a later store to an earlier one, so without flags two of them must share a byte.
// A store meets itself in `ends` if a loop has no barrier, or if the waves may not all run it. Returns as mark_sites().
static bool mark_races(struct phases *phases, const struct stretch *stretch, const struct ends *ends, bool is_first) {
    const struct site *sites = phases->pass->sites.items;
    bool disjoint = stores_are_disjoint(phases->pass, sites + stretch->first, sites + stretch->end), any = false;
    for (uint32_t i = stretch->first; i < stretch->end; i++) {
        if (!(phases->roles[i] & (LOW_STORE | HIGH_STORE)) || phases->roles[i] & RACE)
            continue;
        struct footprint own = footprint_of(phases, &sites[i]);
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
            add(&stretch.footprint, &ends->beside);
            if (is_first)
                add(&stretch.footprint, &ends->before);
            if (stretch.next == NO_INDEX)
                add(&stretch.footprint, &ends->after);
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
    struct stretch all = {.end = phases->pass->sites.count, .first_flag = NO_INDEX, .footprint.roles = RACE};
    for (uint32_t index = 0; index < phases->pass->program->count; index++)
        note_flag(phases->pass->program, &all, index);
    for (uint32_t i = 0; i < all.end; i++) {
        struct footprint own = footprint_of(phases, &phases->pass->sites.items[i]);
        add(&all.footprint, &own);
        phases->pass->sites.items[i].follows_low_store = true;
    }
    return mark_sites(phases, &all, all.footprint.roles, all.footprint.roles);
}

// The first round finds the sites that have a role beyond their side, and the second those that share a phase with
// them.
void find_ordered_sites(struct pass *pass, const bool *diverged) {
    struct program *program = pass->program;
    if (largest_workgroup(program->kernel) <= program->wave_size)
        return;
    struct phases phases = {pass, .diverged = diverged && barriers_end_phases(pass, diverged) ? diverged : NULL};
    divide_lds(&phases);
    phases.roles = program_allocate(program, pass->sites.count + 1, sizeof *phases.roles);
    phases.blocks = program_allocate(program, phases.diverged ? program->block_count + 1 : 1, sizeof *phases.blocks);
    for (size_t i = 0; phases.roles && i < pass->sites.count; i++) {
        const struct site *site = &pass->sites.items[i];
        bool is_high = may_be_atomic_store(pass, site) && side_of_site(pass, site) != SIDE_LOW;
        phases.roles[i] = (leaves_low_store(pass, site) ? LOW_STORE : 0) | (is_high ? HIGH_STORE : 0);
    }
    bool (*mark)(struct phases *) = phases.diverged ? mark_phases : mark_one_phase;
    if (!program->failed && mark(&phases))
        mark(&phases);
    free(phases.roles);
    free(phases.blocks);
}
