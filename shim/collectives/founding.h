// How a communicator comes to be: its ranks meet on a board, and then RCCL or the shim serves it.
#pragma once

#include "shim/collectives/communicator.h"
#include "shim/collectives/rccl.h"

struct founding {
    struct board_key key;
    int seats, seat;
    struct communicator *parent; // of a split or shrink, until the meeting is over
    uint64_t parent_ranks;       // those that take part, a bit for each
    struct rccl_request request;
    bool is_awaited;           // by the call, or by the end of its group
    ncclComm_t *handle;        // the program's; NULL in a group, which may outlive it
    struct communicator *next; // in its group
};

// Each writes the new handle, and has the rank meet the others.
ncclResult_t found_by_id(ncclComm_t *handle, int size, int rank, const struct rccl_request *request);
ncclResult_t found_all(ncclComm_t *handles, int size, const struct placement *places);
ncclResult_t found_by_split(struct communicator *parent, int color, int key, const ncclConfig_t *config,
                            ncclComm_t *handle);
ncclResult_t found_by_shrink(struct communicator *parent, const int *excluded, int count, const ncclConfig_t *config,
                             ncclComm_t *handle);

// At the end of a group: the first for all of its foundings, and then the second for each, which it releases.
void foundings_launch(struct communicator *first);
ncclResult_t founding_finish(struct communicator *held);
