// What a render node tells of its GPU.
#pragma once

#include "sim/driver/machine.h"

enum { IDS_FLAG_FUSION = 1 }; // it is part of a processor

// The ioctl AMDGPU_INFO. Errors are negative errno values.
int drm_get_info(const struct device *device, void *arguments);
