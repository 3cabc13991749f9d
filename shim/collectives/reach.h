// What a rank can tell, by itself, of where the others are, and of whose job they are.
#pragma once

#include "shim/collectives/nccl.h"
#include "shim/collectives/verdict.h"

enum reach reach_of(const ncclUniqueId *ids, int id_count, int size, int rank);

// Whether the id is that of NCCL_COMM_ID, which every job with that setting has.
bool root_is_fixed(const ncclUniqueId *id);

// Whether nobody listens at the id's address, which is one of this machine's.
bool root_is_gone(const ncclUniqueId *id);

// The `job` of struct rank_facts, for a fixed id.
uint64_t launched_job(void);
