// Counts the node's GPUs before ROCr has started.
#pragma once

#include <stdbool.h>

// The GPUs in the driver's topology that this process may use. With `direct`, it asks the kernel itself and so wakes
// no other preload.
unsigned count_real_gpus(bool direct);
