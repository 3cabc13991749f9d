// Graphs. A kernel node holds a marker, and gives back the size that it was given. Captured launches come through the
// launch hooks, and every replay through the packet hook.
#include "shim/hip/graph_updates.h"
#include "shim/hip/grids.h"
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

static hipError_t check_kernel(const hipKernelNodeParams *given) {
    if (given && !hip_grid_fits(FUNCTION(given->func), given->gridDim, given->blockDim))
        return hipErrorInvalidConfiguration;
    return !given || hip_may_launch(FUNCTION(given->func), NULL) ? hipSuccess : hipErrorNotSupported;
}

static hipError_t check_node(const hipGraphNodeParams *given) {
    return given && given->type == hipGraphNodeTypeKernel ? check_kernel(&given->kernel) : hipSuccess;
}

// The last arguments are the fields of the `struct recipient`.
#define NODE(kind, type, name, parameters, arguments, ...)                                                             \
    HIP_HOOK(name, parameters, arguments) {                                                                            \
        type copy;                                                                                                     \
        hipError_t refusal = check_##kind(given);                                                                      \
        if (refusal)                                                                                                   \
            return hip_fail(refusal);                                                                                  \
        given = marked_##kind(given, &copy);                                                                           \
        return HOLDING(hold_for_##kind(given), ((struct recipient){__VA_ARGS__}), NEXT(name) arguments);               \
    }
#define KERNEL_NODE(...) NODE(kernel, hipKernelNodeParams, __VA_ARGS__)
#define ANY_NODE(...) NODE(node, hipGraphNodeParams, __VA_ARGS__)

#define ADDED hipGraphNode_t *node, hipGraph_t graph, const hipGraphNode_t *after, size_t count
#define UPDATED hipGraphExec_t executable, hipGraphNode_t node

KERNEL_NODE(hipGraphAddKernelNode, (ADDED, const hipKernelNodeParams *given), (node, graph, after, count, given),
            .graph = graph)
KERNEL_NODE(hipGraphKernelNodeSetParams, (hipGraphNode_t node, const hipKernelNodeParams *given), (node, given),
            .node = node)
KERNEL_NODE(hipGraphExecKernelNodeSetParams, (UPDATED, const hipKernelNodeParams *given), (executable, node, given),
            .executable = executable, .node = node)
ANY_NODE(hipGraphAddNode, (ADDED, hipGraphNodeParams *given), (node, graph, after, count, given), .graph = graph)
ANY_NODE(hipGraphNodeSetParams, (hipGraphNode_t node, hipGraphNodeParams *given), (node, given), .node = node)
ANY_NODE(hipGraphExecNodeSetParams, (UPDATED, hipGraphNodeParams *given), (executable, node, given),
         .executable = executable, .node = node)

HIP_HOOK(hipGraphKernelNodeGetParams, (hipGraphNode_t node, hipKernelNodeParams *found), (node, found)) {
    hipError_t result = NEXT(hipGraphKernelNodeGetParams)(node, found);
    if (result == hipSuccess) {
        found->sharedMemBytes = marker_size(found->sharedMemBytes);
        note_kernel_was_read(found);
    }
    return result;
}

HIP_HOOK(hipGraphLaunch, (hipGraphExec_t graph, hipStream_t stream), (graph, stream)) {
    return LAUNCHED_STORED(NEXT(hipGraphLaunch)(graph, stream));
}

HIP_HOOK(hipGraphLaunch_spt, (hipGraphExec_t graph, hipStream_t stream), (graph, stream)) {
    return LAUNCHED_STORED(NEXT(hipGraphLaunch_spt)(graph, stream));
}
