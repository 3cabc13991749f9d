// How a communicator comes to be: its ranks meet on a board, and then RCCL or the shim serves it.
#pragma once

#include "shim/collectives/communicator.h"

// The arguments of the ncclCommInitRank call that RCCL gets if it serves.
struct rccl_request {
    enum { INIT_PLAIN, INIT_CONFIG, INIT_SCALABLE } call;
    int id_count;
    ncclUniqueId ids[MOST_RANKS];
    bool has_config;
    union {
        ncclConfig_t config;
        char config_bytes[512];
    };
};

struct founding {
    struct board_key key;
    int seats, seat;
    struct communicator *parent; // of a split or shrink
    uint64_t parent_ranks;       // those that take part, a bit for each
    bool splitting;
    struct rccl_request request;
    ncclComm_t *handle; // the program's; NULL once that is to keep the shim's
    bool unattended;    // non-blocking, and in no group

    enum verdict verdict;
    bool needs_watchdog;
    struct communicator *next; // in its group, or among the unattended
};

// Each writes the new handle, and has the rank meet the others when its group ends.
ncclResult_t found_by_id(ncclComm_t *handle, int size, int rank, const struct rccl_request *request);
ncclResult_t found_all(ncclComm_t *handles, int size, const struct placement *places);
ncclResult_t found_by_split(struct communicator *parent, int color, int key, ncclComm_t *handle);
ncclResult_t found_by_shrink(struct communicator *parent, const int *excluded, int count, ncclComm_t *handle);

// On the worker thread. Returns whether the shim now serves this rank.
bool founding_meet(struct communicator *self);

// Completes the unattended foundings whose ranks have met.
void founding_poll(void);

// At the end of a group: the first inside RCCL's own group, the second after it. The second may free `self`.
ncclResult_t founding_complete(struct communicator *self);
void founding_clean_up(struct communicator *self);
