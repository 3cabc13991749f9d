// Graphs. A kernel node holds a marker, and gives back the size that it was given. Captured launches come through the
// launch hooks, and every replay through the packet hook.
#include "shim/hip/graph_updates.h"
#include "shim/hip/launch.h"

static const hipKernelNodeParams *marked_kernel(const hipKernelNodeParams *given, hipKernelNodeParams *copy) {
    if (!given)
        return NULL;
    *copy = *given;
    copy->sharedMemBytes = lds_for_hip(given->sharedMemBytes);
    return copy;
}

// Other kinds of node write results into their parameters, so those keep their address.
static hipGraphNodeParams *marked_node(hipGraphNodeParams *given, hipGraphNodeParams *copy) {
    if (!given || given->type != hipGraphNodeTypeKernel)
        return given;
    *copy = *given;
    marked_kernel(&given->kernel, &copy->kernel);
    return copy;
}

static bool admits_kernel(const hipKernelNodeParams *given) {
    return !given || hip_may_launch(FUNCTION(given->func), NULL);
}

static bool admits_node(const hipGraphNodeParams *given) {
    return !given || given->type != hipGraphNodeTypeKernel || admits_kernel(&given->kernel);
}

#define NODE(kind, type, name, parameters, arguments)                                                                  \
    HIP_HOOK(name, parameters, arguments) {                                                                            \
        type copy;                                                                                                     \
        if (!admits_##kind(given))                                                                                     \
            return hip_fail(hipErrorNotSupported);                                                                     \
        given = marked_##kind(given, &copy);                                                                           \
        return NEXT(name) arguments;                                                                                   \
    }
#define KERNEL_NODE(...) NODE(kernel, hipKernelNodeParams, __VA_ARGS__)
#define ANY_NODE(...) NODE(node, hipGraphNodeParams, __VA_ARGS__)

#define ADDED hipGraphNode_t *node, hipGraph_t graph, const hipGraphNode_t *after, size_t count

KERNEL_NODE(hipGraphAddKernelNode, (ADDED, const hipKernelNodeParams *given), (node, graph, after, count, given))
KERNEL_NODE(hipGraphKernelNodeSetParams, (hipGraphNode_t node, const hipKernelNodeParams *given), (node, given))
KERNEL_NODE(hipGraphExecKernelNodeSetParams,
            (hipGraphExec_t graph, hipGraphNode_t node, const hipKernelNodeParams *given), (graph, node, given))
ANY_NODE(hipGraphAddNode, (ADDED, hipGraphNodeParams *given), (node, graph, after, count, given))

HIP_HOOK(hipGraphNodeSetParams, (hipGraphNode_t node, hipGraphNodeParams *given), (node, given)) {
    hipGraphNodeParams copy;
    if (!admits_node(given))
        return hip_fail(hipErrorNotSupported);
    return node_was_updated(NEXT(hipGraphNodeSetParams)(node, marked_node(given, &copy)), NULL, node, given);
}

HIP_HOOK(hipGraphExecNodeSetParams, (hipGraphExec_t graph, hipGraphNode_t node, hipGraphNodeParams *given),
         (graph, node, given)) {
    hipGraphNodeParams copy;
    if (!admits_node(given))
        return hip_fail(hipErrorNotSupported);
    return node_was_updated(NEXT(hipGraphExecNodeSetParams)(graph, node, marked_node(given, &copy)), graph, node,
                            given);
}

HIP_HOOK(hipGraphKernelNodeGetParams, (hipGraphNode_t node, hipKernelNodeParams *found), (node, found)) {
    hipError_t result = NEXT(hipGraphKernelNodeGetParams)(node, found);
    if (result == hipSuccess)
        found->sharedMemBytes = marker_size(found->sharedMemBytes);
    return result;
}

HIP_HOOK(hipGraphLaunch, (hipGraphExec_t graph, hipStream_t stream), (graph, stream)) {
    return LAUNCHED_STORED(NEXT(hipGraphLaunch)(graph, stream));
}

HIP_HOOK(hipGraphLaunch_spt, (hipGraphExec_t graph, hipStream_t stream), (graph, stream)) {
    return LAUNCHED_STORED(NEXT(hipGraphLaunch_spt)(graph, stream));
}
