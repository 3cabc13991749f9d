// Runs operations in stream order, and in graphs. A batch is the operations of one group on one communicator.
#pragma once

#include "shim/collectives/operation.h"

ncclResult_t batches_prepare(struct communicator *communicator);

// Puts a group's operations into their streams, without waiting, and takes them over.
ncclResult_t batches_issue(struct operation *first);

// The worker's loop. It returns once the communicator is closing and has no batch left, or is aborted.
void batches_serve(struct communicator *communicator);

void batches_await_replays(struct communicator *communicator);
void batches_free(struct communicator *communicator);
