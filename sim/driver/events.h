// KFD's events, on which host threads sleep. Errors are negative errno values.
#pragma once

#include "sim/driver/kfd_abi.h"
#include "sim/driver/machine.h"

void event_set(uint32_t id);

// Sets the events on which ROCr waits for page faults.
void events_report_memory_fault(const struct device *device, uint64_t address, bool read_only);

int kfd_create_event(void *arguments);
int kfd_destroy_event(void *arguments);
int kfd_set_event(void *arguments);
int kfd_reset_event(void *arguments);
int kfd_wait_events(void *arguments);

void events_reset_after_fork(void);
