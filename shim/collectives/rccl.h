// What it takes to make the real RCCL accept ranks on virtual GPUs.
#pragma once

#include "shim/collectives/founding.h"

bool rccl_is_loaded(void);
ncclUniqueId random_id(void);

// The `process` and `host` of struct rank_facts.
uint64_t process_name(void);
uint64_t rccl_host(bool on_extra_gpu);

// Call it before RCCL makes any communicator. With `posing`, RCCL takes this process for a machine of its own; with
// `loopback`, its sockets stay on that interface unless the user has chosen another.
void rccl_prepare(bool posing, bool loopback);

ncclResult_t rccl_init_rank(ncclComm_t *handle, int size, int rank, struct rccl_request *request);

// RCCL listens for the ranks of each id that it makes. This closes that socket, if it is this process's.
void rccl_dismiss_root(const ncclUniqueId *id);
