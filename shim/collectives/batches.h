// The operations of one group on one communicator, from their call until the worker has run them for the last time.
//
// Each stream of a batch has a gate: a host function that tells the worker that the stream has arrived, and then a wait
// on a flag, which the worker raises when the batch is done. The host function must not block instead, because HIP
// calls those of all streams on one thread.
#pragma once

#include "shim/collectives/flags.h"
#include "shim/collectives/operation.h"

struct gate {
    void *token; // its host function's argument, which is never used again; first, as the key of a search
    struct gate *next;
    struct batch *batch;
    hipStream_t stream;
    uint64_t arrivals;

    // If it is captured:
    struct flag *flag;
    unsigned long long capture;
    hipGraph_t graph; // valid, like the nodes, while that capture lasts
    hipGraphNode_t arrival_node, wait_node;
};

struct batch {
    struct communicator *communicator; // which its operations hold
    struct operation *first, *last;
    struct gate *gates;
    bool captured;
    struct batch *next_in_group; // until it is in its streams

    // Under the lock:
    unsigned holders;    // the caller until then, a queue, and its graphs
    struct batch *next;  // in a queue
    uint64_t done_value; // of the communicator's flag, if it is not captured
    uint64_t runs_due;   // if it is, and likewise:
    struct batch *older, *newer;
    unsigned keepings; // graph_keepings() at its capture
    bool is_kept;      // by the communicator, in place of a graph
};

// Makes the gates known. An issued batch also takes its place in the order. It fails if the communicator has closed.
ncclResult_t batch_register(struct batch *batch);

// Also for one that was not registered.
void batch_release(struct batch *batch);

// Has the graph of this gate hold its batch.
hipError_t batch_give_to_graph(struct gate *gate);

// The wait node of the communicator's latest earlier batch in the same capture, unless that is on the same stream.
hipGraphNode_t batch_previous_wait(const struct gate *gate);

// The host functions.
void issued_gate_arrived(void *token);
void captured_gate_arrived(void *token);

// The worker's loop. It returns once the communicator is closing and has no batch left, or is cancelled.
void batches_serve(struct communicator *self);

bool batches_may_be_running(struct communicator *self);
void batches_await_replays(struct communicator *self);
