// A node that is given another's parameters takes its pointers, and HIP knows nothing of who owns those. Each use of a
// graph's memory starts with the shim's rounding kernel, whose argument names that memory.
#include "shim/hip/graph_updates.h"

#include <pthread.h>
#include <stdlib.h>

#include "shim/hip/graph_holdings.h"
#include "shim/hip/held_memory.h"
#include "shim/hip/own_kernels.h"
#include "shim/kernels/round_kernel.h"
#include "shim/log.h"

struct hold {
    struct hold *next;
    struct held_memory *memory;
    struct recipient recipient;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct hold *_Atomic of_instances;
static atomic_bool any_was_read;

// 0 for a kernel that is not the shim's.
static uint64_t memory_of(const hipKernelNodeParams *kernel) {
    if (!kernel || !kernel->kernelParams || !is_own_kernel(KERNEL_ROUND_TF32, kernel->func))
        return 0;
    return ((const struct round_request *)kernel->kernelParams[0])->graph_memory;
}

void note_kernel_was_read(const hipKernelNodeParams *found) {
    if (any_held_memory() && memory_of(found))
        any_was_read = true;
}

static void add_kernel(struct holds *holds, const hipKernelNodeParams *kernel) {
    uint64_t serial = memory_of(kernel);
    if (!serial || (holds->first && holds->first->memory->serial == serial))
        return;
    struct hold *hold = calloc(1, sizeof *hold);
    if (!hold) {
        holds->error = hipErrorOutOfMemory;
    } else if ((hold->memory = held_memory_hold(serial))) {
        hold->next = holds->first;
        holds->first = hold;
    } else {
        free(hold);
        holds->error = hipErrorInvalidValue;
        log_warn_once("refused a kernel node of a TF32 product: the graph that it was read from is destroyed, and its "
                      "rounded copies are freed");
    }
}

// NOLINTBEGIN(misc-no-recursion): as deep as the graphs are nested
static void add_graph(struct holds *holds, hipGraph_t graph);

static void add_node(struct holds *holds, hipGraphNode_t node) {
    hipGraphNodeType type = hipGraphNodeTypeEmpty;
    hipKernelNodeParams kernel;
    hipGraph_t child;
    HIP(hipGraphNodeGetType)(node, &type);
    if (type == hipGraphNodeTypeKernel && HIP(hipGraphKernelNodeGetParams)(node, &kernel) == hipSuccess)
        add_kernel(holds, &kernel);
    if (type == hipGraphNodeTypeGraph && HIP(hipGraphChildGraphNodeGetGraph)(node, &child) == hipSuccess)
        add_graph(holds, child);
}

static void add_graph(struct holds *holds, hipGraph_t graph) {
    size_t count = 0;
    if (!graph || !any_held_memory() || HIP(hipGraphGetNodes)(graph, NULL, &count) != hipSuccess || !count)
        return;
    hipGraphNode_t *nodes = calloc(count, sizeof(hipGraphNode_t));
    if (!nodes || HIP(hipGraphGetNodes)(graph, nodes, &count) != hipSuccess)
        holds->error = hipErrorOutOfMemory;
    for (size_t at = 0; nodes && !holds->error && at < count; at++)
        add_node(holds, nodes[at]);
    free(nodes);
}
// NOLINTEND(misc-no-recursion)

static struct holds hold_for_graph(hipGraph_t graph) {
    struct holds holds = {.source = graph};
    add_graph(&holds, graph);
    return holds;
}

struct holds hold_for_kernel(const hipKernelNodeParams *given) {
    struct holds holds = {0};
    if (UNLIKELY(any_was_read))
        add_kernel(&holds, given);
    return holds;
}

struct holds hold_for_node(const hipGraphNodeParams *given) {
    if (given && given->type == hipGraphNodeTypeGraph)
        return hold_for_graph(given->graph.graph);
    return hold_for_kernel(given && given->type == hipGraphNodeTypeKernel ? &given->kernel : NULL);
}

static void drop_all(struct hold *hold) {
    for (struct hold *next; hold; hold = next) {
        next = hold->next;
        held_memory_drop(hold->memory);
        free(hold);
    }
}

// HIP does not tell which graph a node is in, nor which instances will be made of that. But the memory that the node
// uses now outlives them all, and so can hold the new memory in their place.
struct holds with_present_memory(struct holds holds, struct recipient recipient) {
    struct holds present = {0};
    if (holds.first && recipient.node && !recipient.executable)
        add_node(&present, recipient.node);
    holds.present = present.first;
    return holds;
}

// Drops what the instance held for the node, or with no node all that it held.
static void drop_of_instance(struct recipient recipient) {
    if (!of_instances)
        return;
    pthread_mutex_lock(&lock);
    struct hold *remaining = NULL;
    for (struct hold *hold = of_instances, *next; hold; hold = next) {
        next = hold->next;
        if (hold->recipient.executable == recipient.executable &&
            (!recipient.node || hold->recipient.node == recipient.node)) {
            held_memory_drop(hold->memory);
            free(hold);
        } else {
            hold->next = remaining;
            remaining = hold;
        }
    }
    of_instances = remaining;
    pthread_mutex_unlock(&lock);
}

static void keep_for_instance(struct hold *hold, struct recipient recipient) {
    hold->recipient = recipient;
    pthread_mutex_lock(&lock);
    hold->next = of_instances;
    of_instances = hold;
    pthread_mutex_unlock(&lock);
}

// An update of a whole instance that fails may have been made in part. A hold that finds no taker is kept for ever.
hipError_t hand_over(struct holds holds, struct recipient recipient, hipError_t result) {
    if (result == hipSuccess && recipient.executable)
        drop_of_instance(recipient);
    if (result == hipSuccess && holds.source && !recipient.graph)
        graph_holdings_keep(recipient.executable, recipient.node, holds.source);
    if (result != hipSuccess && (holds.error || !recipient.executable || recipient.node)) {
        drop_all(holds.first);
        holds.first = NULL;
    }
    for (struct hold *hold = holds.first, *next; hold; hold = next) {
        next = hold->next;
        if (recipient.executable) {
            keep_for_instance(hold, recipient);
            continue;
        }
        if (recipient.graph && !holds.error)
            holds.error = held_memory_give(hold->memory, recipient.graph);
        else if (holds.present)
            held_memory_chain(hold->memory, holds.present->memory);
        free(hold);
    }
    drop_all(holds.present);
    return holds.error ? hip_fail(holds.error) : result;
}

HIP_HOOK(hipGraphExecUpdate,
         (hipGraphExec_t executable, hipGraph_t graph, hipGraphNode_t *culprit, hipGraphExecUpdateResult *outcome),
         (executable, graph, culprit, outcome)) {
    struct recipient recipient = {.executable = executable};
    return HOLDING(hold_for_graph(graph), recipient, NEXT(hipGraphExecUpdate)(executable, graph, culprit, outcome));
}

HIP_HOOK(hipGraphExecChildGraphNodeSetParams, (hipGraphExec_t executable, hipGraphNode_t node, hipGraph_t graph),
         (executable, node, graph)) {
    struct recipient recipient = {.executable = executable, .node = node};
    return HOLDING(hold_for_graph(graph), recipient,
                   NEXT(hipGraphExecChildGraphNodeSetParams)(executable, node, graph));
}

// Parameters that were read from a node can also be launched into another capture.
static hipError_t ended(hipError_t result, const hipGraph_t *graph) {
    if (result != hipSuccess || !any_was_read || !graph)
        return result;
    return hand_over(hold_for_graph(*graph), (struct recipient){.graph = *graph}, result);
}

HIP_HOOK(hipStreamEndCapture, (hipStream_t stream, hipGraph_t *graph), (stream, graph)) {
    return ended(NEXT(hipStreamEndCapture)(stream, graph), graph);
}

HIP_HOOK(hipStreamEndCapture_spt, (hipStream_t stream, hipGraph_t *graph), (stream, graph)) {
    return ended(NEXT(hipStreamEndCapture_spt)(stream, graph), graph);
}

static hipError_t destroyed(hipError_t result) {
    held_memory_collect();
    return result;
}

HIP_HOOK(hipGraphDestroy, (hipGraph_t graph), (graph)) { return destroyed(NEXT(hipGraphDestroy)(graph)); }

HIP_HOOK(hipGraphExecDestroy, (hipGraphExec_t executable), (executable)) {
    drop_of_instance((struct recipient){.executable = executable});
    graph_holdings_forget(executable);
    return destroyed(NEXT(hipGraphExecDestroy)(executable));
}
