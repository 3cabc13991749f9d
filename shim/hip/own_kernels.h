// The kernels that the shim launches itself. Their sources are in shim/kernels.
#pragma once

#include "shim/hip/hip.h"

enum own_kernel { KERNEL_ROUND_TF32, KERNEL_AWAIT_FLAG, KERNEL_PROBE, OWN_KERNELS };

// For the current device, on which the first call loads them. The calling thread's capture mode must be relaxed.
hipError_t find_own_kernel(enum own_kernel which, hipFunction_t *kernel);

bool is_own_kernel(enum own_kernel which, const void *function);
