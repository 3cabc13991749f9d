// The meeting of a communicator's ranks, on each one's worker thread.
#pragma once

#include "shim/collectives/founding.h"

// Afterwards the rank has a `flag` if the shim serves it, `rccl` if RCCL does, or an `error`; or it has no color.
void meeting_attend(struct communicator *self);
