/* Decides whether a workgroup can start, and on which die and CU.
 *
 * A chip starts all the workgroups that fit at once, and share.c only a few. So that a later dispatch cannot slip in
 * where on a chip it would wait, it leaves older ones the room for the workgroups that they have yet to start. */
#include "sim/engine/job.h"

static unsigned at_least_one(unsigned count) { return count ? count : 1; }

/* As in KFD, either bit of a pair enables its WGP. */
static bool is_usable(const struct job *job, unsigned die, unsigned wgp_on_die) {
    const struct floor_plan *plan = &job->plan;
    unsigned bit = (wgp_on_die * plan->dies + die) * plan->cus_per_wgp;
    return ~job->dispatch->barred_units[bit / 32] >> bit % 32 & ((1U << plan->cus_per_wgp) - 1);
}

static unsigned count_usable_wgps(const struct job *job) {
    const struct floor_plan *plan = &job->plan;
    unsigned cus = plan->dies * plan->wgps_per_die * plan->cus_per_wgp, count = 0;
    for (unsigned bit = 0; bit < cus; bit += 32) {
        uint32_t mask = ~job->dispatch->barred_units[bit / 32] & UINT32_MAX >> (32 - lesser(cus - bit, 32));
        count += __builtin_popcount(plan->cus_per_wgp == 1 ? mask : (mask | mask >> 1) & 0x55555555);
    }
    return count;
}

/* Each wave with scratch takes one of the places that the runtime has granted. Here they are shared out evenly. */
static unsigned groups_with_scratch(const struct job *job, unsigned units) {
    unsigned groups = job->dispatch->scratch_waves / job->plan.demand.waves;
    return job->dispatch->private_segment_size ? at_least_one((groups + units - 1) / units) : UINT16_MAX;
}

const char *floor_plan_init(struct job *job, unsigned workers) {
    const struct gpu *gpu = job->kernel->gpu;
    struct floor_plan *plan = &job->plan;
    plan->dies = at_least_one(gpu->dies);
    plan->first_die = job->kernel->context.strict ? job->seed % plan->dies : 0;
    plan->cus_per_wgp = isa_is_cdna(job->kernel->context.target) ? 1 : 2;
    plan->wgps_per_die = at_least_one(gpu->compute_units / plan->dies / plan->cus_per_wgp);
    plan->workers = lesser(workers, plan->wgps_per_die);
    plan->usable_wgps = count_usable_wgps(job);
    if (!plan->usable_wgps)
        return "its queue's CU mask has none of the GPU's compute units";
    plan->demand = capacity_demand(job->kernel, job->dispatch);
    plan->groups_per_unit = lesser(capacity_left(&(struct wgp_load){0}, &plan->demand, 0),
                                   groups_with_scratch(job, plan->usable_wgps * plan->demand.units_per_wgp));
    unsigned wgps = plan->dies * plan->wgps_per_die;
    plan->occupancy = allocate_or_abort(sizeof(uint32_t) * wgps * plan->demand.units_per_wgp);
    job->needs_all_workers = plan->workers < workers || plan->usable_wgps < wgps;
    return NULL;
}

bool placement_serves(const struct job *job, unsigned worker) {
    const struct floor_plan *plan = &job->plan;
    for (unsigned wgp = worker; worker < plan->workers && wgp < plan->wgps_per_die; wgp += plan->workers)
        for (unsigned die = 0; die < plan->dies; die++)
            if (is_usable(job, die, wgp))
                return true;
    return false;
}

static struct wgp_load *load_of(const struct share *share, unsigned unit) {
    const struct floor_plan *plan = &share->job->plan;
    struct wgp_load **loads = &share->territory->loads[share->job->dispatch->gpu->index];
    if (!*loads)
        *loads = allocate_or_abort(sizeof **loads * plan->dies * plan->wgps_per_die);
    return &(*loads)[unit / plan->demand.units_per_wgp];
}

static unsigned own_units_per_die(const struct share *share) {
    const struct floor_plan *plan = &share->job->plan;
    unsigned wgps = (plan->wgps_per_die - share->territory->worker + plan->workers - 1) / plan->workers;
    return wgps * plan->demand.units_per_wgp;
}

/* How many more workgroups the worker's unit number `own` on that die can take. `*unit` numbers it across the GPU. */
static unsigned room_on(const struct share *share, unsigned die, unsigned own, unsigned *unit) {
    const struct job *job = share->job;
    const struct floor_plan *plan = &job->plan;
    unsigned per_wgp = plan->demand.units_per_wgp, wgp = own / per_wgp * plan->workers + share->territory->worker;
    *unit = (die * plan->wgps_per_die + wgp) * per_wgp + own % per_wgp;
    unsigned room = is_usable(job, die, wgp) ? plan->groups_per_unit - plan->occupancy[*unit] : 0;
    const struct wgp_load *load = load_of(share, *unit);
    return room && load->groups && !job->dispatch->dma ? lesser(room, capacity_left(load, &plan->demand, *unit)) : room;
}

/* Counts the workgroups that the worker's units can take, but stops at `enough`. */
static uint64_t count_room(const struct share *share, uint64_t enough) {
    uint64_t room = 0;
    for (unsigned own = 0, count = own_units_per_die(share), unit; own < count && room < enough; own++)
        for (unsigned die = 0; die < share->job->plan.dies && room < enough; die++)
            room += room_on(share, die, own, &unit);
    return room;
}

/* The usual case first: the job may use every WGP, and the worker has more of them than workgroups. */
bool placement_has_room(const struct share *share) {
    const struct floor_plan *plan = &share->job->plan;
    bool masked = plan->usable_wgps < plan->dies * plan->wgps_per_die;
    if (!masked && (share->territory->groups + 1) * plan->workers <= plan->wgps_per_die)
        return true;
    return count_room(share, 1) > 0;
}

/* One workgroup takes at most a WGP from another job. An older job that has no room loses nothing. */
static bool leaves_room_for_older_jobs(const struct share *share) {
    uint64_t wgps = 1;
    for (const struct share *other = share->territory->shares; other; other = other->next) {
        const struct job *job = other->job;
        uint64_t waiting = job_unstarted_groups(job);
        if (job->serial >= share->job->serial || !waiting || !job_competes(job, share->job) ||
            !placement_has_room(other))
            continue;
        unsigned per_wgp = job->plan.groups_per_unit * job->plan.demand.units_per_wgp;
        wgps += (waiting + per_wgp - 1) / per_wgp;
        if (wgps > job->plan.usable_wgps || count_room(other, wgps * per_wgp) < wgps * per_wgp)
            return false;
    }
    return true;
}

bool placement_may_start(const struct share *share) {
    return placement_has_room(share) && leaves_room_for_older_jobs(share);
}

/* Takes a free place on `die` or, if that is full, on the next. The caller knows that there is one. */
static void occupy(struct share *share, struct group *group, unsigned die) {
    const struct floor_plan *plan = &share->job->plan;
    unsigned count = own_units_per_die(share), start = random_next(&share->random) % count;
    for (unsigned tried = 0;
         !room_on(share, (die + tried / count) % plan->dies, (start + tried) % count, &group->unit);)
        tried++;
    plan->occupancy[group->unit]++;
    share->territory->groups++;
    if (!share->job->dispatch->dma)
        capacity_take(load_of(share, group->unit), &plan->demand, group);
}

/* In WGP mode the waves alternate between the two CUs. */
static struct placement place_of(const struct floor_plan *plan, unsigned unit, unsigned turn) {
    unsigned wgp = unit / plan->demand.units_per_wgp;
    unsigned cu =
        plan->demand.units_per_wgp == plan->cus_per_wgp ? unit : wgp * plan->cus_per_wgp + turn % plan->cus_per_wgp;
    return (struct placement){.die = wgp / plan->wgps_per_die, .wgp = wgp, .cu = cu};
}

void placement_assign(struct share *share, struct group *group, uint64_t group_number) {
    const struct floor_plan *plan = &share->job->plan;
    unsigned turn = random_next(&share->random);
    occupy(share, group, (plan->first_die + group_number) % plan->dies);
    for (unsigned i = 0; i < group->shared.wave_count; i++)
        group->waves[i]->place = place_of(plan, group->unit, turn + i);
}

void placement_release(struct share *share, const struct group *group) {
    share->job->plan.occupancy[group->unit]--;
    share->territory->groups--;
    if (!share->job->dispatch->dma)
        capacity_give_back(load_of(share, group->unit), &share->job->plan.demand, group);
}

/* Everything outstanding takes effect, but the counters then go back: a lucky preemption must hide no missing wait, and
 * the wave may stand between an operation's ticket and the operation. */
static void move_wave(struct wave *wave, struct placement destination) {
    struct wait_counters counters = wave->counters;
    for (unsigned counter = 0; counter < COUNTER_COUNT; counter++)
        wave->counters.retired[counter] = wave->counters.issued[counter];
    memory_slice_begin(wave);
    memory_waited(wave);
    memory_slice_end(wave);
    memory_wave_moving(wave, destination);
    wave->place = destination;
    wave->counters = counters;
}

/* Each die saves and restores its own waves, so they stay on it. */
void placement_preempt(struct share *share) {
    for (struct group *group = share->resident; group; group = group->next) {
        unsigned turn = random_next(&share->random);
        placement_release(share, group);
        occupy(share, group, place_of(&share->job->plan, group->unit, 0).die);
        for (unsigned i = 0; i < group->shared.wave_count; i++)
            if (group->controls[i].state != WAVE_ENDED)
                move_wave(group->waves[i], place_of(&share->job->plan, group->unit, turn + i));
    }
}
