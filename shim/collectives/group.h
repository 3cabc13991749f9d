// ncclGroupStart and ncclGroupEnd, for the calls that the shim answers. A call outside a group is a group of one.
#pragma once

#include "shim/collectives/operation.h"

bool group_is_open(void);
void group_start(void);

// `end_in_rccl` closes RCCL's group, if one was opened with this one; or else it is NULL.
ncclResult_t group_end(ncclResult_t (*end_in_rccl)(void));

// For ncclGroupSimulateEnd: leaves the group, and drops its operations instead of running them.
void group_abandon(void);

// Each takes its argument over.
ncclResult_t group_add_founding(struct communicator *communicator);
ncclResult_t group_add_operation(struct operation *operation);

// Reports why the present call is refused, by its name, makes the open group fail with it, and returns `error`.
ncclResult_t refuse_call(ncclResult_t error, const char *format, ...) __attribute__((format(printf, 2, 3)));
