// AQL queues, and KFD's ioctls for them. Errors are negative errno values.
#pragma once

#include "sim/driver/kfd_abi.h"
#include "sim/driver/machine.h"

struct queue_activity {
    bool progressed; // a packet was started
    bool polling;    // a queue waits for a value in memory
};

// Starts every packet that can start.
struct queue_activity queues_advance(void);

// Stops the queues that live in this range.
void queues_memory_freed(uint64_t address, uint64_t size);

int kfd_create_queue(void *arguments);
int kfd_destroy_queue(void *arguments);
int kfd_update_queue(void *arguments);
int kfd_set_cu_mask(void *arguments);
int kfd_allocate_queue_gws(void *arguments);

void queues_reset_after_fork(void);
