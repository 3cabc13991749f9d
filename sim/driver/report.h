// What the simulator says about a dispatch. `name` may be NULL.
#pragma once

#include "sim/driver/kernel_names.h"

void report_fault(const struct dispatch *dispatch, const struct kernel_name *name);

// Says, once in a process, that strict mode spares such kernels.
void report_unchecked(const struct kernel_name *name);

// Zeroed `lds_bins` for free(), if the dispatch's line is to have them; or NULL.
_Atomic uint64_t *report_lds_bins(const struct dispatch *dispatch);

// Appends the dispatch's line to ROCSIM_STATS, if that is set.
void report_stats(const struct dispatch *dispatch, const struct kernel_name *name);
