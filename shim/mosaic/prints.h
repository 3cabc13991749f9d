// What a kernel prints. Its records go to a result of the call that only the handler sees.
#pragma once

#include "shim/mosaic/call.h"

// Both do nothing for a kernel without prints. The second waits for the stream, and writes to stdout.
bool prints_prepare(struct call *call);
bool prints_show(struct call *call);
