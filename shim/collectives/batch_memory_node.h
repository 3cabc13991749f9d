// The graph node that waits for a value in memory. HIP's headers have it from 6.4 on, and a shim that is built with
// older ones must still serve the later runtimes.
#pragma once

#include <hip/hip_runtime_api.h>
#include <stdint.h>

#if HIP_VERSION < 60400000
enum { hipStreamMemOpWaitValue64 = 4 };

typedef union {
    int operation;
    uint64_t whole[6];
    struct {
        int operation;
        hipDeviceptr_t address;
        uint64_t value64;
        unsigned flags;
    } waitValue;
} hipStreamBatchMemOpParams;

typedef struct {
    hipCtx_t ctx;
    unsigned count;
    hipStreamBatchMemOpParams *paramArray;
    unsigned flags;
} hipBatchMemOpNodeParams;

hipError_t hipGraphAddBatchMemOpNode(hipGraphNode_t *node, hipGraph_t graph, const hipGraphNode_t *after,
                                     size_t after_count, const hipBatchMemOpNodeParams *parameters);
#endif

_Static_assert(sizeof(hipStreamBatchMemOpParams) == 48 && sizeof(hipBatchMemOpNodeParams) == 32, "HIP's layout");
