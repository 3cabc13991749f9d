// Managed memory: the program's own pages, which KFD's SVM ioctl opens to GPUs at their CPU addresses.
#pragma once

#include "sim/address_space.h"

int kfd_svm(void *arguments);

bool managed_find(unsigned gpu, uint64_t address, struct memory_region *region);

// The program has unmapped these bytes.
void managed_forget(uintptr_t start, size_t size);

void managed_reset_after_fork(void);
