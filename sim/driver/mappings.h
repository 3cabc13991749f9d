// Changes to the GPUs' page tables; sim/address_space.h reads them. Errors are negative errno values.
#pragma once

#include "sim/driver/storage.h"

// Maps `size` bytes of `storage`, from `offset` on. A mapping keeps its storage alive. `owner` is only compared.
// `kfd_flags` gives the permissions and the coherence.
int mapping_add(const struct device *device, uint64_t address, uint64_t size, struct storage *storage, uint64_t offset,
                uint32_t kfd_flags, const void *owner);

// Removes the mapping that `owner` made at `address`.
int mapping_remove(const struct device *device, uint64_t address, const void *owner);

void mappings_reset_after_fork(void);
