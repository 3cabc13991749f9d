// The tool interface through which ROCr starts and stops the shim.
#include "shim/entry/report.h"
#include "shim/gpus/gpus.h"
#include "shim/hsa/chips.h"
#include "shim/hsa/copies.h"
#include "shim/hsa/fine_grained.h"
#include "shim/hsa/kernels.h"
#include "shim/hsa/sight.h"
#include "shim/hsa/timeline.h"
#include "shim/settings.h"
#include "shim/trace/trace.h"

// Tools start in rising order, so most profilers wrap the shim and see the GPUs that the program sees.
EXPORTED const uint32_t HSA_AMD_TOOL_PRIORITY = 1;

EXPORTED bool OnLoad(struct api_table *root, uint64_t version, uint64_t failed_count, const char *const *failed) {
    (void)version, (void)failed_count, (void)failed;
    if (!hsa_take_table(root))
        return false;
    chips_find();
    // Innermost first: all but the virtual GPUs see only real agents.
    if (sight_start())
        kernels_start();
    copy_calls_start();
    gpus_start();
    timeline_start();
    report_start();
    if (settings()->log == LOG_LEVEL_TRACE)
        trace_slots();
    fine_grained_start();
    hsa_set_up(true);
    return true;
}

// ROCr restores the table itself, and frees what was made through it.
EXPORTED void OnUnload(void) {
    held_copies_stop();
    timeline_stop();
    hsa_set_up(false);
    fine_grained_stop();
    sight_stop();
    kernels_stop();
    gpus_stop();
}
