// The handles that a program holds for the shim's communicators. Nothing here reads through one.
#pragma once

#include "shim/collectives/nccl.h"

struct communicator;

// Reports the cause if it returns NULL.
ncclComm_t handle_new(struct communicator *communicator);

// Returns false if it had ended before.
bool handle_end(ncclComm_t handle, struct communicator *communicator);

// Also if it has ended.
bool handle_is_ours(ncclComm_t handle);

// NULL unless the handle is the shim's, and has not ended.
struct communicator *communicator_of(ncclComm_t handle);

// Whether this is a forked child of the process that made them. It has neither their workers nor their boards.
bool handles_are_inherited(void);
