// Groups undecided accesses into runs, and chooses the versions of each.
#include "emu/spill/runs.h"

#include "emu/program/liveness.h"
#include "emu/program/register_sets.h"

enum {
    MAX_SPAN = 1 << 15,   // of a run's addresses around a vector witness; a wider one would often lie across the cut
    MAX_SPREAD = 1 << 16, // of the lanes around a scalar that is to speak for them
    MAX_TAIL = 96,        // instructions that a run is extended by, to take in the wait for its last load
    SHORT_RUN = 64,       // sites
    MAX_BETWEEN = 3,      // versions for single values, at each edge of the spilled range
};
_Static_assert(2 * MAX_BETWEEN + 4 <= MAX_VERSIONS && MAX_PLACES + 1 <= MAX_VERSIONS,
               "there is room for a scalar witness's versions");

static bool has_scalar_witness(const struct run *run) { return run->witness.file != ISA_VGPR; }

// The site's base less the witness, if the two are related.
static bool distance_from_witness(const struct run *run, const struct site *site, struct range *distance) {
    const struct fact *base = &site->base;
    if (has_scalar_witness(run)) {
        *distance = (struct range){(int64_t)base->root.low - run->shift, (int64_t)base->root.high - run->shift};
        return base->root.name == run->name;
    }
    distance->min = distance->max = (int64_t)base->shift - run->shift;
    return base->name && base->name == run->name && site->lane_epoch == run->lane_epoch;
}

// Where the sum passes INT32_MAX the address is out of range, and so is the clamped one; likewise below INT32_MIN.
struct site site_in_version(const struct run *run, struct range version, const struct site *site) {
    struct site refined = *site;
    struct range distance;
    if (!distance_from_witness(run, site, &distance))
        return refined;
    int64_t min = greater(lesser(version.min + distance.min, INT32_MAX), INT32_MIN);
    int64_t max = greater(lesser(version.max + distance.max, INT32_MAX), INT32_MIN);
    if (!value_restrict(&refined.base.value, min, max))
        refined.base.value = value_between(min, max);
    refined.base.root.name = 0;
    if (!has_scalar_witness(run))
        refined.base.name = 0;
    return refined;
}

// Widens `reach`, the run's undecided bytes relative to the witness, by a site's. Returns whether it has any.
static bool add_reach(const struct pass *pass, const struct site *site, struct range distance, struct range *reach) {
    bool undecided = false;
    int32_t offsets[2];
    for (unsigned i = site_offsets(pass, site, offsets); i-- > 0;) {
        if (side_of_access(pass, site->base.value, offsets[i], site->bytes) != SIDE_EITHER)
            continue;
        reach->min = lesser(reach->min, distance.min + offsets[i]);
        reach->max = greater(reach->max, distance.max + offsets[i] + site->bytes);
        undecided = true;
    }
    return undecided;
}

// A dead register may have served as a temporary since, so a dead root is tested where it was last read.
static bool choose_scalar_witness(const struct pass *pass, const struct site *site, uint32_t earliest,
                                  struct run *run) {
    const struct root *root = &site->base.root;
    bool is_alive = site->root_is_intact && isa_regs_has(busy_before(pass->program, site->index), root->reg);
    enum isa_file file = root->reg < pass->program->target->sgprs ? ISA_SGPR : ISA_SPECIAL;
    *run = (struct run){.first = is_alive ? site->index : root->index,
                        .witness = isa_register(file, root->reg, 1),
                        .value = root->value,
                        .name = root->name,
                        .shift = root->shift};
    return root->name && root->high - root->low < MAX_SPREAD && run->first >= earliest;
}

static bool choose_vector_witness(const struct pass *pass, const struct site *site, struct run *run) {
    *run = (struct run){.first = site->index,
                        .witness = site_inst(pass, site)->addr,
                        .value = site->base.value,
                        .name = site->base.name,
                        .shift = site->base.shift,
                        .lane_epoch = site->lane_epoch};
    // Where the lanes lie on both sides anyway, a test is in vain.
    return site->base.name && !wave_spans(site, value_width(site->base.value));
}

static void add_version(struct run *run, int64_t min, int64_t max) {
    struct value value = run->value;
    if (value_restrict(&value, min, max))
        run->versions[run->version_count++] = (struct range){value.min, value.max};
}

// The values of a witness that settle all of a run's accesses alike. The last two may be empty.
struct settling {
    struct range low, high, moved;
};

// A ring buffer's offset has few values between two such ranges. Each of them settles every access, unless it is
// unaligned: then each would only repeat the code for an access across an edge.
static void add_versions_between(struct run *run, int64_t min, int64_t max) {
    struct value between = run->value;
    if (!value_restrict(&between, min, max))
        return;
    uint32_t stride = value_stride(between);
    bool one_by_one = value_width(between) / stride < MAX_BETWEEN && stride >= 4;
    if (!one_by_one)
        add_version(run, between.min, between.max);
    for (int64_t value = between.min; one_by_one && value <= between.max; value += stride)
        add_version(run, value, value);
}

static void add_scalar_versions(struct run *run, struct settling settling) {
    add_version(run, INT32_MIN, settling.low.max);
    add_versions_between(run, settling.low.max + 1, settling.high.min - 1);
    add_version(run, settling.high.min, settling.high.max);
    int64_t next = greater(settling.high.min, settling.high.max + 1);
    if (settling.moved.min <= settling.moved.max) {
        add_versions_between(run, next, settling.moved.min - 1);
        add_version(run, greater(next, settling.moved.min), settling.moved.max);
        next = greater(next, settling.moved.max + 1);
    }
    add_version(run, next, INT32_MAX);
}

// The analysis knows only the largest power of two in a ring's stride, and padded tiles have others.
static bool add_ring_versions(const struct pass *pass, struct run *run) {
    uint32_t width = value_width(run->value);
    if (width / value_stride(run->value) < MAX_PLACES)
        return false;
    for (const uint32_t *stride = pass->ring_strides; stride < pass->ring_strides + pass->ring_count; stride++) {
        if (width < *stride || width % *stride > *stride / 4 || width / *stride >= MAX_PLACES)
            continue;
        for (int64_t value = run->value.min; value <= run->value.max; value += *stride)
            add_version(run, value, value + width % *stride);
        add_version(run, INT32_MIN, INT32_MAX);
        return run->has_gaps = true;
    }
    return false;
}

// The part of real LDS that is nearer the usual witness comes first, and the spilled range, being the coldest, after.
static void add_vector_versions(struct run *run, struct settling settling, int64_t usual) {
    bool is_mostly_moved = 2 * usual > settling.low.max + settling.moved.min;
    if (is_mostly_moved)
        add_version(run, settling.moved.min, settling.moved.max);
    if (settling.low.max >= 0)
        add_version(run, INT32_MIN, settling.low.max);
    if (!is_mostly_moved)
        add_version(run, settling.moved.min, settling.moved.max);
    add_version(run, settling.high.min, settling.high.max);
    add_version(run, INT32_MIN, INT32_MAX);
}

// While a run's loads are outstanding, the low version would share their waits and so wait for the program's
// prefetches.
static uint32_t end_with_wait(const struct program *program, uint32_t last_site, uint32_t limit) {
    unsigned later_ops = 0;
    for (uint32_t index = last_site + 1; index < lesser(limit, last_site + MAX_TAIL); index++) {
        const struct isa_inst *inst = &program->instructions[index].isa;
        uint8_t counts[ISA_COUNTERS];
        later_ops += isa_info(inst)->op_class == ISA_CLASS_DS;
        if (isa_is(inst, ISA_WAIT) && isa_wait_counts(inst, counts) && counts[ISA_CNT_DS] <= later_ops)
            return index + 1;
    }
    return last_site + 1;
}

// A load can take other registers, and so be issued early, only if its readers are in its own version.
static uint32_t end_with_readers(const struct pass *pass, const struct site *site, const struct site *sites_end,
                                 uint32_t end, uint32_t limit) {
    struct isa_regs loaded = {0}, reads, writes;
    limit = lesser(limit, end + MAX_TAIL);
    for (uint32_t index = site->index, first_end = end; index < limit; index++) {
        isa_registers(&pass->program->instructions[index].isa, &reads, &writes);
        if (index >= first_end && regs_meet(&reads, &loaded))
            end = index + 1;
        regs_subtract(&loaded, &writes);
        bool is_site = site < sites_end && site->index == index;
        if (is_site && index < first_end && is_undecided(pass, site))
            regs_unite_vectors(&loaded, &writes);
        site += is_site;
    }
    return end;
}

static bool plan_versions(const struct pass *pass, const struct site *sites, const struct site *end, struct range room,
                          const struct site **searched, struct run *run) {
    const struct program *program = pass->program;
    struct range reach = {INT64_MAX, INT64_MIN};
    int64_t least_distance = INT32_MAX;
    uint32_t last_site = NO_INDEX, limit = room.max;
    if (*searched - sites > SHORT_RUN) {
        end = sites + SHORT_RUN;
        limit = end->index;
    }
    const struct site *site = sites;
    for (; site < end; site++) {
        struct range distance, wider = reach;
        bool related = distance_from_witness(run, site, &distance);
        if (!add_reach(pass, site, related ? distance : (struct range){0}, &wider))
            continue;
        if (!related || (site > sites && !has_scalar_witness(run) && wider.max - wider.min > MAX_SPAN)) {
            limit = site->base.root.index > last_site && site->base.root.name ? site->base.root.index : site->index;
            break;
        }
        reach = wider;
        least_distance = lesser(least_distance, distance.min);
        last_site = site->index;
    }
    if (last_site == NO_INDEX)
        return false;
    run->end = end_with_wait(program, last_site, limit);

    struct settling settling = {{INT32_MIN, pass->cut - reach.max},
                                {greater(pass->cut - reach.min, -least_distance), pass->resume - reach.max},
                                {pass->resume - reach.min, pass->moved_end - reach.max}};
    if (!has_scalar_witness(run))
        add_vector_versions(run, settling, sites->usual_base);
    else if (!add_ring_versions(pass, run))
        add_scalar_versions(run, settling);
    for (unsigned version = 0; version < run->version_count && run->version_count > 1; version++) {
        struct site first = site_in_version(run, run->versions[version], sites);
        if (is_undecided(pass, &first))
            continue;
        run->end = end_with_readers(pass, sites, end, run->end, limit);
        return true;
    }
    if (site > *searched)
        *searched = site;
    return false;
}

bool plan_run(const struct pass *pass, const struct site *sites, const struct site *end, struct range room,
              const struct site **searched, struct run *run) {
    return (choose_scalar_witness(pass, sites, room.min, run) &&
            plan_versions(pass, sites, end, room, searched, run)) ||
           (choose_vector_witness(pass, sites, run) && plan_versions(pass, sites, end, room, searched, run));
}
