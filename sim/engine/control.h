/* The engine's own view of waves and workgroups, shared with the scalar unit. */
#pragma once

#include "sim/engine/kernel.h"

#include <setjmp.h>

#define MAX_GROUP_WAVES 32
#define WGP_SIMDS 4

enum wave_state {
    WAVE_RUNNING,
    WAVE_YIELDING, /* running, but its slice ends with this block */
    WAVE_AT_BARRIER,
    WAVE_AT_GWS,
    WAVE_ENDED,
};

/* Where a fault goes: one for each host thread. */
struct fault_exit {
    jmp_buf jump;
    struct dispatch_fault fault;
};

struct wave_control {
    enum wave_state state;
    unsigned variant;    /* enum block_variant */
    struct block *block; /* the one being run, or last run */
    uint32_t position;   /* its next step; step_count once it is done */
    uint8_t undrained;   /* vector memory counters raised since their last wait for zero */
    bool signalled;      /* at the workgroup's barrier, which has not completed yet */
    bool barrier_completed;
    const _Atomic uint64_t *gws_round; /* WAVE_AT_GWS lasts until this differs from gws_entered */
    uint64_t gws_entered;
    uint32_t exception_flags; /* TRAPSTS and its kin: kept for s_getreg, never raised */
    uint32_t schedule_mode;
    struct group *group;
};

struct group {
    struct workgroup shared;
    struct kernel *kernel;
    struct fault_exit *exit;
    struct wave *waves[MAX_GROUP_WAVES];
    struct wave_control controls[MAX_GROUP_WAVES];
    unsigned live_waves, signalled_waves;
    unsigned unit;                 /* the CU or WGP that it occupies */
    uint8_t simd_waves[WGP_SIMDS]; /* the slots that it holds there */
    struct group *next;
};

/* What a host thread lends to the workgroups that it runs. */
struct group_host {
    struct memory_port *port;
    struct dispatch_counts *counts;
    struct fault_exit *exit;
};

static inline unsigned lesser(unsigned one, unsigned other) { return one < other ? one : other; }

/* ---- launch.c ---- */

/* Why the dispatch cannot start, or NULL. */
const char *launch_obstacle(const struct kernel *kernel, const struct dispatch *dispatch);

uint32_t launch_lds_bytes(const struct kernel *kernel, const struct dispatch *dispatch);
unsigned launch_wave_count(const struct kernel *kernel, const struct dispatch *dispatch);

/* Storage for one workgroup after another of this dispatch, for free(). NULL if the host has no memory for it. */
struct group *group_allocate(struct kernel *kernel, const struct dispatch *dispatch, const struct group_host *host);

/* Puts the workgroup's waves at the kernel's entry. */
void group_start(struct group *group, const uint32_t id[3], uint64_t *random);

/* ---- execute.c ---- */

/* Runs a WAVE_RUNNING wave for about `steps` steps, or exactly that many in strict mode. Faults jump to group->exit. */
void wave_run(struct wave *wave, uint32_t steps);

/* Ends the waves that are left, after a fault or a cancellation. */
void group_abandon(struct group *group);

/* ---- barrier.c ---- */

/* Returns whether this wave is the first to signal. */
bool barrier_signal(struct wave *wave);
void barrier_wait(struct wave *wave);
void barrier_leave(struct wave *wave);

/* ---- gws.c ---- */

bool gws_prepare(struct prepare_context *context, const struct isa_inst *instruction, struct prepared *prepared);

/* Lets a WAVE_AT_GWS wave go on, if its barrier has completed. */
void gws_poll(struct wave *wave);
