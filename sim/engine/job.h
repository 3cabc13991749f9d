/* A dispatch while it runs: the job that all workers see, and each worker's share of it. */
#pragma once

#include "sim/engine/capacity.h"

struct floor_plan {
    unsigned dies, first_die;
    unsigned wgps_per_die;
    unsigned cus_per_wgp;
    unsigned usable_wgps; /* those in the queue's CU mask */
    struct demand demand;
    unsigned workers;         /* worker w owns each die's WGPs w, w + workers and so on */
    unsigned groups_per_unit; /* as an empty chip and the queue's scratch allow */
    uint32_t *occupancy;      /* by unit; each entry is its owner's alone */
};

struct job {
    struct dispatch *dispatch;
    struct kernel *kernel;
    struct floor_plan plan;
    uint32_t groups[3];
    uint64_t group_count;
    uint64_t seed;
    uint64_t serial; /* older jobs have lower ones */
    _Atomic uint64_t next_group;
    atomic_bool faulted;
    _Atomic uint64_t
        starved; /* the watchdog's: a count of changes, and below it how many workers have given up since */

    /* Under the pool's lock. */
    unsigned shares;
    atomic_bool needs_all_workers; /* not every worker can start its workgroups */
    struct job *next;
};

/* One worker's part of every GPU, and the jobs that it runs there. No other thread touches it. */
struct territory {
    unsigned worker;
    struct share *shares;
    unsigned groups;                  /* resident, on all GPUs */
    struct wgp_load *loads[MAX_GPUS]; /* by WGP; made at first use */
};

struct share {
    struct job *job;
    struct territory *territory;
    struct group_host host;
    struct dispatch_counts counts;
    uint64_t random;
    struct group *resident, *spare;
    unsigned resident_count, quota;
    uint64_t last_progress; /* counts.instructions when a workgroup last ended or the quota last grew */
    uint64_t next_preemption;
    bool blocked;                           /* a workgroup could not start, and none has ended since in this turn */
    bool changed;                           /* a workgroup has started or ended since the watchdog looked */
    uint64_t seen_changes, unchanged_since; /* the watchdog's */
    bool starved;
    struct share *next;
};

static inline uint64_t job_unstarted_groups(const struct job *job) {
    uint64_t next = atomic_load_explicit(&job->next_group, memory_order_relaxed);
    return next < job->group_count ? job->group_count - next : 0;
}

/* Whether they take their room from the same GPU. */
static inline bool job_competes(const struct job *one, const struct job *other) {
    return one->dispatch->gpu == other->dispatch->gpu && !one->dispatch->dma && !other->dispatch->dma;
}

/* ---- placement.c ---- */

/* Returns why the job can run nowhere, or NULL. */
const char *floor_plan_init(struct job *job, unsigned workers);

/* Whether the worker owns a WGP that the job may use. */
bool placement_serves(const struct job *job, unsigned worker);

/* Whether this worker's units can take another workgroup. */
bool placement_has_room(const struct share *share);

/* The same, if older jobs keep the room that their own workgroups will need. */
bool placement_may_start(const struct share *share);

void placement_assign(struct share *share, struct group *group, uint64_t group_number);
void placement_release(struct share *share, const struct group *group);

/* Moves every resident workgroup, as saving and restoring a queue does. */
void placement_preempt(struct share *share);

/* ---- share.c ---- */

enum share_outcome { SHARE_WORKED, SHARE_WAITED /* every wave slept or spun */, SHARE_DONE };

void share_init(struct share *share, struct job *job, struct territory *territory, struct memory_port *port,
                struct fault_exit *exit);

/* Runs for a bounded time. After SHARE_DONE it holds nothing. */
enum share_outcome share_run(struct share *share);

/* Keeps the first fault, and stops the job. */
void job_fail(struct job *job, const struct dispatch_fault *fault);

/* ---- watchdog.c ---- */

/* After each turn of a share. It may fail the job. */
void watchdog_check(struct share *share);
