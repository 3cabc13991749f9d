// Kernels that were built for a sibling of their chip. Each of their launches comes to the packet hook's editor, which
// checks its workgroup against the chip's registers and counts it.
#pragma once

#include "shim/hsa/chips.h"
#include "shim/hsa/kernels.h"

// The sibling whose code may be loaded on a chip, given the settings and whether launches are seen; or NULL.
const struct isa_target *sibling_in_use(const struct chip *chip);
void sibling_announce(const struct chip *chip, const char *holder);

// Settles the `sibling_verdict` of a kernel that has a `built_for`, and passes any other. It may read the code, so
// hold no lock.
bool sibling_judge(struct kernel *kernel, struct emu_refusal *refusal);

#define ROCPRIM_KERNELS "_ZN7rocprim"

// A host that holds the sibling's rocPRIM kernels has been told that name, or would be told the chip's own.
void sibling_note_rocprim(const struct chip *chip, bool sees_siblings_name);

// Whether a launch of a judged kernel has the registers that it needs, and was shaped for the code that it runs.
bool sibling_admits(const struct chip *chip, const struct kernel *kernel, uint64_t work_items,
                    struct emu_refusal *refusal);

static inline bool needs_mending(const struct kernel *kernel) { return kernel->sibling_verdict == NEEDS_MENDING; }

// After barriers_examine().
static inline bool may_run_unchanged(const struct kernel *kernel) {
    bool suits_chip = kernel->built_for ? kernel->sibling_verdict == RUNS_UNCHANGED : kernel->sink != NULL;
    return kernel->code_is_sound || (suits_chip && !kernel->needs_barrier_waits);
}

void sibling_count_unchanged(const struct chip *chip, struct kernel *kernel, uint32_t lds_size);
