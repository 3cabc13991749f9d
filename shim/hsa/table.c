// The tool interface through which ROCr starts and stops the shim.
#include "shim/hsa/table.h"

#include <stddef.h>

#include "shim/collectives/copy_order.h"
#include "shim/gpus/gpus.h"
#include "shim/hsa/chips.h"
#include "shim/hsa/fine_grained.h"
#include "shim/hsa/kernels.h"
#include "shim/hsa/sight.h"
#include "shim/hsa/timeline.h"
#include "shim/log.h"
#include "shim/report.h"
#include "shim/trace/trace.h"

DEFINE_HOOKED_LIBRARY(rocr, "libhsa-runtime64", HSA_STATUS_ERROR_NOT_INITIALIZED);

struct api_version {
    uint32_t major, bytes, step, reserved;
};

struct api_table {
    struct api_version version;
    void *slots[];
};

// The root table's slots point to the others.
enum { ROOT_CORE, ROOT_AMD, ROOT_FINALIZER, ROOT_IMAGE, ROOT_TOOLS, ROOT_SAMPLING };
enum { ROOT_MAJOR = 3, FUNCTIONS_MAJOR = 2 };

void *hsa_functions[SLOT_COUNT];
hsa_ven_amd_loader_1_01_pfn_t hsa_loader;
static void **places[SLOT_COUNT];
static struct api_table *amd_table;
static atomic_bool up;

static void **place_in(struct api_table *table, size_t index) {
    return table && offsetof(struct api_table, slots) + index * sizeof(void *) < table->version.bytes
               ? &table->slots[index]
               : NULL;
}

static struct api_table *table_in(struct api_table *root, size_t index) {
    return place_in(root, index) ? root->slots[index] : NULL;
}

static void find_slots(struct api_table *root) {
    static const signed char layout[] = {
#define TABLE(name) ROOT_##name,
#define SLOT(name) -1,
#include "shim/hsa/slots.def"
#undef TABLE
#undef SLOT
    };
    struct api_table *table = NULL;
    for (size_t row = 0, slot = 0, index = 0; row < sizeof layout; row++) {
        if (layout[row] >= 0) {
            table = table_in(root, layout[row]);
            index = 0;
        } else {
            places[slot] = place_in(table, index++);
            hsa_functions[slot] = places[slot] ? *places[slot] : NULL;
            slot++;
        }
    }
}

// A new major version may have moved the slots.
static bool layout_is_known(struct api_table *root) {
    if (root->version.major != ROOT_MAJOR)
        return false;
    struct api_table *core = table_in(root, ROOT_CORE), *amd = table_in(root, ROOT_AMD);
    return core && amd && core->version.major == FUNCTIONS_MAJOR && amd->version.major == FUNCTIONS_MAJOR;
}

void *hsa_replace(enum hsa_slot slot, void *function) {
    void *before = hsa_functions[slot] ? *places[slot] : NULL;
    if (before)
        *places[slot] = function;
    return before;
}

void **hsa_amd_place(size_t index) { return place_in(amd_table, index); }

bool hsa_is_up(void) { return up; }

const char *hsa_status_text(hsa_status_t status) {
    const char *text = NULL;
    return HSA(hsa_status_string)(status, &text) == HSA_STATUS_SUCCESS && text ? text : "unknown HSA error";
}

static void trace_slots(void) {
    static const char names[][56] = {
#define TABLE(name)
#define SLOT(name) #name,
#include "shim/hsa/slots.def"
#undef TABLE
#undef SLOT
    };
    trace_start();
    for (enum hsa_slot slot = 0; slot < SLOT_COUNT; slot++)
        if (hsa_functions[slot] && slot != SLOT_hsa_init)
            hsa_replace(slot, trace_closure(names[slot], *places[slot], NULL));
}

// Tools start in rising order, so most profilers wrap the shim and see the GPUs that the program sees.
EXPORTED const uint32_t HSA_AMD_TOOL_PRIORITY = 1;

EXPORTED bool OnLoad(struct api_table *root, uint64_t version, uint64_t failed_count, const char *const *failed) {
    (void)version, (void)failed_count, (void)failed;
    if (!layout_is_known(root)) {
        log_warn("this HSA runtime's API table is of an unknown version (%u); nothing is emulated",
                 root->version.major);
        return false;
    }
    find_slots(root);
    amd_table = table_in(root, ROOT_AMD);
    HSA(hsa_system_get_major_extension_table)(HSA_EXTENSION_AMD_LOADER, 1, sizeof hsa_loader, &hsa_loader);
    chips_find();
    // Innermost first: all but the virtual GPUs see only real agents.
    if (sight_start())
        kernels_start();
    copy_order_start();
    gpus_start();
    timeline_start();
    report_start();
    if (settings()->log == LOG_LEVEL_TRACE)
        trace_slots();
    fine_grained_start();
    up = true;
    return true;
}

// ROCr restores the table itself, and frees what was made through it.
EXPORTED void OnUnload(void) {
    timeline_stop();
    up = false;
    fine_grained_stop();
    sight_stop();
    kernels_stop();
    gpus_stop();
}
