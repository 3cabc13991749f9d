// The libdrm functions that ROCr calls: a GPU's description, and the buffer objects behind virtual memory and dma-buf
// IPC. The types repeat libdrm's layouts, so that its headers are not needed. Errors are negative errno values.
#include <errno.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "sim/driver/buffers.h"
#include "sim/driver/kfd.h"
#include "sim/driver/mappings.h"

#define EXPORT __attribute__((visibility("default")))

enum { HANDLE_KMS = 1, HANDLE_DMABUF = 2 };
enum { VA_MAP = 1, VA_UNMAP = 2 };
enum { HEAP_GTT = 2, HEAP_VRAM = 4 };
enum { COMMAND_GEM_MMAP = 1, IDS_FLAG_FUSION = 1 };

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

struct object {
    const struct device *device;
    struct storage *storage; // held by `handle`
    uint32_t handle;
    void *cpu_mapping;
    uint64_t *addresses; // where it is mapped on the GPU
    size_t address_count;
};

struct import_result {
    struct object *object;
    uint64_t size;
};

EXPORT int drmOpenRender(int minor) {
    return minor < FIRST_RENDER_MINOR ? -EINVAL : device_file_open(minor - FIRST_RENDER_MINOR);
}

EXPORT int drmClose(int descriptor) { return close(descriptor); }

// The only command in use turns a buffer's handle into its mmap offset, in place.
EXPORT int drmCommandWriteRead(int descriptor, unsigned long command, void *data, unsigned long size) {
    if (device_file_behind(descriptor) < 0 || command != COMMAND_GEM_MMAP || size < sizeof(uint64_t))
        return -EINVAL;
    uint32_t handle;
    memcpy(&handle, data, sizeof handle);
    memcpy(data, &(uint64_t){buffer_mmap_offset(handle)}, sizeof(uint64_t));
    return 0;
}

EXPORT int amdgpu_device_initialize(int descriptor, uint32_t *major, uint32_t *minor, const struct device **device) {
    int file = device_file_behind(descriptor);
    if (file < 0)
        return -EBADF;
    *major = 3;
    *minor = 57;
    *device = &machine()->devices[file];
    return 0;
}

EXPORT int amdgpu_device_deinitialize(const struct device *device) { return device ? 0 : -EINVAL; }

EXPORT int amdgpu_device_get_fd(const struct device *device) { return device_file_descriptor(device->gpu.index); }

EXPORT const char *amdgpu_get_marketing_name(const struct device *device) { return device->product; }

EXPORT int amdgpu_query_gpu_info(const struct device *device, struct gpu_info *info) {
    *info = (struct gpu_info){
        .asic_id = device->chip->device_id,
        .family_id = device->chip->family_id,
        .ids_flags = device->gpu.integrated ? IDS_FLAG_FUSION : 0,
        .shader_engines = device->chip->shader_engines,
        .counter_khz = GPU_CLOCK_KHZ,
        .active_compute_units = device->gpu.compute_units,
    };
    return 0;
}

EXPORT int amdgpu_bo_import(const struct device *device, int type, uint32_t descriptor, struct import_result *result) {
    struct storage *storage;
    if (type != HANDLE_DMABUF || storage_import_descriptor(descriptor, &storage) != 0)
        return -EINVAL;
    uint32_t handle = buffer_create(storage, 0);
    struct object *object = handle ? malloc(sizeof *object) : NULL;
    if (!object) {
        buffer_destroy(handle);
        return -ENOMEM;
    }
    *object = (struct object){.device = device, .storage = storage, .handle = handle};
    *result = (struct import_result){object, storage->label.size};
    return 0;
}

EXPORT int amdgpu_bo_export(struct object *object, int type, uint32_t *shared) {
    int result = type == HANDLE_KMS      ? (int)object->handle
                 : type == HANDLE_DMABUF ? storage_export_descriptor(object->storage)
                                         : -EINVAL;
    if (result < 0)
        return result;
    *shared = result;
    return 0;
}

EXPORT int amdgpu_bo_free(struct object *object) {
    if (!object)
        return -EINVAL;
    for (size_t i = 0; i < object->address_count; i++)
        mapping_remove(object->device, object->addresses[i], object);
    if (object->cpu_mapping)
        munmap(object->cpu_mapping, object->storage->label.size);
    int result = buffer_destroy(object->handle);
    free(object->addresses);
    free(object);
    return result;
}

EXPORT int amdgpu_bo_cpu_map(struct object *object, void **pointer) {
    if (!object->cpu_mapping) {
        void *mapped = storage_map(object->storage, NULL, object->storage->label.size, PROT_READ | PROT_WRITE, 0);
        if (mapped == MAP_FAILED)
            return -errno;
        object->cpu_mapping = mapped;
    }
    *pointer = object->cpu_mapping;
    return 0;
}

static int map_object(struct object *object, uint64_t offset, uint64_t size, uint64_t address) {
    uint64_t *addresses = reallocarray(object->addresses, object->address_count + 1, sizeof *addresses);
    if (!addresses)
        return -ENOMEM;
    object->addresses = addresses;
    uint32_t kfd_flags = object->storage->label.kfd_flags | KFD_MEMORY_WRITABLE | KFD_MEMORY_EXECUTABLE;
    int result = mapping_add(object->device, address, size, object->storage, offset, kfd_flags, object);
    if (result == 0)
        addresses[object->address_count++] = address;
    return result;
}

static int unmap_object(struct object *object, uint64_t address) {
    for (size_t i = 0; i < object->address_count; i++)
        if (object->addresses[i] == address) {
            object->addresses[i] = object->addresses[--object->address_count];
            return mapping_remove(object->device, address, object);
        }
    return -ENOENT;
}

// libdrm ignores `flags` here and grants every access.
EXPORT int amdgpu_bo_va_op(struct object *object, uint64_t offset, uint64_t size, uint64_t address, uint64_t flags,
                           uint32_t operation) {
    (void)flags;
    if (!object || (operation != VA_MAP && operation != VA_UNMAP))
        return -EINVAL;
    size = (size + PAGE_BYTES - 1) & -PAGE_BYTES;
    return operation == VA_MAP ? map_object(object, offset, size, address) : unmap_object(object, address);
}

EXPORT int amdgpu_bo_query_info(struct object *object, struct object_info *info) {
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

EXPORT int amdgpu_bo_set_metadata(struct object *object, const struct object_metadata *metadata) {
    struct storage_label *label = &object->storage->label;
    if (metadata->size > sizeof label->metadata)
        return -EINVAL;
    label->metadata_size = metadata->size;
    memset(label->metadata, 0, sizeof label->metadata);
    memcpy(label->metadata, metadata->words, metadata->size);
    return storage_write_label(object->storage);
}
