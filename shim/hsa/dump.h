// ROCSHIM_DUMP: the original and the rewritten code objects, with their listings. Unless it is set, all this does
// nothing.
#pragma once

#include "shim/hsa/rewrites.h"

void dump_start(void);

// `placed` is the object that was loaded, or NULL after a refusal.
void dump_rewrite(const struct kernel *kernel, const struct rewrite *rewrite, const void *placed);

// Of one executable, or with NULL of all.
void dump_forget(const hsa_executable_t *executable);
