// What a rank can tell, by itself, of where the others are.
#pragma once

#include "shim/collectives/nccl.h"
#include "shim/collectives/verdict.h"

enum reach reach_of(const ncclUniqueId *ids, int id_count, int size, int rank);
