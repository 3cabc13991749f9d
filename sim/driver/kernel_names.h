// Which code is loaded, and what its kernels are called. The caller holds the lock of all queues.
#pragma once

#include "sim/dispatch.h"

struct kernel_name {
    unsigned references;
    unsigned gpu;
    uint64_t kernel_object, code_generation;
    uint64_t load_address; // of its code object; 0 if there is none
    uint64_t origins;      // the address of its origin map, if it is a rewritten kernel; else 0
    bool internal;         // a copy or fill kernel of ROCr or HIP
    bool xnack;            // its code object is built for XNACK on or "any"
    bool hand_written;
    bool left_empty; // rocPRIM's instance for one chip, in code for a generic target
    char text[];
};

uint64_t code_generation(void);
void code_changed(void);

// Returns a reference, or NULL when memory runs out. A kernel without a symbol is named by its address.
struct kernel_name *kernel_name_find(const struct dispatch *dispatch);
void kernel_name_release(struct kernel_name *name);

void kernel_names_reset_after_fork(void);
