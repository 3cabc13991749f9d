// The kernels that are loaded, by their code's digest and their device.
#pragma once

#include "shim/mosaic/call.h"

// Sets the call's `function`, which stays loaded until the release and for as long as it then runs. NULL on failure.
struct loaded_code *code_hold(struct call *call);
void code_release(struct loaded_code *code);
