// The bytes behind a buffer, which several buffers and processes may share. Errors are negative errno values.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "sim/driver/machine.h"

// What every process that shares a storage knows about it.
struct storage_label {
    uint64_t magic;
    uint64_t size;
    uint32_t kfd_flags;
    uint32_t gpu_id;
    uint32_t runtime_flags; // ROCr's own, which an IPC export hands to each import
    uint32_t metadata_size; // libdrm's, likewise
    uint32_t metadata[64];
};

struct storage {
    struct storage_label label;
    uint8_t *host; // NULL for doorbells and registers, which no kernel may reach

    // Private to storage.c.
    struct arena *arena; // NULL when the bytes are the program's own
    uint64_t offset;
    unsigned references;
    bool shared;
    bool charged;         // counts against its GPU's memory
    uint64_t released_at; // the last ticket given out before its release
    struct storage *next_shared, *next_released;
};

// `user_pointer` is used with the USERPTR flag.
int storage_create(const struct device *device, uint64_t size, uint32_t kfd_flags, void *user_pointer,
                   struct storage **result);
void storage_retain(struct storage *storage);
void storage_release(struct storage *storage);
uint64_t storage_available(const struct device *device);

// Like mmap(), errno included.
void *storage_map(const struct storage *storage, void *address, size_t length, int protection, int flags);

// Returns a dma-buf descriptor, which keeps the bytes alive.
int storage_export_descriptor(struct storage *storage);
int storage_import_descriptor(int descriptor, struct storage **result);

// An IPC handle is valid while the process that made it holds the storage.
int storage_export_handle(struct storage *storage, uint32_t handle[4]);
int storage_import_handle(const uint32_t handle[4], struct storage **result);

// Publishes a change to the label, and fetches the changes of other processes.
int storage_write_label(struct storage *storage);
void storage_read_label(struct storage *storage);

// While a ticket is held, no storage that was alive when it was taken loses its host mapping.
struct storage_ticket {
    uint64_t number;
    struct storage_ticket *older, *newer;
};

void storage_take_ticket(struct storage_ticket *ticket);
void storage_return_ticket(struct storage_ticket *ticket);

void storage_reset_after_fork(void);
