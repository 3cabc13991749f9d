// Finds and replaces the slots of the API table.
#include "shim/hsa/table.h"

#include <stddef.h>

#include "shim/log.h"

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

void *hsa_current(enum hsa_slot slot) { return hsa_functions[slot] ? *places[slot] : NULL; }

void *hsa_replace(enum hsa_slot slot, void *function) {
    void *before = hsa_current(slot);
    if (before)
        *places[slot] = function;
    return before;
}

void **hsa_amd_place(size_t index) { return place_in(amd_table, index); }

bool hsa_is_up(void) { return up; }
void hsa_set_up(bool is_up) { up = is_up; }

const char *hsa_status_text(hsa_status_t status) {
    const char *text = NULL;
    return HSA(hsa_status_string)(status, &text) == HSA_STATUS_SUCCESS && text ? text : "unknown HSA error";
}

bool hsa_take_table(struct api_table *root) {
    if (!layout_is_known(root)) {
        log_warn("this HSA runtime's API table is of an unknown version (%u); nothing is emulated",
                 root->version.major);
        return false;
    }
    find_slots(root);
    amd_table = table_in(root, ROOT_AMD);
    HSA(hsa_system_get_major_extension_table)(HSA_EXTENSION_AMD_LOADER, 1, sizeof hsa_loader, &hsa_loader);
    return true;
}
