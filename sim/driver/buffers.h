// Buffers: this process's handles to storage, and KFD's memory ioctls. Errors are negative errno values.
#pragma once

#include <sys/types.h>

#include "sim/driver/kfd_abi.h"
#include "sim/driver/storage.h"

// Takes over the caller's reference to `storage`, also when it fails and returns 0. `address` is where KFD maps it.
uint32_t buffer_create(struct storage *storage, uint64_t address);
int buffer_destroy(uint64_t handle);

// A new reference to the buffer's storage, or NULL.
struct storage *buffer_storage(uint64_t handle);

// What a program passes to mmap() on a render node, and that call's answer.
static inline uint64_t buffer_mmap_offset(uint32_t handle) { return handle * PAGE_BYTES; }
void *buffer_map_to_cpu(off_t offset, void *address, size_t length, int protection, int flags);

int kfd_allocate_memory(void *arguments);
int kfd_free_memory(void *arguments);
int kfd_map_memory(void *arguments);
int kfd_unmap_memory(void *arguments);
int kfd_available_memory(void *arguments);
int kfd_get_dmabuf_info(void *arguments);
int kfd_import_dmabuf(void *arguments);
int kfd_export_dmabuf(void *arguments);
int kfd_ipc_import(void *arguments);
int kfd_ipc_export(void *arguments);

void buffers_reset_after_fork(void);
