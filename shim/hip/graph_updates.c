// An executable graph that is updated from another graph takes its pointers, but not its ownership of workspaces. So
// while any graph owns one, a clone of the source is kept for as long as the update is in force.
#include "shim/hip/graph_updates.h"

#include <pthread.h>
#include <stdlib.h>

#include "shim/hip/workspace.h"

struct kept_source {
    struct kept_source *next;
    hipGraphExec_t executable;
    hipGraphNode_t node; // NULL for the whole graph
    hipGraph_t clone;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct kept_source *_Atomic kept;
static atomic_uint holdings, keepings;

void graph_holdings_add(int change) { holdings += change; }
unsigned graph_keepings(void) { return keepings; }

static void keep_all(void) {
    keepings++;
    keep_graph_workspaces_for_ever();
}

static void drop(struct kept_source *source) {
    if (source && source->clone)
        HIP(hipGraphDestroy)(source->clone);
    free(source);
}

// Drops what was kept for the node, or for all of the executable, and keeps `source` if there is one.
static void replace(hipGraphExec_t executable, hipGraphNode_t node, struct kept_source *source) {
    pthread_mutex_lock(&lock);
    struct kept_source *remaining = source;
    for (struct kept_source *old = kept, *next; old; old = next) {
        next = old->next;
        if (old->executable == executable && (!node || old->node == node)) {
            drop(old);
        } else {
            old->next = remaining;
            remaining = old;
        }
    }
    kept = remaining;
    pthread_mutex_unlock(&lock);
}

// A graph with allocation nodes cannot be cloned.
static hipError_t keep(hipError_t result, hipGraphExec_t executable, hipGraphNode_t node, hipGraph_t graph) {
    if (result != hipSuccess || (!any_graph_owns_a_workspace() && !holdings))
        return result;
    struct kept_source *source = calloc(1, sizeof *source);
    if (source && HIP(hipGraphClone)(&source->clone, graph) == hipSuccess) {
        source->executable = executable;
        source->node = node;
        replace(executable, node, source);
    } else {
        free(source);
        keep_all();
    }
    return result;
}

// HIP does not tell which graph a node is in, nor which instances will be made of that.
hipError_t node_was_updated(hipError_t result, hipGraphExec_t executable, hipGraphNode_t node,
                            const hipGraphNodeParams *parameters) {
    if (result != hipSuccess || parameters->type != hipGraphNodeTypeGraph)
        return result;
    if (executable)
        return keep(result, executable, node, parameters->graph.graph);
    keep_all();
    return result;
}

HIP_HOOK(hipGraphExecUpdate,
         (hipGraphExec_t executable, hipGraph_t graph, hipGraphNode_t *culprit, hipGraphExecUpdateResult *outcome),
         (executable, graph, culprit, outcome)) {
    return keep(NEXT(hipGraphExecUpdate)(executable, graph, culprit, outcome), executable, NULL, graph);
}

HIP_HOOK(hipGraphExecChildGraphNodeSetParams, (hipGraphExec_t executable, hipGraphNode_t node, hipGraph_t graph),
         (executable, node, graph)) {
    return keep(NEXT(hipGraphExecChildGraphNodeSetParams)(executable, node, graph), executable, node, graph);
}

HIP_HOOK(hipGraphExecDestroy, (hipGraphExec_t executable), (executable)) {
    if (UNLIKELY(kept))
        replace(executable, NULL, NULL);
    return NEXT(hipGraphExecDestroy)(executable);
}
