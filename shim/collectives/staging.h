// Host copies of an operation's buffers. A failure here is the communicator's error too.
#pragma once

#include "shim/collectives/operation.h"

// The bytes of a buffer from `start` on. The caller frees `bytes`.
struct staged {
    uint8_t *bytes;
    size_t start, size;
};

static inline uint8_t *staged_at(const struct staged *copy, size_t offset) {
    return copy->bytes + (offset - copy->start);
}

void *staging_allocate(struct communicator *communicator, size_t size);
ncclResult_t staging_read(struct communicator *communicator, void *host, const void *device, size_t size);

// The first fetches what the operation sends; the second makes room for what it receives; the third stores that.
ncclResult_t stage_input(const struct operation *operation, struct staged *copy);
ncclResult_t stage_output(const struct operation *operation, struct staged *copy);
ncclResult_t staged_deliver(const struct operation *operation, const struct staged *copy);
