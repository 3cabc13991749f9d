// The ioctls of a render node. Errors are negative errno values.
#pragma once

#include "sim/driver/machine.h"

#define DRM_IOCTL_TYPE 'd'

enum { DRM_MAJOR = 3, DRM_MINOR = 64 }; // the first whose GEM_VA signals a sync object

int drm_ioctl(const struct device *device, unsigned long request, void *arguments);
