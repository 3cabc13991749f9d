// Whether the program holds memory on which some GPUs drop atomics, and so whether a kernel's need emulating.
//
// A pointer can reach a kernel through any chain of loads, so all such memory counts as reachable by every kernel.
#pragma once

#include "shim/hsa/chips.h"
#include "shim/hsa/kernels.h"
#include "shim/hsa/modules.h"

// The kinds of atomic (enum emu_atomics) that the memory held at present can drop.
extern _Atomic unsigned atomics_at_risk;

// kernel->droppable_atomics has the kinds in its low half, and in its high half the modules_generation that they hold
// for.
unsigned kernel_survey_atomics(const struct chip *chip, struct kernel *kernel);

static inline unsigned kernel_atomics_at_risk(const struct chip *chip, struct kernel *kernel, unsigned at_risk) {
    if (!at_risk)
        return 0;
    uint64_t kinds = atomic_load_explicit(&kernel->droppable_atomics, memory_order_relaxed);
    return (kinds >> 32 != modules_generation ? kernel_survey_atomics(chip, kernel) : kinds) & at_risk;
}

const struct emu_scan *kernel_scan(const struct chip *chip, struct kernel *kernel);

// False only if the kernel's atomics use no loaded pointer, and none of these arguments leads to such memory.
bool kernel_may_reach_fine_grained(const struct chip *chip, struct kernel *kernel, const void *arguments);

// True only if that is known without reading the kernel.
static inline bool kernel_is_known_safe(const struct kernel *kernel, unsigned at_risk) {
    if (!at_risk)
        return true;
    uint64_t kinds = atomic_load_explicit(&kernel->droppable_atomics, memory_order_relaxed);
    return kinds >> 32 == modules_generation && !(kinds & at_risk);
}

// `pointer` may be any number. If it lies in an allocation that can be copied from, that goes to `allocation`, which
// may be NULL.
bool fine_grained_may_lie_at(void *pointer, struct emu_range *allocation);

// The program has been given this memory. If it is fine-grained, it counts until ROCr frees or unlocks it. It may
// wait for launches: see under_way.h.
void fine_grained_note(const void *pointer);

// While this is set, what the thread allocates through HIP is the shim's own, and does not count.
extern THREAD_LOCAL bool thread_allocates_for_shim;

// The program has fine-grained memory whose end cannot be seen. ROCr need not be up yet.
void fine_grained_note_for_good(void);

// It tells HIP's own allocations by their caller, so it must be the last to hook the table.
void fine_grained_start(void);
void fine_grained_stop(void);
