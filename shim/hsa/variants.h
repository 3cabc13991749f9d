// The loaded forms of a kernel: a rewrite, placed beside one original and for one pool. Each is made at the first
// launch that needs it, and so is each refusal.
#pragma once

#include "shim/hsa/kernels.h"
#include "shim/hsa/pools.h"
#include "shim/ledger.h"

struct needs {
    struct emu_recipe recipe;
    const struct pool *pool; // NULL without a spill
    uint32_t requested_lds;  // for the log
};

struct variant {
    const void *_Atomic owner; // its pool, or its kernel if it has none; NULL while the record is free
    const struct kernel *kernel;
    struct emu_recipe recipe;
    uint64_t handle;                 // the new kernel_object; 0 if the kernel was refused
    const struct emu_result *result; // of its rewrite
    struct ledger_entry *entry;
    hsa_executable_t executable;
    hsa_code_object_reader_t reader;
    void *image; // ROCr and debuggers read it for as long as it is loaded
    struct variant *next_of_kernel, *next, **link;
};

// Takes no lock once the variant exists, and may rewrite until then, so none may be held. Returns NULL, and fills
// `refusal`, only for a failure that may pass, such as a lack of memory. The kernel's metadata must have been read.
const struct variant *variant_for(const struct chip *chip, struct kernel *kernel, const struct needs *needs,
                                  struct emu_refusal *refusal);

// Visits the variant with this kernel_object, if there is one and the lock can be had by the deadline.
void variants_visit(uint64_t handle, void (*visit)(const struct variant *variant), const struct timespec *deadline);

void variants_drop_kernel(struct kernel *kernel);
void variants_drop_pool(const struct pool *pool);

// No packet may be being edited, and no launch of those variants under way.
void variants_drop_if(bool (*is_outdated)(const struct emu_recipe *recipe));
