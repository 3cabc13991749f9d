// The real RCCL, as far as the shim calls it on its own.
#pragma once

#include "shim/collectives/board.h"

enum { ROOT_ADDRESS_OFFSET = 8 }; // in an id, after a magic number
enum { MOST_CONFIG_BYTES = 512 };

// The arguments of the ncclCommInitRank call that RCCL gets if it serves.
struct rccl_request {
    enum { INIT_PLAIN, INIT_CONFIG, INIT_SCALABLE } call;
    int id_count;
    ncclUniqueId ids[MOST_RANKS];
    bool has_fixed_root; // by NCCL_COMM_ID
    bool has_config;
    union {
        ncclConfig_t config;
        char config_bytes[MOST_CONFIG_BYTES];
    };
    char network[64]; // a copy of the config's `netName`, or empty
};

bool rccl_is_loaded(void);
int rccl_version(
    void); // as ncclGetVersion gives it; without RCCL, that of the release whose ways the shim then follows
ncclUniqueId random_id(void);

// The `host` of struct rank_facts.
uint64_t rccl_host(void);

// Whether calls wait on a communicator with this config, which may be NULL.
bool rccl_blocks(const ncclConfig_t *config);

// RCCL's making of one rank, on a thread of its own.
struct rccl_init;

// NULL if there is no memory or no thread for it.
struct rccl_init *rccl_init_start(const struct rccl_request *request, int device, int size, int rank);
bool rccl_init_has_ended(const struct rccl_init *init);

// Each frees `init`. The first is for one that has ended; the second stops it, and drops what it has made.
ncclResult_t rccl_init_take(struct rccl_init *init, ncclComm_t *made);
void rccl_init_withdraw(struct rccl_init *init, bool blocks);

// RCCL listens for the ranks of each id that it makes. This closes that socket, if it is this process's.
void rccl_dismiss_root(const ncclUniqueId *id);
