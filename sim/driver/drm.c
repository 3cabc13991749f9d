// The table of a render node's ioctls. The real libdrm sends them for the functions that libdrm_hooks.c leaves to it.
#include "sim/driver/drm.h"

#include <errno.h>
#include <string.h>
#include <sys/ioctl.h>

#include "sim/driver/buffers.h"
#include "sim/driver/drm_info.h"
#include "sim/driver/gem.h"
#include "sim/driver/sync_objects.h"
#include "sim/log.h"

enum drm_call {
    DRM_VERSION = 0x00,
    DRM_GET_CLIENT = 0x05,
    AMDGPU_GEM_MMAP = 0x41,
    AMDGPU_INFO = 0x45,
    AMDGPU_GEM_VA = 0x48,
    AMDGPU_PROCESS_OPTIONS = 0x5a,
    DRM_SYNCOBJ_CREATE = 0xbf,
    DRM_SYNCOBJ_DESTROY = 0xc0,
    DRM_SYNCOBJ_TIMELINE_WAIT = 0xca,
};

union arguments {
    uint8_t room[64];
    uint32_t handle;
    uint64_t mmap_offset;
    struct {
        int32_t major, minor, patch;
        struct {
            size_t length; // in: the room; out: that of the whole text
            char *bytes;
        } texts[3];
    } version;
    struct {
        int32_t index, is_authenticated;
    } client;
    struct {
        struct gem_change change;
        uint64_t point; // that `sync_object` reaches once the page tables have changed
        uint32_t sync_object, input_fence_count;
    } mapping;
};

static int get_version(const struct device *device, void *data) {
    const char *const texts[] = {"amdgpu", "0", device->product}; // name, date and description
    union arguments *arguments = data;
    arguments->version.major = DRM_MAJOR;
    arguments->version.minor = DRM_MINOR;
    arguments->version.patch = 0;
    for (unsigned i = 0; i < 3; i++) {
        size_t room = arguments->version.texts[i].length, length = strlen(texts[i]);
        if (arguments->version.texts[i].bytes)
            memcpy(arguments->version.texts[i].bytes, texts[i], room < length ? room : length);
        arguments->version.texts[i].length = length;
    }
    return 0;
}

// libdrm asks this of a file that it cannot tell to be a render node, which needs no authentication.
static int get_client(const struct device *device, void *data) {
    (void)device;
    union arguments *arguments = data;
    arguments->client.is_authenticated = false;
    return 0;
}

static int get_mmap_offset(const struct device *device, void *data) {
    (void)device;
    union arguments *arguments = data;
    arguments->mmap_offset = buffer_mmap_offset(arguments->handle);
    return 0;
}

static int change_mapping(const struct device *device, void *data) {
    const union arguments *arguments = data;
    uint32_t sync_object = arguments->mapping.sync_object;
    if (arguments->mapping.input_fence_count) {
        sim_log("a GEM_VA that waits for fences is not simulated");
        return -EINVAL;
    }
    int result = sync_object ? sync_object_reach(device, sync_object, 0) : 0;
    if (result == 0)
        result = gem_change_mapping(device, &arguments->mapping.change);
    if (result == 0 && sync_object)
        result = sync_object_reach(device, sync_object, arguments->mapping.point);
    return result;
}

// Its one option delays the signal for a memory error that no simulated GPU has.
static int set_process_option(const struct device *device, void *data) {
    (void)device, (void)data;
    return 0;
}

static int (*const handlers[1 << _IOC_NRBITS])(const struct device *, void *) = {
    [DRM_VERSION] = get_version,
    [DRM_GET_CLIENT] = get_client,
    [AMDGPU_GEM_MMAP] = get_mmap_offset,
    [AMDGPU_INFO] = drm_get_info,
    [AMDGPU_GEM_VA] = change_mapping,
    [AMDGPU_PROCESS_OPTIONS] = set_process_option,
    [DRM_SYNCOBJ_CREATE] = drm_create_sync_object,
    [DRM_SYNCOBJ_DESTROY] = drm_destroy_sync_object,
    [DRM_SYNCOBJ_TIMELINE_WAIT] = drm_wait_for_points,
};

// As in Linux, a handler gets a copy, with zeros for the fields that an older caller does not know.
int drm_ioctl(const struct device *device, unsigned long request, void *arguments) {
    int (*handler)(const struct device *, void *) = handlers[_IOC_NR(request)];
    if (!handler) {
        sim_log("DRM ioctl %#lx is not simulated", _IOC_NR(request));
        return -EINVAL;
    }
    if (!arguments)
        return -EFAULT;
    union arguments copy = {.room = {0}};
    size_t size = _IOC_SIZE(request) < sizeof copy ? _IOC_SIZE(request) : sizeof copy;
    memcpy(&copy, arguments, size);
    int result = handler(device, &copy);
    if (_IOC_DIR(request) & _IOC_READ)
        memcpy(arguments, &copy, size);
    return result;
}
