// Keeps the workspaces of a graph from which another one has taken its parameters.
#pragma once

#include <hip/hip_runtime_api.h>

// Counts the other things of the shim's that graphs own through user objects, which an update must keep too.
void graph_holdings_add(int change);

// Rises when it can no longer be told which graphs use the present ones.
unsigned graph_keepings(void);

// Takes and returns the result of setting a node's parameters. `executable` is NULL for a node of a plain graph.
hipError_t node_was_updated(hipError_t result, hipGraphExec_t executable, hipGraphNode_t node,
                            const hipGraphNodeParams *parameters);
