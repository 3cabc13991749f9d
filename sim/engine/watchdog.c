/* ROCSIM_WATCHDOG_MS: fails a dispatch that waits for room on a GPU where no workgroup starts or ends. */
#include "common/clock.h"
#include "sim/engine/job.h"
#include "sim/settings.h"

#include <inttypes.h>
#include <stdio.h>

enum { WORKER_BITS = 16 };

static _Atomic uint64_t changes[MAX_GPUS];

/* The dispatch with the most workgroups on this worker's part of the GPU. */
static const struct dispatch *main_holder(const struct share *waiting) {
    const struct share *most = waiting;
    for (const struct share *share = waiting->territory->shares; share; share = share->next)
        if (job_competes(share->job, waiting->job) && share->resident_count > most->resident_count)
            most = share;
    return most->job->dispatch;
}

/* Returns whether the job's other workers all have done so too. One that the host keeps waiting may still have room. */
static bool give_up(struct share *share) {
    struct job *job = share->job;
    uint64_t none = share->seen_changes << WORKER_BITS, all = none, old = job->starved, new;
    for (unsigned worker = 0; worker < job->plan.workers; worker++)
        all += placement_serves(job, worker);
    share->starved = true;
    do {
        if (old >> WORKER_BITS > share->seen_changes)
            return false;
        new = (old > none ? old : none) + 1;
    } while (!atomic_compare_exchange_weak(&job->starved, &old, new));
    return new == all;
}

void watchdog_check(struct share *share) {
    struct job *job = share->job;
    uint32_t limit_ms = sim_settings()->watchdog_ms;
    if (!limit_ms)
        return;
    if (share->changed && !job->dispatch->dma)
        changes[job->dispatch->gpu->index]++;
    share->changed = false;
    uint64_t seen = changes[job->dispatch->gpu->index], now = host_clock_ns();
    if (seen != share->seen_changes || !share->unchanged_since) {
        share->seen_changes = seen;
        share->unchanged_since = now;
        share->starved = false;
    }
    uint64_t waiting = job_unstarted_groups(job);
    bool overdue = waiting && (now - share->unchanged_since) / 1000000 >= limit_ms;
    if (!overdue || job->faulted || job->dispatch->cancelled || share->starved || placement_has_room(share) ||
        !give_up(share))
        return;
    const struct dispatch *holder = main_holder(share);
    struct dispatch_fault fault = {.kind = FAULT_DEADLOCK};
    snprintf(fault.cause, sizeof fault.cause,
             "%" PRIu64 " of its %" PRIu64 " workgroups wait for room, and none on the GPU has started or ended for "
             "%" PRIu32 " ms; room is held by %s%s",
             waiting, job->group_count, limit_ms, holder == job->dispatch ? "its own workgroups" : "kernel ",
             holder == job->dispatch ? "" : holder->name);
    job_fail(job, &fault);
}
