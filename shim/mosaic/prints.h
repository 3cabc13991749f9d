// What a kernel prints. Its records go to a result of the call that only the handler sees.
#pragma once

#include "shim/mosaic/call.h"

// Both do nothing for a kernel without prints. The second waits for the stream, and writes to stdout.
bool prints_prepare(struct call *call);
bool prints_show(struct call *call);

// Fails the call with the message of the check that the status names.
bool prints_fail_check(struct call *call, const struct status *status);

// Launches a kernel that reaches no peer. One that prints or checks is waited for; its status lies behind its prints.
bool prints_launch_alone(struct call *call);
