// Puts operations into streams, and into graphs.
#pragma once

#include "shim/collectives/operation.h"

// Puts a group's operations into their streams, without waiting, and takes them over.
ncclResult_t batches_issue(struct operation *first);
