// GEM objects: storage that one render node has imported, and where that GPU has it mapped. Errors are negative errno
// values.
#pragma once

#include "sim/driver/storage.h"

enum { GEM_MAP = 1, GEM_UNMAP = 2 };
enum { GEM_READABLE = 1 << 1, GEM_WRITABLE = 1 << 2, GEM_EXECUTABLE = 1 << 3 };

struct gem_object {
    uint32_t handle; // first, as the key of a search; it is also a buffer's handle
    const struct device *device;
    struct storage *storage; // held by `handle`
    void *cpu_mapping;
    uint64_t *addresses; // where it is mapped on the GPU
    size_t address_count;
};

struct gem_change {
    uint32_t handle, padding, operation, access;
    uint64_t address, offset, size;
};

int gem_import(const struct device *device, int dma_buf, struct gem_object **result);
int gem_free(struct gem_object *object);

// Maps or unmaps a part of one of this device's objects.
int gem_change_mapping(const struct device *device, const struct gem_change *change);

void gem_reset_after_fork(void);
