// Moves bytes between ranks, through the board's rings.
#pragma once

#include "shim/collectives/communicator.h"

// Goes before the bytes. The receiver expects the same, so ranks that disagree get an error and no wrong result.
struct envelope {
    uint64_t bytes, capture;
    int16_t kind, root, type, op;
};

struct transfer {
    int peer; // a rank
    bool sending;
    struct envelope envelope;
    uint8_t *bytes;

    struct envelope arrived;
    size_t moved; // of the envelope and then the bytes
};

// Runs all transfers side by side, and those of one peer and direction in order. A failure is the communicator's too.
ncclResult_t exchange(struct communicator *communicator, enum channel channel, struct transfer *transfers,
                      size_t count);
