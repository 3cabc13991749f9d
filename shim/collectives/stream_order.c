// Runs operations in stream order, and in graphs.
//
// Each stream of a batch gets a gate: a host function that tells the worker that the stream has arrived, and then a
// wait on a flag in pinned memory, which the worker sets when the batch is done. The host function must not block
// instead, because HIP calls those of all streams on one thread.
//
// Issued batches finish in order, so they share flag 0, which counts them. A captured gate has a flag of its own,
// which its host function clears at every replay. HIP runs a graph's branches in any order, and several on one queue,
// so the order of batches, and of arrivals before waits, must be edges of the graph.
#include "shim/collectives/stream_order.h"

#include <stdlib.h>

#include "shim/collectives/group.h"
#include "shim/hip/own_kernels.h"

#define FLAGS 16384

struct gate {
    struct gate *next;
    struct batch *batch;
    hipStream_t stream;
    _Atomic uint64_t *flag;
    unsigned long long capture;
    hipGraphNode_t arrival_node, wait_node; // valid while that capture lasts
};

struct batch {
    struct batch *next;          // in the communicator's queue
    struct batch *next_in_group; // until it is issued
    struct batch *next_captured;
    struct communicator *communicator;
    struct operation *first, *last;
    struct gate *gates;
    unsigned gate_count, arrivals;
    uint64_t done_value;
    bool captured;
};

// In any mode but the relaxed one, these two would break a capture that is under way, even another thread's.
static hipError_t allocate_pinned(const struct communicator *self, void **memory, size_t size) {
    hipStreamCaptureMode mode = hipStreamCaptureModeRelaxed;
    int previous = switch_device(self->place.device);
    HIP(hipThreadExchangeStreamCaptureMode)(&mode);
    hipError_t error = HIP(hipHostMalloc)(memory, size, hipHostMallocPortable | hipHostMallocCoherent);
    HIP(hipThreadExchangeStreamCaptureMode)(&mode);
    switch_device(previous);
    return error;
}

// It first waits for all streams of the memory's device.
static void free_pinned(void *memory) {
    hipStreamCaptureMode mode = hipStreamCaptureModeRelaxed;
    HIP(hipThreadExchangeStreamCaptureMode)(&mode);
    HIP(hipHostFree)(memory);
    HIP(hipThreadExchangeStreamCaptureMode)(&mode);
}

ncclResult_t batches_prepare(struct communicator *self) {
    void *flags;
    hipError_t error = allocate_pinned(self, &flags, FLAGS * sizeof *self->flags);
    if (error != hipSuccess)
        return communicator_fail(self, ncclUnhandledCudaError, "hipHostMalloc failed with error %d", error);
    self->flags = flags;
    self->flags[0] = 0;
    self->flags_used = 1;
    return ncclSuccess;
}

static void free_batch(struct batch *batch) {
    for (struct gate *gate = batch->gates, *next; gate; gate = next) {
        next = gate->next;
        free(gate);
    }
    operations_free(batch->first);
    free(batch);
}

static void push(struct batch_queue *queue, struct batch *batch) {
    batch->next = NULL;
    *(queue->first ? &queue->last->next : &queue->first) = batch;
    queue->last = batch;
}

static struct batch *pop(struct batch_queue *queue) {
    struct batch *batch = queue->first;
    queue->first = batch->next;
    return batch;
}

static void stream_arrived(void *argument) {
    struct gate *gate = argument;
    struct batch *batch = gate->batch;
    struct communicator *self = batch->communicator;
    pthread_mutex_lock(&self->lock);
    if (batch->captured)
        *gate->flag = self->closing; // nobody would set it any more
    if (++batch->arrivals == batch->gate_count && batch->captured && !self->closing) {
        batch->arrivals = 0;
        push(&self->replayed, batch);
    }
    pthread_cond_broadcast(&self->changed);
    pthread_mutex_unlock(&self->lock);
}

// Issued batches run in the order of their calls, also across streams, so that all ranks agree on it.
static struct batch *next_batch(struct communicator *self) {
    struct batch *batch = NULL;
    pthread_mutex_lock(&self->lock);
    while (!batch && !self->aborted) {
        const struct batch *oldest = self->issued.first;
        if (self->replayed.first)
            batch = pop(&self->replayed);
        else if (oldest && oldest->arrivals == oldest->gate_count)
            batch = pop(&self->issued);
        else if (!oldest && self->closing)
            break;
        else
            pthread_cond_wait(&self->changed, &self->lock);
    }
    pthread_mutex_unlock(&self->lock);
    return batch;
}

void batches_serve(struct communicator *self) {
    for (struct batch *batch; (batch = next_batch(self));) {
        operations_run(self, batch->first);
        for (struct gate *gate = batch->gates; gate; gate = gate->next)
            *gate->flag = batch->done_value;
        if (!batch->captured)
            free_batch(batch);
    }
    pthread_mutex_lock(&self->lock);
    self->closing = true;
    for (uint32_t flag = 0; flag < self->flags_used; flag++)
        self->flags[flag] = flag ? 1 : self->batches_issued;
    pthread_mutex_unlock(&self->lock);
}

// Nothing tells of a launched graph until its stream arrives, so all streams must be waited for. hipDeviceSynchronize
// would break a capture in any mode.
void batches_await_replays(struct communicator *self) {
    void *memory;
    if (self->captured && allocate_pinned(self, &memory, 1) == hipSuccess)
        free_pinned(memory);
}

void batches_free(struct communicator *self) {
    if (self->flags)
        free_pinned((void *)self->flags);
    for (struct batch *batch = self->captured, *next; batch; batch = next) {
        next = batch->next_captured;
        free_batch(batch);
    }
}

static bool is_capturing(const struct communicator *self, hipStream_t stream, unsigned long long *capture) {
    hipStreamCaptureStatus status = hipStreamCaptureStatusNone;
    int previous = switch_device(self->place.device);
    HIP(hipStreamIsCapturing)(stream, &status);
    if (status == hipStreamCaptureStatusActive)
        HIP(hipStreamGetCaptureInfo)(stream, &status, capture);
    switch_device(previous);
    return status != hipStreamCaptureStatusNone;
}

static ncclResult_t add_gate(struct batch *batch, hipStream_t stream) {
    struct communicator *self = batch->communicator;
    for (const struct gate *gate = batch->gates; gate; gate = gate->next)
        if (gate->stream == stream)
            return ncclSuccess;
    unsigned long long capture = 0;
    bool captured = is_capturing(self, stream, &capture);
    if (batch->gates && captured != batch->captured)
        return refuse_call(ncclInvalidUsage, "a group has streams that are being captured and streams that are not");
    if (captured && self->flags_used == FLAGS)
        return refuse_call(ncclInvalidUsage, "a communicator holds at most %d captured groups", FLAGS - 1);
    struct gate *gate = malloc(sizeof *gate);
    if (!gate)
        return ncclSystemError;
    pthread_mutex_lock(&self->lock);
    _Atomic uint64_t *flag = &self->flags[captured ? self->flags_used++ : 0];
    *gate = (struct gate){.next = batch->gates, .batch = batch, .stream = stream, .flag = flag, .capture = capture};
    pthread_mutex_unlock(&self->lock);
    batch->gates = gate;
    batch->gate_count++;
    batch->captured = captured;
    return ncclSuccess;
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
    if (!*batches && !(*batches = calloc(1, sizeof **batches)))
        return ncclSystemError;
    struct batch *batch = *batches;
    batch->communicator = operation->communicator;
    ncclResult_t result = add_gate(batch, operation->stream);
    if (result == ncclSuccess) {
        operation->next = NULL;
        operation->capture = batch->captured ? number_capture(batch->communicator, operation) : 0;
        *(batch->first ? &batch->last->next : &batch->first) = operation;
        batch->last = operation;
    }
    return result;
}

static hipError_t follow(const struct gate *gate, const struct gate *other, hipGraphNode_t node) {
    if (!node || other->capture != gate->capture || other->stream == gate->stream)
        return hipSuccess;
    return HIP(hipStreamUpdateCaptureDependencies)(gate->stream, &node, 1, hipStreamAddCaptureDependencies);
}

// Any one wait of a batch shows that all of it has run.
static hipError_t follow_previous_batch(const struct gate *gate) {
    for (const struct batch *batch = gate->batch->communicator->captured; batch; batch = batch->next_captured)
        for (const struct gate *other = batch->gates; other; other = other->next)
            if (other->capture == gate->capture)
                return follow(gate, other, other->wait_node);
    return hipSuccess;
}

static hipError_t follow_arrivals(const struct gate *gate, const struct batch *group) {
    hipError_t error = hipSuccess;
    for (const struct batch *batch = group; batch; batch = batch->next_in_group)
        for (const struct gate *other = batch->gates; other && error == hipSuccess; other = other->next)
            error = follow(gate, other, other->arrival_node);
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
    hipError_t error = follow_previous_batch(gate);
    if (error == hipSuccess)
        error = HIP(hipLaunchHostFunc)(gate->stream, stream_arrived, gate);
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
    hipError_t error = HIP(hipLaunchHostFunc)(gate->stream, stream_arrived, gate);
    if (error != hipSuccess)
        stream_arrived(gate);
    return error;
}

static hipError_t enqueue_wait(struct gate *gate, const struct batch *group) {
    if (gate->batch->captured)
        return capture_wait(gate, group);
    return HIP(hipStreamWaitValue64)(gate->stream, (void *)gate->flag, gate->batch->done_value, hipStreamWaitValueGte,
                                     UINT64_MAX);
}

static ncclResult_t for_each_gate(struct batch *batches, hipError_t (*enqueue)(struct gate *, const struct batch *)) {
    ncclResult_t result = ncclSuccess;
    for (struct batch *batch = batches; batch; batch = batch->next_in_group) {
        int previous = switch_device(batch->communicator->place.device);
        for (struct gate *gate = batch->gates; gate; gate = gate->next) {
            hipError_t error = enqueue(gate, batches);
            if (error != hipSuccess)
                result = communicator_fail(batch->communicator, ncclUnhandledCudaError,
                                           "HIP refused a command for stream %p, with error %d", gate->stream, error);
        }
        switch_device(previous);
    }
    return result;
}

static void hand_to_worker(struct batch *batch) {
    struct communicator *self = batch->communicator;
    pthread_mutex_lock(&self->lock);
    if (batch->captured) {
        batch->next_captured = self->captured;
        self->captured = batch;
    } else {
        push(&self->issued, batch);
        pthread_cond_broadcast(&self->changed);
    }
    pthread_mutex_unlock(&self->lock);
}

ncclResult_t batches_issue(struct operation *first) {
    struct batch *batches = NULL;
    ncclResult_t result = ncclSuccess;
    while (first && result == ncclSuccess) {
        struct operation *next = first->next;
        if ((result = add_to_batch(&batches, first)) == ncclSuccess)
            first = next;
    }
    bool sorted = result == ncclSuccess;
    operations_free(first);

    if (sorted) {
        for (struct batch *batch = batches; batch; batch = batch->next_in_group)
            batch->done_value = batch->captured ? 1 : ++batch->communicator->batches_issued;
        // All arrivals come before any wait, because streams may share a hardware queue.
        result = for_each_gate(batches, enqueue_arrival);
        ncclResult_t waits = for_each_gate(batches, enqueue_wait);
        result = result ? result : waits;
    }
    for (struct batch *batch = batches, *next; batch; batch = next) {
        next = batch->next_in_group;
        (sorted ? hand_to_worker : free_batch)(batch);
    }
    return result;
}
