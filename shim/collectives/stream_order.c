// Puts a group's operations into their streams, or into graphs, as batches with a gate on each stream.
//
// HIP runs a graph's branches in any order, and several on one queue, so the order of batches, and of arrivals before
// waits, must be edges of the graph.
#include "shim/collectives/stream_order.h"

#include <stdlib.h>

#include "shim/collectives/batches.h"
#include "shim/collectives/group.h"
#include "shim/hip/own_kernels.h"

static bool is_capturing(const struct communicator *self, struct gate *gate) {
    hipStreamCaptureStatus status = hipStreamCaptureStatusNone;
    int previous = switch_device(self->place.device);
    HIP(hipStreamIsCapturing)(gate->stream, &status);
    if (status == hipStreamCaptureStatusActive)
        HIP(hipStreamGetCaptureInfo_v2)(gate->stream, &status, &gate->capture, &gate->graph, NULL, NULL);
    switch_device(previous);
    return status != hipStreamCaptureStatusNone;
}

static ncclResult_t add_gate(struct batch *batch, hipStream_t stream) {
    struct communicator *self = batch->communicator;
    for (const struct gate *gate = batch->gates; gate; gate = gate->next)
        if (gate->stream == stream)
            return ncclSuccess;
    struct gate *gate = malloc(sizeof *gate);
    if (!gate)
        return refuse_call(ncclSystemError, "no memory for an operation");
    *gate = (struct gate){.next = batch->gates, .batch = batch, .stream = stream};
    batch->gates = gate;
    bool captured = is_capturing(self, gate);
    if (gate->next && captured != batch->captured)
        return refuse_call(ncclInvalidUsage, "a group has streams that are being captured and streams that are not");
    batch->captured = captured;
    hipError_t error = captured ? flag_acquire(self->place.device, &gate->flag) : hipSuccess;
    return error ? refuse_call(ncclUnhandledCudaError, "hipHostMalloc failed with error %d", error) : ncclSuccess;
}

// Nothing orders a graph with other graphs or calls. Ranks capture alike, though, so these numbers show when they have
// paired the wrong operations.
static uint64_t number_capture(struct communicator *self, const struct operation *operation) {
    if (operation_is_pairwise(operation->kind))
        return ++self->captured_pairs[operation->kind == SEND][operation->root];
    return ++self->captured_collectives;
}

// Takes the operation over unless it fails.
static ncclResult_t add_to_batch(struct batch **batches, struct operation *operation) {
    while (*batches && (*batches)->communicator != operation->communicator)
        batches = &(*batches)->next_in_group;
    if (!*batches) {
        if (!(*batches = malloc(sizeof **batches)))
            return refuse_call(ncclSystemError, "no memory for an operation");
        **batches = (struct batch){.communicator = operation->communicator, .holders = 1};
    }
    struct batch *batch = *batches;
    ncclResult_t result = add_gate(batch, operation->stream);
    if (result == ncclSuccess) {
        operation->next = NULL;
        operation->capture = batch->captured ? number_capture(batch->communicator, operation) : 0;
        *(batch->first ? &batch->last->next : &batch->first) = operation;
        batch->last = operation;
    }
    return result;
}

static hipError_t follow(const struct gate *gate, hipGraphNode_t node) {
    return node ? HIP(hipStreamUpdateCaptureDependencies)(gate->stream, &node, 1, hipStreamAddCaptureDependencies)
                : hipSuccess;
}

static hipError_t follow_arrivals(const struct gate *gate, const struct batch *group) {
    hipError_t error = hipSuccess;
    for (const struct batch *batch = group; batch; batch = batch->next_in_group)
        for (const struct gate *other = batch->gates; other && error == hipSuccess; other = other->next)
            if (other->capture == gate->capture && other->stream != gate->stream)
                error = follow(gate, other->arrival_node);
    return error;
}

static hipError_t note_last_node(hipStream_t stream, hipGraphNode_t *node) {
    hipStreamCaptureStatus status;
    const hipGraphNode_t *last;
    size_t count = 0;
    hipError_t error = HIP(hipStreamGetCaptureInfo_v2)(stream, &status, NULL, NULL, &last, &count);
    if (error == hipSuccess && count)
        *node = *last;
    return error;
}

static hipError_t capture_arrival(struct gate *gate) {
    hipError_t error = batch_give_to_graph(gate);
    if (error == hipSuccess)
        error = follow(gate, batch_previous_wait(gate));
    if (error == hipSuccess)
        error = HIP(hipLaunchHostFunc)(gate->stream, captured_gate_arrived, gate->token);
    return error == hipSuccess ? note_last_node(gate->stream, &gate->arrival_node) : error;
}

// The wait is a kernel. HIP does not capture hipStreamWaitValue64, and an update of a graph passes over its own nodes
// for such waits, which would go on watching the old flag.
static hipError_t capture_wait(struct gate *gate, const struct batch *group) {
    hipFunction_t kernel;
    hipStreamCaptureMode mode = hipStreamCaptureModeRelaxed;
    HIP(hipThreadExchangeStreamCaptureMode)(&mode);
    hipError_t error = find_own_kernel(KERNEL_AWAIT_FLAG, &kernel);
    HIP(hipThreadExchangeStreamCaptureMode)(&mode);
    if (error == hipSuccess)
        error = follow_arrivals(gate, group);
    if (error == hipSuccess)
        error = HIP(hipModuleLaunchKernel)(kernel, 1, 1, 1, 1, 1, 1, 0, gate->stream, (void *[]){&gate->flag}, NULL);
    return error == hipSuccess ? note_last_node(gate->stream, &gate->wait_node) : error;
}

static hipError_t enqueue_arrival(struct gate *gate, const struct batch *group) {
    (void)group;
    if (gate->batch->captured)
        return capture_arrival(gate);
    return HIP(hipLaunchHostFunc)(gate->stream, issued_gate_arrived, gate->token);
}

static hipError_t enqueue_wait(struct gate *gate, const struct batch *group) {
    const struct batch *batch = gate->batch;
    if (batch->captured)
        return capture_wait(gate, group);
    return HIP(hipStreamWaitValue64)(gate->stream, (void *)&batch->communicator->flag->done, batch->done_value,
                                     hipStreamWaitValueGte, UINT64_MAX);
}

static ncclResult_t for_each_gate(struct batch *batches, hipError_t (*enqueue)(struct gate *, const struct batch *)) {
    ncclResult_t result = ncclSuccess;
    for (struct batch *batch = batches; batch; batch = batch->next_in_group) {
        int previous = switch_device(batch->communicator->place.device);
        for (struct gate *gate = batch->gates; gate; gate = gate->next) {
            hipError_t error = enqueue(gate, batches);
            if (error == hipSuccess)
                continue;
            result = communicator_fail(batch->communicator, ncclUnhandledCudaError,
                                       "HIP refused a command for stream %p, with error %d", gate->stream, error);
            if (!batch->captured)
                issued_gate_arrived(gate->token); // so that the worker gets past it
        }
        switch_device(previous);
    }
    return result;
}

// A communicator that has closed drops out, and those of the others that may be waiting for it learn so from its seat.
static ncclResult_t enqueue(struct batch **batches) {
    ncclResult_t result = ncclSuccess;
    for (struct batch **link = batches, *batch; (batch = *link);) {
        ncclResult_t registered = batch_register(batch);
        if (registered == ncclSuccess) {
            link = &batch->next_in_group;
            continue;
        }
        result = registered;
        *link = batch->next_in_group;
        batch_release(batch);
    }
    // All arrivals come before any wait, because streams may share a hardware queue.
    ncclResult_t arrivals = for_each_gate(*batches, enqueue_arrival), waits = for_each_gate(*batches, enqueue_wait);
    return result ? result : arrivals ? arrivals : waits;
}

ncclResult_t batches_issue(struct operation *first) {
    struct batch *batches = NULL;
    ncclResult_t result = ncclSuccess;
    while (first && result == ncclSuccess) {
        struct operation *next = first->next;
        if ((result = add_to_batch(&batches, first)) == ncclSuccess)
            first = next;
    }
    if (result == ncclSuccess)
        result = enqueue(&batches);
    for (struct batch *batch = batches, *next; batch; batch = next) {
        next = batch->next_in_group;
        batch_release(batch);
    }
    operations_free(first);
    return result;
}
