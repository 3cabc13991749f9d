// The table of buffer handles, and KFD's memory ioctls.
#include "sim/driver/buffers.h"

#include <errno.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "sim/driver/doorbell.h"
#include "sim/driver/mappings.h"
#include "sim/driver/queues.h"
#include "sim/settings.h"
#include "sim/strict/junk.h"

#define MAX_BUFFER_BYTES (UINT64_C(1) << 46)
#define MAX_JUNK_BYTES (64 << 20) // a larger buffer takes host memory only where it is written

struct buffer {
    struct storage *storage; // NULL in a free entry
    uint64_t address;
    uint32_t mapped_gpus; // a bit for each
    uint32_t next_free;
};

// A handle is an index plus one.
static struct {
    pthread_mutex_t lock;
    struct buffer *entries;
    uint32_t count, capacity, first_free;
} table = {.lock = PTHREAD_MUTEX_INITIALIZER};

void buffers_reset_after_fork(void) { table = (__typeof__(table)){.lock = PTHREAD_MUTEX_INITIALIZER}; }

static struct buffer *find(uint64_t handle) {
    return handle - 1 < table.count && table.entries[handle - 1].storage ? &table.entries[handle - 1] : NULL;
}

static uint32_t unused_handle(void) {
    uint32_t handle = table.first_free;
    if (handle) {
        table.first_free = table.entries[handle - 1].next_free;
        return handle;
    }
    if (table.count == table.capacity) {
        uint32_t capacity = 2 * table.capacity + 64;
        struct buffer *entries = reallocarray(table.entries, capacity, sizeof *entries);
        if (!entries)
            return 0;
        table.entries = entries;
        table.capacity = capacity;
    }
    return ++table.count;
}

uint32_t buffer_create(struct storage *storage, uint64_t address) {
    pthread_mutex_lock(&table.lock);
    uint32_t handle = unused_handle();
    if (handle)
        table.entries[handle - 1] = (struct buffer){.storage = storage, .address = address};
    pthread_mutex_unlock(&table.lock);
    if (!handle)
        storage_release(storage);
    return handle;
}

static int set_mapped(struct buffer *buffer, const struct device *device, bool mapped) {
    struct storage *storage = buffer->storage;
    uint32_t bit = 1U << device->gpu.index;
    if (!storage->host || mapped == !!(buffer->mapped_gpus & bit))
        return 0;
    int result = mapped ? mapping_add(device, buffer->address, storage->label.size, storage, 0,
                                      storage->label.kfd_flags, storage)
                        : mapping_remove(device, buffer->address, storage);
    if (result == 0)
        buffer->mapped_gpus ^= bit;
    return result;
}

int buffer_destroy(uint64_t handle) {
    struct buffer removed = {0};
    pthread_mutex_lock(&table.lock);
    struct buffer *buffer = find(handle);
    if (buffer) {
        removed = *buffer;
        *buffer = (struct buffer){.next_free = table.first_free};
        table.first_free = handle;
    }
    pthread_mutex_unlock(&table.lock);
    if (!buffer)
        return -EINVAL;

    // The runtime unmaps these addresses next, so nothing may go on watching them.
    if (removed.address) {
        queues_memory_freed(removed.address, removed.storage->label.size);
        doorbell_memory_freed(removed.address, removed.storage->label.size);
    }
    for (unsigned i = 0; i < machine()->count; i++)
        set_mapped(&removed, &machine()->devices[i], false);
    storage_release(removed.storage);
    return 0;
}

struct storage *buffer_storage(uint64_t handle) {
    pthread_mutex_lock(&table.lock);
    struct buffer *buffer = find(handle);
    struct storage *storage = buffer ? buffer->storage : NULL;
    if (storage)
        storage_retain(storage);
    pthread_mutex_unlock(&table.lock);
    return storage;
}

void *buffer_map_to_cpu(off_t offset, void *address, size_t length, int protection, int flags) {
    struct storage *storage = buffer_storage(offset / PAGE_BYTES);
    if (!storage) {
        errno = EINVAL;
        return MAP_FAILED;
    }
    void *mapped = storage_map(storage, address, length, protection, flags);
    storage_release(storage);
    return mapped;
}

int kfd_allocate_memory(void *arguments) {
    struct kfd_allocate_memory *request = arguments;
    const struct device *device = device_by_id(request->gpu_id);
    if (!device || !request->size || request->size > MAX_BUFFER_BYTES)
        return -EINVAL;
    uint64_t size = (request->size + PAGE_BYTES - 1) & -PAGE_BYTES;
    void *user_pointer = (void *)request->mmap_offset;
    // msync() fails on a range with a hole, as pinning does.
    if ((request->flags & KFD_MEMORY_USERPTR) && msync(user_pointer, size, MS_ASYNC) != 0)
        return -EFAULT;
    struct storage *storage;
    int result = storage_create(device, size, request->flags, user_pointer, &storage);
    if (result)
        return result;
    if (sim_settings()->strict && (request->flags & KFD_MEMORY_VRAM) && size <= MAX_JUNK_BYTES)
        junk_fill(storage->host, size, &(uint64_t){sim_settings()->seed ^ request->address});
    request->handle = buffer_create(storage, request->address);
    request->mmap_offset = buffer_mmap_offset(request->handle);
    return request->handle ? 0 : -ENOMEM;
}

int kfd_free_memory(void *arguments) { return buffer_destroy(*(uint64_t *)arguments); }

// The two ioctls have the same arguments.
static int set_mapped_on_gpus(struct kfd_map_memory *request, bool mapped) {
    pthread_mutex_lock(&table.lock);
    struct buffer *buffer = find(request->handle);
    int result = buffer ? 0 : -EINVAL;
    while (result == 0 && request->done < request->count) {
        const struct device *device = device_by_id(request->gpu_ids[request->done]);
        result = device ? set_mapped(buffer, device, mapped) : -EINVAL;
        request->done += result == 0;
    }
    pthread_mutex_unlock(&table.lock);
    return result;
}

int kfd_map_memory(void *arguments) { return set_mapped_on_gpus(arguments, true); }
int kfd_unmap_memory(void *arguments) { return set_mapped_on_gpus(arguments, false); }

int kfd_available_memory(void *arguments) {
    struct kfd_available_memory *request = arguments;
    const struct device *device = device_by_id(request->gpu_id);
    if (!device)
        return -EINVAL;
    request->available = storage_available(device);
    return 0;
}

int kfd_get_dmabuf_info(void *arguments) {
    struct kfd_dmabuf_info *info = arguments;
    struct storage *storage;
    int result = storage_import_descriptor(info->descriptor, &storage);
    if (result)
        return result;
    info->size = storage->label.size;
    info->gpu_id = storage->label.gpu_id;
    info->flags = storage->label.kfd_flags & (KFD_MEMORY_VRAM | KFD_MEMORY_GTT | KFD_MEMORY_PUBLIC);
    info->metadata_size = 0;
    storage_release(storage);
    return 0;
}

int kfd_import_dmabuf(void *arguments) {
    struct kfd_import_dmabuf *request = arguments;
    struct storage *storage;
    int result = storage_import_descriptor(request->descriptor, &storage);
    if (result)
        return result;
    request->handle = buffer_create(storage, request->address);
    return request->handle ? 0 : -ENOMEM;
}

int kfd_export_dmabuf(void *arguments) {
    struct kfd_export_dmabuf *request = arguments;
    struct storage *storage = buffer_storage(request->handle);
    if (!storage)
        return -EINVAL;
    int descriptor = storage_export_descriptor(storage);
    storage_release(storage);
    request->descriptor = descriptor;
    return descriptor < 0 ? descriptor : 0;
}

int kfd_ipc_export(void *arguments) {
    struct kfd_ipc_export *request = arguments;
    struct storage *storage = buffer_storage(request->handle);
    if (!storage)
        return -EINVAL;
    storage->label.runtime_flags = request->flags;
    int result = storage_write_label(storage);
    if (result == 0)
        result = storage_export_handle(storage, request->share_handle);
    storage_release(storage);
    return result;
}

int kfd_ipc_import(void *arguments) {
    struct kfd_ipc_import *request = arguments;
    struct storage *storage;
    int result = storage_import_handle(request->share_handle, &storage);
    if (result)
        return result;
    request->flags = storage->label.runtime_flags;
    request->handle = buffer_create(storage, request->address);
    request->mmap_offset = buffer_mmap_offset(request->handle);
    return request->handle ? 0 : -ENOMEM;
}
