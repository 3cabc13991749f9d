// AMD's OpenCL. Its launches pass the packet hook with their true sizes, once its own limits are out of the way.
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "shim/hsa/chips.h"

enum { CL_SUCCESS = 0, CL_OUT_OF_RESOURCES = -5, CL_INVALID_GLOBAL_WORK_SIZE = -63 };
enum { CL_DEVICE_LOCAL_MEM_SIZE = 0x1023, CL_DEVICE_LOCAL_MEM_SIZE_PER_COMPUTE_UNIT_AMD = 0x4047 };

// clGetDeviceInfo and its like.
typedef int32_t opencl_getter(void *object, uint32_t which, size_t room, void *value, size_t *size);

// ---- calls.c

// Comes before each dlsym. If that is an OpenCL loader's first look into AMD's library, the hooks go in.
void opencl_look_into(void *handle, const char *name);

// ---- devices.c; `ask` is the runtime's own clGetDeviceInfo

// NULL for a device that is none of the GPUs.
const struct chip *opencl_chip(opencl_getter *ask, void *device);

// Makes the runtime accept as much local memory as the chip shows, and returns that; or 0 if its own limit stands.
uint32_t opencl_raise_limit(opencl_getter *ask, void *device, const struct chip *chip);
