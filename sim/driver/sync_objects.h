// DRM's sync objects, as timelines: each holds the highest point that has been reached. Errors are negative errno
// values.
#pragma once

#include "sim/driver/machine.h"

// The ioctls.
int drm_create_sync_object(const struct device *device, void *arguments);
int drm_destroy_sync_object(const struct device *device, void *arguments);
int drm_wait_for_points(const struct device *device, void *arguments);

// Point 0 changes nothing, so it only asks whether the object exists.
int sync_object_reach(const struct device *device, uint32_t handle, uint64_t point);

void sync_objects_reset_after_fork(void);
