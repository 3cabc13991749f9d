// What graphs own of the shim's through user objects, where their nodes do not tell of it.
#pragma once

#include <hip/hip_runtime_api.h>

// Counts those things.
void graph_holdings_add(int change);

// Rises when it can no longer be told which graphs use the present ones.
unsigned graph_keepings(void);

// For when an instance, or a node of one, has taken `source`'s parameters. `executable` is NULL for a plain graph's
// node.
void graph_holdings_keep(hipGraphExec_t executable, hipGraphNode_t node, hipGraph_t source);

void graph_holdings_forget(hipGraphExec_t executable);
