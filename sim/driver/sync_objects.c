// The process's sync objects. The simulated driver finishes all work before it returns, so a point that has been
// submitted has also been reached.
#include "sim/driver/sync_objects.h"

#include <errno.h>
#include <pthread.h>
#include <time.h>

#define MAX_SYNC_OBJECTS 1024 // ROCr makes one for each GPU
#define NANOSECONDS 1000000000

enum { WAIT_FOR_ALL = 1, WAIT_FOR_SUBMISSION = 2 };

struct wait_request {
    const uint32_t *handles;
    const uint64_t *points;
    int64_t deadline; // on the monotonic clock
    uint32_t count, flags, first_reached;
};

struct sync_object {
    const struct device *device; // NULL in a free entry
    uint64_t point;
};

// A handle is an index plus one.
static struct {
    pthread_mutex_t lock;
    pthread_cond_t changed;
    struct sync_object objects[MAX_SYNC_OBJECTS];
} state = {.lock = PTHREAD_MUTEX_INITIALIZER, .changed = PTHREAD_COND_INITIALIZER};

void sync_objects_reset_after_fork(void) {
    state = (__typeof__(state)){.lock = PTHREAD_MUTEX_INITIALIZER, .changed = PTHREAD_COND_INITIALIZER};
}

static struct sync_object *find(const struct device *device, uint32_t handle) {
    return handle - 1 < MAX_SYNC_OBJECTS && state.objects[handle - 1].device == device ? &state.objects[handle - 1]
                                                                                       : NULL;
}

int drm_create_sync_object(const struct device *device, void *arguments) {
    uint32_t handle = 1;
    pthread_mutex_lock(&state.lock);
    while (handle <= MAX_SYNC_OBJECTS && !find(NULL, handle))
        handle++;
    if (handle <= MAX_SYNC_OBJECTS) {
        state.objects[handle - 1] = (struct sync_object){.device = device};
        *(uint32_t *)arguments = handle;
    }
    pthread_mutex_unlock(&state.lock);
    return handle <= MAX_SYNC_OBJECTS ? 0 : -ENOSPC;
}

int drm_destroy_sync_object(const struct device *device, void *arguments) {
    pthread_mutex_lock(&state.lock);
    struct sync_object *object = find(device, *(uint32_t *)arguments);
    if (object)
        object->device = NULL;
    pthread_cond_broadcast(&state.changed);
    pthread_mutex_unlock(&state.lock);
    return object ? 0 : -EINVAL;
}

int sync_object_reach(const struct device *device, uint32_t handle, uint64_t point) {
    pthread_mutex_lock(&state.lock);
    struct sync_object *object = find(device, handle);
    if (object && point > object->point) {
        object->point = point;
        pthread_cond_broadcast(&state.changed);
    }
    pthread_mutex_unlock(&state.lock);
    return object ? 0 : -ENOENT;
}

// -ETIME means "not yet". Point 0 stands for the first that is submitted.
static int check_points(const struct device *device, struct wait_request *request) {
    uint32_t reached = 0;
    for (uint32_t i = request->count; i-- > 0;) {
        const struct sync_object *object = find(device, request->handles[i]);
        if (!object)
            return -ENOENT;
        if (object->point && object->point >= request->points[i]) {
            request->first_reached = i;
            reached++;
        }
    }
    if (reached < request->count && !(request->flags & WAIT_FOR_SUBMISSION))
        return -EINVAL;
    return reached >= (request->flags & WAIT_FOR_ALL ? request->count : 1) ? 0 : -ETIME;
}

int drm_wait_for_points(const struct device *device, void *arguments) {
    struct wait_request *request = arguments;
    if (!request->count || !request->handles || !request->points)
        return -EINVAL;
    const struct timespec deadline = {request->deadline / NANOSECONDS, request->deadline % NANOSECONDS};
    pthread_mutex_lock(&state.lock);
    int result = check_points(device, request);
    while (result == -ETIME && pthread_cond_clockwait(&state.changed, &state.lock, CLOCK_MONOTONIC, &deadline) == 0)
        result = check_points(device, request);
    pthread_mutex_unlock(&state.lock);
    return result;
}
