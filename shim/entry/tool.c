// The tool interface through which ROCr starts and stops the shim.
#include "shim/entry/tool.h"

#include <dlfcn.h>
#include <link.h>
#include <string.h>

#include "shim/entry/report.h"
#include "shim/gpus/gpus.h"
#include "shim/hsa/chips.h"
#include "shim/hsa/copies.h"
#include "shim/hsa/fine_grained.h"
#include "shim/hsa/kernels.h"
#include "shim/hsa/sight.h"
#include "shim/hsa/timeline.h"
#include "shim/imports.h"
#include "shim/settings.h"
#include "shim/trace/trace.h"

static bool on_load(struct api_table *root, uint64_t version, uint64_t failed_count, const char *const *failed) {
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
static void on_unload(void) {
    held_copies_stop();
    timeline_stop();
    hsa_set_up(false);
    fine_grained_stop();
    sight_stop();
    kernels_stop();
    gpus_stop();
}

// Tools start in rising order, so most profilers wrap the shim and see the GPUs that the program sees.
static const uint32_t priority = 1;

void *tool_symbol(void *handle, const char *name) {
    void *symbol = !strcmp(name, "OnLoad")                  ? (void *)on_load
                   : !strcmp(name, "OnUnload")              ? (void *)on_unload
                   : !strcmp(name, "HSA_AMD_TOOL_PRIORITY") ? (void *)&priority
                                                            : NULL;
    struct link_map *map;
    return symbol && !dlinfo(handle, RTLD_DI_LINKMAP, &map) && map->l_ld == _DYNAMIC ? symbol : NULL;
}

static void *choose_dlsym(const char *name, const void *object) {
    (void)object;
    return strcmp(name, "dlsym") ? NULL : (void *)dlsym;
}

// The loader calls this for a lookup that has gone past the hook, as one from under RTLD_DEEPBIND does. ROCr's next
// lookup must not. It may also call this before the shim is relocated, which the pointer to itself tells.
static void (*resolve_priority(void))(void) {
    static const void *volatile self = (const void *)&self;
    const void *rocr = self == (const void *)&self ? library_symbol(&rocr_library, "hsa_init") : NULL;
    if (rocr)
        redirect_imports(rocr, choose_dlsym);
    return (void (*)(void))(const void *)&priority;
}
EXPORTED void HSA_AMD_TOOL_PRIORITY(void) __attribute__((ifunc("resolve_priority")));
