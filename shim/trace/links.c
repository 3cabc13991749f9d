// Traces direct links, by pointing the HIP imports of each loaded object at closures. Exporting all of HIP's names
// would do too, but would cost every call a jump with the trace off.
#include <string.h>

#include "shim/imports.h"
#include "shim/loader.h"
#include "shim/trace/trace.h"

bool trace_is_on;

// HSA's calls are traced in its table, which does not exist before hsa_init.
static void *choose_closure(const char *name, const void *object) {
    return !strncmp(name, "hsa_", 4) && strcmp(name, "hsa_init") != 0 ? NULL : trace_closure(name, NULL, object);
}

void trace_new_objects(void) {
    static _Atomic unsigned long long loads_seen;
    unsigned long long loads = loader_load_count();
    if (atomic_exchange(&loads_seen, loads) != loads)
        redirect_imports(NULL, choose_closure);
}

void trace_start(void) {
    __atomic_store_n(&trace_is_on, true, __ATOMIC_RELAXED);
    trace_new_objects();
}
