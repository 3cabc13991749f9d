// One collective, send or receive, and how the worker runs it.
#pragma once

#include "shim/collectives/communicator.h"

enum operation_kind {
    ALL_REDUCE,
    REDUCE,
    REDUCE_SCATTER,
    BROADCAST,
    ALL_GATHER,
    GATHER,
    SCATTER,
    ALL_TO_ALL,
    ALL_TO_ALL_VARYING,
    SEND,
    RECEIVE,
};

// In elements.
struct span {
    size_t offset, count;
};

struct varying_spans {
    struct span sent, received;
};

struct operation {
    struct operation *next;
    struct communicator *communicator; // which it holds
    hipStream_t stream;
    enum operation_kind kind;
    ncclDataType_t type;
    ncclRedOp_t op;
    struct scaled_sum scaled_sum; // where `op` names one
    int root;                     // or the peer
    uint64_t capture;             // its number among the captured operations that it could pair with, or 0
    size_t count;
    const void *input, *bias;
    void *output;
    struct varying_spans varying[]; // by peer
};

static inline bool operation_reduces(enum operation_kind kind) { return kind <= REDUCE_SCATTER; }
static inline bool operation_is_pairwise(enum operation_kind kind) { return kind >= SEND; }

// The parts of its input that go to `peer`, and of its output that come from there.
struct span operation_sent(const struct operation *operation, int peer);
struct span operation_received(const struct operation *operation, int peer);

// Runs the operations of one group on one communicator: the collectives in order, then all sends and receives at
// once. If one fails, every output is filled with set bits, which floats read as NaN.
void operations_run(struct communicator *communicator, const struct operation *first);

void operations_free(struct operation *first);
