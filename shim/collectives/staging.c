// Copies between a rank's GPU and host memory.
//
// They go through HSA, because any HIP stream might share its hardware queue with the stream that waits for them. With
// the GPU named as both ends, ROCr copies with a kernel, which sees the same cache as the program's kernels.
#include "shim/collectives/staging.h"

#include <stdlib.h>

#include "shim/hsa/table.h"

typedef struct span span_function(const struct operation *operation, int peer);

void *staging_allocate(struct communicator *self, size_t size) {
    void *bytes = malloc(size ? size : 1);
    if (!bytes)
        communicator_fail(self, ncclSystemError, "no host memory for %zu bytes", size);
    return bytes;
}

static hsa_status_t copy_and_wait(hsa_agent_t agent, void *to, const void *from, size_t size) {
    hsa_signal_t done;
    hsa_status_t status = HSA(hsa_signal_create)(1, 0, NULL, &done);
    if (status != HSA_STATUS_SUCCESS)
        return status;
    status = HSA(hsa_amd_memory_async_copy)(to, agent, from, agent, size, 0, NULL, done);
    for (hsa_signal_value_t left = 1; status == HSA_STATUS_SUCCESS && left;) {
        left = HSA(hsa_signal_wait_scacquire)(done, HSA_SIGNAL_CONDITION_LT, 1, UINT64_MAX, HSA_WAIT_STATE_BLOCKED);
        if (left < 0) // HSA's way to report a failed copy
            status = HSA_STATUS_ERROR;
    }
    HSA(hsa_signal_destroy)(done);
    return status;
}

static ncclResult_t copy(struct communicator *self, void *host, void *device, size_t size, bool to_device) {
    hsa_agent_t agent = self->place.agent;
    void *pinned;
    if (size == 0)
        return ncclSuccess;
    hsa_status_t status = HSA(hsa_amd_memory_lock)(host, size, &agent, 1, &pinned);
    if (status == HSA_STATUS_SUCCESS) {
        status = copy_and_wait(agent, to_device ? device : pinned, to_device ? pinned : device, size);
        HSA(hsa_amd_memory_unlock)(host);
    }
    if (status == HSA_STATUS_SUCCESS)
        return ncclSuccess;
    return communicator_fail(self, ncclUnhandledCudaError, "cannot copy %zu bytes at %p: %s", size, device,
                             hsa_status_text(status));
}

ncclResult_t staging_read(struct communicator *self, void *host, const void *device, size_t size) {
    return copy(self, host, (void *)device, size, false);
}

static ncclResult_t make_room(const struct operation *operation, span_function *span_of, struct staged *staged) {
    size_t start = SIZE_MAX, end = 0, width = element_bytes(operation->type);
    for (int peer = 0; peer < operation->communicator->size; peer++) {
        struct span span = span_of(operation, peer);
        if (span.count && span.offset < start)
            start = span.offset;
        if (span.count && span.offset + span.count > end)
            end = span.offset + span.count;
    }
    *staged = (struct staged){.start = end ? start * width : 0, .size = end ? (end - start) * width : 0};
    staged->bytes = staging_allocate(operation->communicator, staged->size);
    return staged->bytes ? ncclSuccess : ncclSystemError;
}

// Only the spans of an all-to-all with displacements can have gaps, which are not the operation's to touch.
static ncclResult_t copy_spans(const struct operation *operation, span_function *span_of, const struct staged *staged,
                               uint8_t *device, bool to_device) {
    struct communicator *self = operation->communicator;
    if (operation->kind != ALL_TO_ALL_VARYING)
        return staged->size ? copy(self, staged->bytes, device + staged->start, staged->size, to_device) : ncclSuccess;
    ncclResult_t result = ncclSuccess;
    for (int peer = 0; peer < self->size && result == ncclSuccess; peer++) {
        struct span span = span_of(operation, peer);
        size_t width = element_bytes(operation->type), offset = span.offset * width;
        if (span.count)
            result = copy(self, staged_at(staged, offset), device + offset, span.count * width, to_device);
    }
    return result;
}

ncclResult_t stage_input(const struct operation *operation, struct staged *staged) {
    ncclResult_t result = make_room(operation, operation_sent, staged);
    return result ? result : copy_spans(operation, operation_sent, staged, (void *)operation->input, false);
}

ncclResult_t stage_output(const struct operation *operation, struct staged *staged) {
    return make_room(operation, operation_received, staged);
}

ncclResult_t staged_deliver(const struct operation *operation, const struct staged *staged) {
    return copy_spans(operation, operation_received, staged, operation->output, true);
}
