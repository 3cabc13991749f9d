// Traces direct links, by pointing the HIP imports of each loaded object at closures. Exporting all of HIP's names
// would do too, but would cost every call a jump with the trace off.
#include <link.h>
#include <string.h>

#include "shim/imports.h"
#include "shim/trace/trace.h"

bool trace_is_on;

// HSA's calls are traced in its table, which does not exist before hsa_init.
static void *choose_closure(const char *name, const void *object) {
    return !strncmp(name, "hsa_", 4) && strcmp(name, "hsa_init") != 0 ? NULL : trace_closure(name, NULL, object);
}

static int count_loads(struct dl_phdr_info *info, size_t size, void *loads) {
    (void)size;
    *(unsigned long long *)loads = info->dlpi_adds;
    return 1;
}

void trace_new_objects(void) {
    static _Atomic unsigned long long loads_seen;
    unsigned long long loads = 0;
    dl_iterate_phdr(count_loads, &loads);
    if (atomic_exchange(&loads_seen, loads) != loads)
        redirect_imports(NULL, choose_closure);
}

void trace_start(void) {
    __atomic_store_n(&trace_is_on, true, __ATOMIC_RELAXED);
    trace_new_objects();
}
