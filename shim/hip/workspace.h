// Device memory for work that one stream does next, whether it runs that work or captures it.
#pragma once

#include "shim/hip/held_memory.h"

// One workspace takes at most 1/16 of its card's memory, and all of a process's together 1/8.
enum { CARD_PER_WORKSPACE = 16, CARD_PER_ALL_WORKSPACES = 8, MOST_WORKSPACES = 4096 /* on one card */ };

struct workspace {
    void *memory;
    struct held_memory *held;
    uint64_t graph_memory; // its serial number, in a capture
};

// hipErrorOutOfMemory also past those bounds, or if it would leave the card nearly full. The calling thread's capture
// mode must be relaxed.
hipError_t workspace_acquire(hipStream_t stream, const struct recipe *recipe, size_t size, struct workspace *workspace);

// To be called once the work is in the stream.
void workspace_release(struct workspace *workspace);

// To be called before hipDeviceReset, which destroys the current device's allocations.
void workspaces_forget_device(void);
