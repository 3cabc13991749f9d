// Which kernels get the waits that their barriers lack.
#pragma once

#include "shim/hsa/kernels.h"

// Settles the kernel's `needs_barrier_waits` and `code_is_sound`. It may read its code, so hold no lock.
void barriers_examine(struct kernel *kernel);
