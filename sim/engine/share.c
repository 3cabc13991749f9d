/* One worker's part in a dispatch: which workgroups are resident, and whose turn it is.
 *
 * Workgroups start in order. Few are resident at a time, which keeps the host's caches warm. When none of them ends for
 * long, or all only wait, more are admitted, as far as the chip has room: so what makes progress there does here. */
#include "sim/engine/job.h"

#include <stdlib.h>

enum {
    SLICE_STEPS = 4096,
    TURN_INSTRUCTIONS = 1 << 15, /* before the worker looks at other dispatches */
    STALL_INSTRUCTIONS = 1 << 20,
    STRICT_QUOTA = 3,
    MEAN_PREEMPTION_INSTRUCTIONS = 1 << 17,
    WAITING_SLICE_INSTRUCTIONS = 256, /* a wave that yields later than this has done some work */
};

static bool is_strict(const struct share *share) { return share->job->kernel->context.strict; }

static void plan_preemption(struct share *share) {
    /* Short delays are likelier than long ones, so that small dispatches meet it too. */
    uint64_t bits = random_next(&share->random);
    uint64_t range = 4 * MEAN_PREEMPTION_INSTRUCTIONS >> (share->counts.instructions ? 0 : bits % 10);
    share->next_preemption = is_strict(share) ? share->counts.instructions + (bits >> 8) % range : UINT64_MAX;
}

void share_init(struct share *share, struct job *job, struct territory *territory, struct memory_port *port,
                struct fault_exit *exit) {
    *share = (struct share){.job = job, .territory = territory, .random = job->seed + territory->worker};
    share->host = (struct group_host){port, &share->counts, exit};
    share->quota = is_strict(share) ? STRICT_QUOTA : 1;
    plan_preemption(share);
}

void job_fail(struct job *job, const struct dispatch_fault *fault) {
    if (!atomic_exchange(&job->faulted, true))
        job->dispatch->fault = *fault;
}

static bool may_start(struct share *share) {
    share->blocked = share->blocked || !placement_may_start(share);
    return !share->blocked;
}

/* The last few workgroups are left to the other workers, unless this one is stuck without them. */
static bool wants_another(struct share *share) {
    uint64_t left = job_unstarted_groups(share->job);
    if (share->resident_count == 0)
        return left > 0 && may_start(share);
    return share->resident_count < share->quota &&
           left >= (share->quota > STRICT_QUOTA || !is_strict(share) ? 1 : share->job->plan.workers) &&
           may_start(share);
}

static bool admit(struct share *share) {
    struct job *job = share->job;
    if (!share->spare) {
        share->spare = group_allocate(job->kernel, job->dispatch, &share->host);
        if (!share->spare) {
            job_fail(job, &(struct dispatch_fault){.kind = FAULT_PACKET,
                                                   .cause = "the host has no memory for a workgroup's state"});
            return false;
        }
        share->spare->next = NULL;
    }
    uint64_t number = atomic_fetch_add_explicit(&job->next_group, 1, memory_order_relaxed);
    if (number >= job->group_count)
        return false;
    struct group *group = share->spare;
    uint64_t row = number / job->groups[0];
    uint32_t id[3] = {number % job->groups[0], row % job->groups[1], row / job->groups[1]};
    share->spare = group->next;
    group_start(group, id, &share->random);
    placement_assign(share, group, number);
    group->next = share->resident;
    share->resident = group;
    share->resident_count++;
    share->changed = true;
    return true;
}

static void retire(struct share *share, struct group **link) {
    struct group *group = *link;
    *link = group->next;
    placement_release(share, group);
    group->next = share->spare;
    share->spare = group;
    share->resident_count--;
    share->blocked = false;
    share->changed = true;
    share->last_progress = share->counts.instructions;
}

/* Mostly long enough to be quick, sometimes a few instructions, and sometimes none: a wave can fall far behind. */
static uint32_t random_slice(uint64_t *random) {
    static const uint32_t longest[] = {0, 0, 4, 32, 256, 1024, SLICE_STEPS, SLICE_STEPS};
    uint64_t bits = random_next(random);
    uint32_t limit = longest[bits % (sizeof longest / sizeof *longest)];
    return limit ? 1 + ((bits >> 8) & (limit - 1)) : 0;
}

static void fault_if_deadlocked(struct group *group) {
    struct wave *waiting = NULL;
    for (unsigned i = 0; i < group->shared.wave_count; i++) {
        if (group->controls[i].state == WAVE_AT_BARRIER)
            waiting = group->waves[i];
        else if (group->controls[i].state != WAVE_ENDED)
            return;
    }
    if (waiting) {
        const struct block *block = waiting->control->block;
        wave_fault(waiting, &block->sites[block->instruction_count - 1], FAULT_STRICT,
                   "deadlock: every wave waits at a barrier that some have not signalled");
    }
}

enum activity { WORKED = 1, WAITED = 2, PASSED_OVER = 4 };

static unsigned run_group(struct share *share, struct group *group) {
    unsigned count = group->shared.wave_count, activity = 0;
    unsigned index = is_strict(share) ? random_next(&share->random) % count : 0;
    unsigned stride = is_strict(share) && random_next(&share->random) & 1 ? count - 1 : 1;
    for (unsigned visited = 0; visited < count; visited++, index = (index + stride) % count) {
        struct wave *wave = group->waves[index];
        struct wave_control *control = wave->control;
        if (control->state == WAVE_AT_GWS) {
            gws_poll(wave);
            activity |= WAITED;
        }
        if (control->state != WAVE_RUNNING)
            continue;
        uint32_t steps = is_strict(share) ? random_slice(&share->random) : SLICE_STEPS;
        uint64_t before = share->counts.instructions;
        if (steps)
            wave_run(wave, steps);
        bool yielded = control->state == WAVE_YIELDING;
        if (yielded)
            control->state = WAVE_RUNNING;
        if (yielded && share->counts.instructions - before < WAITING_SLICE_INSTRUCTIONS)
            activity |= WAITED;
        else
            activity |= steps < WAITING_SLICE_INSTRUCTIONS && control->state == WAVE_RUNNING ? PASSED_OVER : WORKED;
    }
    if (!activity)
        fault_if_deadlocked(group);
    return activity;
}

static unsigned run_round(struct share *share) {
    unsigned activity = 0;
    while (wants_another(share) && admit(share))
        continue;
    for (struct group **link = &share->resident; *link;) {
        activity |= run_group(share, *link);
        if ((*link)->live_waves == 0)
            retire(share, link);
        else
            link = &(*link)->next;
    }
    if (share->counts.instructions >= share->next_preemption) {
        placement_preempt(share);
        plan_preemption(share);
    }
    return activity;
}

static enum share_outcome finish(struct share *share) {
    while (share->resident) {
        group_abandon(share->resident);
        retire(share, &share->resident);
    }
    for (struct group *group = share->spare, *next; group; group = next) {
        next = group->next;
        free(group);
    }
    share->spare = NULL;
    return SHARE_DONE;
}

static enum share_outcome run_turn(struct share *share) {
    enum { IDLE_ROUNDS = 16 };
    struct job *job = share->job;
    uint64_t end = share->counts.instructions + TURN_INSTRUCTIONS;
    unsigned idle_rounds = 0, idle_activity = 0, all_activity = 0;
    share->blocked = false;
    while (share->counts.instructions < end && idle_rounds < IDLE_ROUNDS) {
        if (job->faulted || job->dispatch->cancelled || (!share->resident && !job_unstarted_groups(job)))
            return finish(share);
        unsigned activity = run_round(share);
        if (!activity && !share->resident && share->blocked)
            return SHARE_WAITED;
        all_activity |= activity;
        idle_rounds = activity & WORKED ? 0 : idle_rounds + 1;
        idle_activity = activity & WORKED ? 0 : idle_activity | activity;
    }
    bool waited = idle_rounds == IDLE_ROUNDS && idle_activity & WAITED;
    bool stuck = waited || (all_activity & (WORKED | WAITED)) == WAITED || /* many waves fill a turn in a few rounds */
                 share->counts.instructions - share->last_progress > STALL_INSTRUCTIONS;
    if (stuck && job_unstarted_groups(job) && may_start(share)) {
        share->quota = share->resident_count + STRICT_QUOTA * is_strict(share) + 1 + share->resident_count / 4;
        share->last_progress = share->counts.instructions;
        return SHARE_WORKED;
    }
    return waited ? SHARE_WAITED : SHARE_WORKED;
}

enum share_outcome share_run(struct share *share) {
    if (_setjmp(share->host.exit->jump)) {
        job_fail(share->job, &share->host.exit->fault);
        return finish(share);
    }
    return run_turn(share);
}
