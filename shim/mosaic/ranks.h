#pragma once

#include "shim/mosaic/call.h"

// Runs a kernel that reaches other GPUs, and returns when it has ended on all of them. A call that has already failed
// comes here too, to tell the other ranks.
bool ranks_run(struct call *call);
