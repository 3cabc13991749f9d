// Ends a communicator that RCCL serves on shared GPUs when it loses a rank, so that its streams do not hang.
#pragma once

#include "shim/collectives/communicator.h"

// `self->rccl` may be set later. Stopping one that was not started does nothing.
void watchdog_start(struct communicator *self);
void watchdog_stop(struct communicator *self);

// From the first call to the second, no watchdog frees a handle of RCCL's. The second has no effect inside a group,
// which keeps using its handles until it ends.
void watchdog_hold_off(void);
void watchdog_release(void);
