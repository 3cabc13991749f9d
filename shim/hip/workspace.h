// Device memory for work that one stream does next, whether it runs that work or captures it.
#pragma once

#include "shim/hip/hip.h"

struct workspace {
    void *memory;
    hipStream_t stream;
    bool is_captured;
};

// The calling thread's capture mode must be relaxed.
hipError_t workspace_acquire(hipStream_t stream, size_t size, struct workspace *workspace);

// To be called once the work is in the stream.
void workspace_release(struct workspace *workspace);

bool any_graph_owns_a_workspace(void);

// For when it can no longer be told which graphs use the present ones.
void keep_graph_workspaces_for_ever(void);
