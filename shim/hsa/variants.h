// The rewritten forms of a kernel. Each is made at the first launch that needs it, and so is each refusal.
#pragma once

#include "shim/hsa/kernels.h"
#include "shim/hsa/pools.h"
#include "shim/ledger.h"

struct needs {
    struct emu_spill spill;
    const struct pool *pool; // NULL without a spill
    bool atomics;
    bool keep_occupancy;
    uint32_t stack_size;    // 0 unless the kernel's stack is dynamic
    uint32_t requested_lds; // for the log
};

struct variant {
    const void *_Atomic owner; // its pool, or its kernel if it has none; NULL while the record is free
    uint32_t lds_size, real_lds, cut, stack_size;
    bool atomics, keep_occupancy;
    uint64_t handle; // the new kernel_object; 0 if the kernel was refused
    uint32_t added_private_size, added_lds;
    bool may_read_dynamic_size;
    struct ledger_entry *entry;
    hsa_executable_t executable;
    hsa_code_object_reader_t reader;
    void *image; // ROCr and debuggers read it for as long as it is loaded
    struct variant *next_of_kernel, *next, **link;
};

// Takes no lock once the variant exists. Returns NULL, and fills `refusal`, only for a failure that may pass, such as
// a lack of memory. The kernel's metadata must have been read.
const struct variant *variant_for(const struct chip *chip, struct kernel *kernel, const struct needs *needs,
                                  struct emu_refusal *refusal);

void variants_drop_kernel(struct kernel *kernel);
void variants_drop_pool(const struct pool *pool);
