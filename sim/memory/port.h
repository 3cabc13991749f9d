/* The memory system's state for a host thread and for a wave. */
#pragma once

#include "sim/address_space.h"
#include "sim/memory/atomic.h"
#include "sim/memory/lanes.h"
#include "sim/memory/late_load.h"

/* An LDS write that has been issued, and that other waves cannot see yet. */
struct lds_write {
    const struct lane_format *format;
    uint64_t active; /* 0: none */
    uint64_t ticket;
    const struct site *site;       /* of a store */
    uint32_t barrier;              /* the one that it was taken to, counted from 1 */
    uint32_t lowest, highest;      /* of its addresses, once it has been */
    uint64_t earlier_loads;        /* the ticket of the last vector load before it */
    uint32_t addresses[MAX_LANES]; /* all in range */
    uint32_t data[MAX_ACCESS_DWORDS * MAX_LANES];
};

/* A global atomic that returns nothing, and has not reached memory yet. */
struct late_atomic {
    uint64_t active; /* 0: none */
    uint64_t ticket;
    struct atomic atomic;
    uint32_t mode;
    unsigned bytes;
    void *host[MAX_LANES];
    uint64_t data[MAX_LANES], second[MAX_LANES];
};

#define MAX_DIRECT_LOADS 64 /* more than any wait counter holds */

/* wave.memory, in strict mode: what the wave has issued and not waited for. */
struct wave_memory {
    uint64_t oldest_store;    /* the ticket of its oldest global store that is still in its CU; 0 for none */
    unsigned store_age;       /* in time slices */
    uintptr_t latest_store;   /* an address of its latest one, which may overtake the others */
    bool atomic_overtook;     /* one of its atomics has taken effect before that store */
    struct lds_write *direct; /* a ring of MAX_DIRECT_LOADS direct-to-LDS loads */
    unsigned direct_first, direct_count;
    struct lds_write last_lds_store;
    struct late_atomic last_atomic;
    struct late_load lds_load, global_load;
};

/* Made at first use. */
struct wave_memory *wave_memory(struct wave *wave);

/* The region that holds `address`; it lasts until the next call. This faults unless there is one that allows the
 * access. `lane` is -1 for a scalar access. */
const struct memory_region *port_require(struct wave *wave, const struct site *site, uint64_t address, bool writes,
                                         const char *verb, int lane);

/* For state without which the simulation cannot go on: zeroed memory, or an abort with a message. */
void *memory_allocate(size_t size);
