// An executable graph that is updated from another graph takes its pointers, but not its user objects. So
// while any graph has holdings, a clone of the source is kept for as long as the update is in force.
#include "shim/hip/graph_holdings.h"

#include <pthread.h>
#include <stdlib.h>

#include "shim/hip_library.h"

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

// A graph with allocation nodes cannot be cloned. HIP does not tell which graph a node is in, nor which instances will
// be made of that.
void graph_holdings_keep(hipGraphExec_t executable, hipGraphNode_t node, hipGraph_t source) {
    if (!holdings)
        return;
    struct kept_source *copy = executable ? calloc(1, sizeof *copy) : NULL;
    if (copy && HIP(hipGraphClone)(&copy->clone, source) == hipSuccess) {
        copy->executable = executable;
        copy->node = node;
        replace(executable, node, copy);
    } else {
        free(copy);
        keepings++;
    }
}

void graph_holdings_forget(hipGraphExec_t executable) {
    if (UNLIKELY(kept))
        replace(executable, NULL, NULL);
}
