// For GPUs whose bus to the host has no atomics: the memory on which they drop every atomic, and the kernels' reports
// of having aimed one there. On any GPU a guard also takes the reports of calls that leave the emulation. See
// emu/atomics/guard.c.
#pragma once

#include "shim/hsa/chips.h"

// Returns whether any GPU has such a bus.
bool guards_start(void);
void guards_stop(void);

bool guards_are_needed_on(const struct chip *chip);

// Says what lies at some addresses now. `owner` is the GPU that has the memory, or NULL for the host.
void guards_set(uint64_t start, uint64_t size, bool fine_grained, const struct chip *owner);

// NULL if it could not be allocated, or has had no room for some range.
const struct emu_guard *guard_of(const struct chip *chip);

// Turns the kernels' reports into refusals, which HIP's next wait returns.
void guards_collect(void);
