// The process's GEM objects, by their handles.
#include "sim/driver/gem.h"

#include <errno.h>
#include <pthread.h>
#include <search.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "sim/driver/buffers.h"
#include "sim/driver/mappings.h"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static void *objects;

void gem_reset_after_fork(void) {
    pthread_mutex_init(&lock, NULL);
    objects = NULL;
}

static int compare_handles(const void *left, const void *right) {
    uint32_t a = *(const uint32_t *)left, b = *(const uint32_t *)right;
    return (a > b) - (a < b);
}

int gem_import(const struct device *device, int dma_buf, struct gem_object **result) {
    struct storage *storage;
    if (storage_import_descriptor(dma_buf, &storage) != 0)
        return -EINVAL;
    uint32_t handle = buffer_create(storage, 0);
    struct gem_object *object = handle ? malloc(sizeof *object) : NULL;
    if (object)
        *object = (struct gem_object){.handle = handle, .device = device, .storage = storage};
    pthread_mutex_lock(&lock);
    bool listed = object && tsearch(object, &objects, compare_handles);
    pthread_mutex_unlock(&lock);
    if (!listed) {
        buffer_destroy(handle);
        free(object);
        return -ENOMEM;
    }
    *result = object;
    return 0;
}

int gem_free(struct gem_object *object) {
    pthread_mutex_lock(&lock);
    tdelete(object, &objects, compare_handles);
    pthread_mutex_unlock(&lock);
    for (size_t i = 0; i < object->address_count; i++)
        mapping_remove(object->device, object->addresses[i], object);
    if (object->cpu_mapping)
        munmap(object->cpu_mapping, object->storage->label.size);
    int result = buffer_destroy(object->handle);
    free(object->addresses);
    free(object);
    return result;
}

// Pages with no access stay out of the page tables. Those tables have no write-only page, so it is readable too.
static int map(struct gem_object *object, const struct gem_change *change) {
    if ((change->address | change->offset | change->size) % PAGE_BYTES)
        return -EINVAL;
    uint64_t *addresses = reallocarray(object->addresses, object->address_count + 1, sizeof *addresses);
    if (!addresses)
        return -ENOMEM;
    object->addresses = addresses;
    uint32_t kfd_flags = object->storage->label.kfd_flags & ~(KFD_MEMORY_WRITABLE | KFD_MEMORY_EXECUTABLE);
    kfd_flags |= change->access & GEM_WRITABLE ? KFD_MEMORY_WRITABLE : 0;
    kfd_flags |= change->access & GEM_EXECUTABLE ? KFD_MEMORY_EXECUTABLE : 0;
    int result = 0;
    if (change->access & (GEM_READABLE | GEM_WRITABLE))
        result = mapping_add(object->device, change->address, change->size, object->storage, change->offset, kfd_flags,
                             object);
    if (result == 0)
        addresses[object->address_count++] = change->address;
    return result;
}

static int unmap(struct gem_object *object, uint64_t address) {
    for (size_t i = 0; i < object->address_count; i++)
        if (object->addresses[i] == address) {
            object->addresses[i] = object->addresses[--object->address_count];
            mapping_remove(object->device, address, object);
            return 0;
        }
    return -ENOENT;
}

int gem_change_mapping(const struct device *device, const struct gem_change *change) {
    pthread_mutex_lock(&lock);
    struct gem_object **found = tfind(&change->handle, &objects, compare_handles);
    int result = !found || (*found)->device != device ? -ENOENT
                 : change->operation == GEM_MAP       ? map(*found, change)
                 : change->operation == GEM_UNMAP     ? unmap(*found, change->address)
                                                      : -EINVAL;
    pthread_mutex_unlock(&lock);
    return result;
}
