// Whether the shim sees this process's launches.
//
// The packet hook is *live* while it is installed and nothing is known to bypass it. It is *proven* once a launch of
// HIP's has arrived there. Only then may HIP be given a size that the hook must put right.
#pragma once

#include <stdatomic.h>
#include <stdbool.h>

enum sight { SIGHT_NONE, SIGHT_LIVE, SIGHT_PROVEN };
extern _Atomic enum sight sight;

static inline bool packet_hook_is_live(void) { return sight != SIGHT_NONE; }
static inline bool packet_hook_is_proven(void) { return sight == SIGHT_PROVEN; }

static inline void sight_prove(void) {
    if (sight == SIGHT_LIVE)
        atomic_compare_exchange_strong(&sight, &(enum sight){SIGHT_LIVE}, SIGHT_PROVEN);
}

// The name of the kernel that shim/hip/probe.c launches, and how many such launches are under way.
#define PROBE_KERNEL "rocshim_probe"
extern atomic_uint probes_under_way;

// Whether this is a forked child, in which the runtime's queues and threads are gone.
bool sight_is_inherited(void);

// A client that reserves packets through the hook and rings past it would wait for ever, since only the hook lets the
// GPU read them. So a thread watches from the process's first reservation until any doorbell has rung through the hook.
extern atomic_bool doorbell_has_rung;
void sight_await_doorbell(void);

// Returns false if launches cannot be seen, or need not be.
bool sight_start(void);
void sight_stop(void);

// Stops all emulation of kernels for a cause that it logs, unless the hook is proven. `cause` must last.
void sight_lose(const char *cause);

// Why no launch is seen; NULL if they are.
const char *sight_lost_because(void);
