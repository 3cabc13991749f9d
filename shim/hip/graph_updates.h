// Keeps a graph's memory for the other graphs and instances that take over its nodes' parameters.
#pragma once

#include <hip/hip_runtime_api.h>

// On the memory that some parameters point into.
struct holds {
    struct hold *first;
    struct hold *present; // on what they replace in a node of a plain graph
    hipGraph_t source;    // if the parameters are a whole graph
    hipError_t error;
};

struct holds hold_for_kernel(const hipKernelNodeParams *given);
struct holds hold_for_node(const hipGraphNodeParams *given);

// What receives the parameters: a graph, an instance or one node of it, or just a node.
struct recipient {
    hipGraph_t graph;
    hipGraphExec_t executable;
    hipGraphNode_t node;
};

struct holds with_present_memory(struct holds holds, struct recipient recipient);

// Takes and returns the result of the call that was given the parameters.
hipError_t hand_over(struct holds holds, struct recipient recipient, hipError_t result);

#define HOLDING(found, recipient, call)                                                                                \
    ({                                                                                                                 \
        struct holds holds = with_present_memory(found, recipient);                                                    \
        hand_over(holds, recipient, holds.error ? holds.error : (call));                                               \
    })

// To be called with the parameters that the program has read from a node.
void note_kernel_was_read(const hipKernelNodeParams *found);
