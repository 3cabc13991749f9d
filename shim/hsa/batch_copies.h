// The operations of hsa_amd_memory_async_batch_copy, which point to lists that are the caller's.
#pragma once

#include <stdbool.h>

#include "shim/hsa/newer.h"

#define BATCH_COPY_PARAMETERS                                                                                          \
    (const struct copy_operation *operations, uint32_t count, uint32_t dependency_count,                               \
     const hsa_signal_t *dependencies)

// Whether there are operations, and each has a known layout and a type up to `last_type`. An unknown one is named.
bool batch_is_readable(const struct copy_operation *operations, uint32_t count, unsigned last_type);

// A copy of a readable batch in one block for `free`, with lists of agents of its own. With `whole`, which is only for
// linear copies, so are the other lists. NULL when memory runs out.
struct copy_operation *batch_duplicate(const struct copy_operation *operations, uint32_t count, bool whole);
