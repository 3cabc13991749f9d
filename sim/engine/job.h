/* A dispatch while it runs: the job that all workers see, and each worker's share of it. */
#pragma once

#include "sim/engine/control.h"

/* A unit is what a workgroup occupies: a WGP in WGP mode, else a CU. */
struct floor_plan {
    unsigned dies, first_die;
    unsigned wgps_per_die;
    unsigned cus_per_wgp, units_per_wgp;
    unsigned workers;         /* worker w owns each die's WGPs w, w + workers and so on */
    unsigned groups_per_unit; /* as the chip's LDS, registers and wave slots allow */
    uint32_t *occupancy;      /* by unit; each entry is its owner's alone */
};

struct job {
    struct dispatch *dispatch;
    struct kernel *kernel;
    struct floor_plan plan;
    uint32_t groups[3];
    uint64_t group_count;
    uint64_t seed;
    _Atomic uint64_t next_group;
    atomic_bool faulted;

    /* Under the pool's lock. */
    unsigned shares;
    struct job *next;
};

struct share {
    struct job *job;
    unsigned worker;
    struct group_host host;
    struct dispatch_counts counts;
    uint64_t random;
    struct group *resident, *spare;
    unsigned resident_count, quota;
    uint64_t last_progress; /* counts.instructions when a workgroup last ended or the quota last grew */
    uint64_t next_preemption;
    struct share *next;
};

/* ---- placement.c ---- */

void floor_plan_init(struct job *job, unsigned workers);

/* Whether this worker's units can take another workgroup. */
bool placement_has_room(const struct share *share);
void placement_assign(struct share *share, struct group *group, uint64_t group_number);
void placement_release(struct share *share, const struct group *group);

/* Moves every resident workgroup, as saving and restoring a queue does. */
void placement_preempt(struct share *share);

/* ---- share.c ---- */

enum share_outcome { SHARE_WORKED, SHARE_WAITED /* every wave slept or spun */, SHARE_DONE };

void share_init(struct share *share, struct job *job, unsigned worker, struct memory_port *port,
                struct fault_exit *exit);

/* Runs for a bounded time. After SHARE_DONE it holds nothing. */
enum share_outcome share_run(struct share *share);

/* Keeps the first fault, and stops the job. */
void job_fail(struct job *job, const struct dispatch_fault *fault);
