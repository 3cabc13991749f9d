/* Decides on which die and CU a workgroup runs, and keeps a dispatch within what the chip can hold at once. */
#include "sim/engine/job.h"
#include "sim/settings.h"

enum { MAX_GROUPS_PER_CU = 16 /* its barriers; workgroups of one wave need none */ };

static unsigned at_least_one(unsigned count) { return count ? count : 1; }
static unsigned lesser(unsigned one, unsigned other) { return one < other ? one : other; }

unsigned placement_groups_per_unit(const struct kernel *kernel, const struct dispatch *dispatch) {
    const struct gpu *gpu = kernel->gpu;
    const struct isa_target *chip = kernel->context.target;
    unsigned cus = kernel->setup.wgp_mode ? 2 : 1, waves = launch_wave_count(kernel, dispatch);
    uint32_t lds_bytes = launch_lds_bytes(kernel, dispatch);
    unsigned per_simd = sim_settings()->trap_sgprs ? isa_waves_beside_trap_handler(chip, &kernel->setup)
                                                   : isa_waves_per_simd(chip, &kernel->setup);
    unsigned groups = cus * gpu->simds_per_compute_unit * per_simd / waves;
    if (waves > 1)
        groups = lesser(groups, cus * MAX_GROUPS_PER_CU);
    if (lds_bytes)
        groups = lesser(groups, at_least_one(cus * gpu->lds_bytes / lds_bytes));
    return groups;
}

/* Each wave with scratch takes one of the places that the runtime has granted. Here they are shared out evenly. */
static unsigned groups_with_scratch(const struct job *job, unsigned units) {
    unsigned groups = job->dispatch->scratch_waves / launch_wave_count(job->kernel, job->dispatch);
    return job->dispatch->private_segment_size ? at_least_one((groups + units - 1) / units) : UINT16_MAX;
}

void floor_plan_init(struct job *job, unsigned workers) {
    const struct gpu *gpu = job->kernel->gpu;
    struct floor_plan *plan = &job->plan;
    plan->dies = at_least_one(gpu->dies);
    plan->first_die = job->kernel->context.strict ? job->seed % plan->dies : 0;
    plan->cus_per_wgp = isa_is_cdna(job->kernel->context.target) ? 1 : 2;
    plan->units_per_wgp = job->kernel->setup.wgp_mode ? 1 : plan->cus_per_wgp;
    plan->wgps_per_die = at_least_one(gpu->compute_units / plan->dies / plan->cus_per_wgp);
    plan->workers = lesser(workers, plan->wgps_per_die);
    unsigned units = plan->dies * plan->wgps_per_die * plan->units_per_wgp;
    plan->groups_per_unit =
        lesser(placement_groups_per_unit(job->kernel, job->dispatch), groups_with_scratch(job, units));
    plan->occupancy = allocate_or_abort(sizeof(uint32_t) * units);
}

static unsigned own_units_per_die(const struct share *share) {
    const struct floor_plan *plan = &share->job->plan;
    return (plan->wgps_per_die - share->worker + plan->workers - 1) / plan->workers * plan->units_per_wgp;
}

bool placement_has_room(const struct share *share) {
    const struct floor_plan *plan = &share->job->plan;
    return share->resident_count < own_units_per_die(share) * plan->dies * plan->groups_per_unit;
}

/* Takes a free place on `die` or, if that is full, on the next. The caller knows that there is one. */
static unsigned occupy(struct share *share, unsigned die) {
    const struct floor_plan *plan = &share->job->plan;
    unsigned count = own_units_per_die(share), start = random_next(&share->random) % count;
    for (unsigned tried = 0;; tried++) {
        unsigned own = (start + tried) % count;
        unsigned wgp = (die + tried / count) % plan->dies * plan->wgps_per_die +
                       own / plan->units_per_wgp * plan->workers + share->worker;
        unsigned unit = wgp * plan->units_per_wgp + own % plan->units_per_wgp;
        if (plan->occupancy[unit] < plan->groups_per_unit) {
            plan->occupancy[unit]++;
            return unit;
        }
    }
}

/* In WGP mode the waves alternate between the two CUs. */
static struct placement place_of(const struct floor_plan *plan, unsigned unit, unsigned turn) {
    unsigned wgp = unit / plan->units_per_wgp;
    unsigned cu = plan->units_per_wgp == plan->cus_per_wgp ? unit : wgp * plan->cus_per_wgp + turn % plan->cus_per_wgp;
    return (struct placement){.die = wgp / plan->wgps_per_die, .wgp = wgp, .cu = cu};
}

void placement_assign(struct share *share, struct group *group, uint64_t group_number) {
    const struct floor_plan *plan = &share->job->plan;
    unsigned turn = random_next(&share->random);
    group->unit = occupy(share, (plan->first_die + group_number) % plan->dies);
    for (unsigned i = 0; i < group->shared.wave_count; i++)
        group->waves[i]->place = place_of(plan, group->unit, turn + i);
}

void placement_release(struct share *share, const struct group *group) { share->job->plan.occupancy[group->unit]--; }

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
        group->unit = occupy(share, place_of(&share->job->plan, group->unit, 0).die);
        for (unsigned i = 0; i < group->shared.wave_count; i++)
            if (group->controls[i].state != WAVE_ENDED)
                move_wave(group->waves[i], place_of(&share->job->plan, group->unit, turn + i));
    }
}
