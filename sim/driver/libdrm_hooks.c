// The libdrm functions that ROCr calls: a GPU's description, and the buffer objects behind virtual memory and dma-buf
// IPC. The types repeat libdrm's layouts, so that its headers are not needed. Errors are negative errno values.
#include <errno.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "sim/driver/drm.h"
#include "sim/driver/drm_info.h"
#include "sim/driver/gem.h"
#include "sim/driver/kfd.h"
#include "sim/driver/kfd_abi.h"

#define EXPORT __attribute__((visibility("default")))

enum { HANDLE_KMS = 1, HANDLE_DMABUF = 2 };
enum { HEAP_GTT = 2, HEAP_VRAM = 4 };

struct gpu_info {
    uint32_t asic_id, chip_revision, chip_external_revision, family_id;
    uint64_t ids_flags, max_engine_khz, max_memory_khz;
    uint32_t shader_engines, unused_pipes[7];
    uint32_t counter_khz, unused_tiling[62];
    uint32_t active_compute_units, unused_tail[22];
};
_Static_assert(sizeof(struct gpu_info) == 416, "struct amdgpu_gpu_info");

struct object_metadata {
    uint64_t flags, tiling;
    uint32_t size, words[64];
};

struct object_info {
    uint64_t size, alignment;
    uint32_t heap;
    uint64_t flags;
    struct object_metadata metadata;
};

struct import_result {
    struct gem_object *object;
    uint64_t size;
};

EXPORT int drmOpenRender(int minor) {
    return minor < FIRST_RENDER_MINOR ? -EINVAL : device_file_open(minor - FIRST_RENDER_MINOR);
}

EXPORT int drmClose(int descriptor) { return close(descriptor); }

EXPORT int amdgpu_device_initialize(int descriptor, uint32_t *major, uint32_t *minor, const struct device **device) {
    int file = device_file_behind(descriptor);
    if (file < 0)
        return -EBADF;
    *major = DRM_MAJOR;
    *minor = DRM_MINOR;
    *device = &machine()->devices[file];
    return 0;
}

// Each GPU has one address space here, so a handle of the caller's own is the same handle.
EXPORT int amdgpu_device_initialize2(int descriptor, bool shared, uint32_t *major, uint32_t *minor,
                                     const struct device **device) {
    (void)shared;
    return amdgpu_device_initialize(descriptor, major, minor, device);
}

EXPORT int amdgpu_device_deinitialize(const struct device *device) { return device ? 0 : -EINVAL; }

EXPORT int amdgpu_device_get_fd(const struct device *device) { return device_file_descriptor(device->gpu.index); }

EXPORT const char *amdgpu_get_marketing_name(const struct device *device) { return device->product; }

EXPORT int amdgpu_query_gpu_info(const struct device *device, struct gpu_info *info) {
    *info = (struct gpu_info){
        .asic_id = device->chip->product.pci_id,
        .family_id = device->chip->product.family,
        .ids_flags = device->gpu.integrated ? IDS_FLAG_FUSION : 0,
        .shader_engines = device->shader_engines,
        .counter_khz = GPU_CLOCK_KHZ,
        .active_compute_units = device->gpu.compute_units,
    };
    return 0;
}

EXPORT int amdgpu_bo_import(const struct device *device, int type, uint32_t descriptor, struct import_result *result) {
    int error = type == HANDLE_DMABUF ? gem_import(device, descriptor, &result->object) : -EINVAL;
    if (!error)
        result->size = result->object->storage->label.size;
    return error;
}

EXPORT int amdgpu_bo_export(struct gem_object *object, int type, uint32_t *shared) {
    int result = type == HANDLE_KMS      ? (int)object->handle
                 : type == HANDLE_DMABUF ? storage_export_descriptor(object->storage)
                                         : -EINVAL;
    if (result < 0)
        return result;
    *shared = result;
    return 0;
}

EXPORT int amdgpu_bo_free(struct gem_object *object) { return object ? gem_free(object) : -EINVAL; }

EXPORT int amdgpu_bo_cpu_map(struct gem_object *object, void **pointer) {
    if (!object->cpu_mapping) {
        void *mapped = storage_map(object->storage, NULL, object->storage->label.size, PROT_READ | PROT_WRITE, 0);
        if (mapped == MAP_FAILED)
            return -errno;
        object->cpu_mapping = mapped;
    }
    *pointer = object->cpu_mapping;
    return 0;
}

// libdrm ignores `flags` here and grants every access.
EXPORT int amdgpu_bo_va_op(struct gem_object *object, uint64_t offset, uint64_t size, uint64_t address, uint64_t flags,
                           uint32_t operation) {
    (void)flags;
    if (!object)
        return -EINVAL;
    const struct gem_change change = {
        .handle = object->handle,
        .operation = operation,
        .access = GEM_READABLE | GEM_WRITABLE | GEM_EXECUTABLE,
        .address = address,
        .offset = offset,
        .size = (size + PAGE_BYTES - 1) & -PAGE_BYTES,
    };
    return gem_change_mapping(object->device, &change);
}

EXPORT int amdgpu_bo_query_info(struct gem_object *object, struct object_info *info) {
    const struct storage_label *label = &object->storage->label;
    storage_read_label(object->storage);
    *info = (struct object_info){
        .size = label->size,
        .alignment = PAGE_BYTES,
        .heap = label->kfd_flags & KFD_MEMORY_VRAM ? HEAP_VRAM : HEAP_GTT,
        .metadata.size = label->metadata_size,
    };
    memcpy(info->metadata.words, label->metadata, sizeof label->metadata);
    return 0;
}

EXPORT int amdgpu_bo_set_metadata(struct gem_object *object, const struct object_metadata *metadata) {
    struct storage_label *label = &object->storage->label;
    if (metadata->size > sizeof label->metadata)
        return -EINVAL;
    label->metadata_size = metadata->size;
    memset(label->metadata, 0, sizeof label->metadata);
    memcpy(label->metadata, metadata->words, metadata->size);
    return storage_write_label(object->storage);
}
