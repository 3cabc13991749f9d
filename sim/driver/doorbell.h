// The thread that notices new packets.
#pragma once

#include <sys/types.h>

#include "sim/driver/machine.h"

// The offset in /dev/kfd of a GPU's doorbell pages.
static inline uint64_t doorbell_mmap_offset(const struct device *device) {
    return (UINT64_C(1) + device->gpu.index) << 48;
}

// Starts the thread unless it runs. Returns 0 or a negative errno value.
int doorbell_start(void);

void doorbell_mapped(off_t offset, void *address, size_t length);
void doorbell_memory_freed(uint64_t address, uint64_t size);

// Tells the thread that a queue now waits for something that rings no doorbell.
void doorbell_poll_needed(void);

// Cuts short a long pause between polls.
void doorbell_hint(void);

void doorbell_reset_after_fork(void);
