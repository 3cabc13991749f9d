// Finds and opens the HIP runtime.
#include <dlfcn.h>
#include <limits.h>
#include <link.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cli/doctor/doctor.h"

struct hip hip;

static void *open_anywhere(void) {
    static const char *const names[] = {"libamdhip64.so.7", "libamdhip64.so.6"};
    const char *roots[] = {NULL, getenv("ROCM_PATH"), getenv("CONDA_PREFIX"), "/opt/rocm"};
    for (size_t root = 0; root < sizeof roots / sizeof *roots; root++) {
        for (size_t name = 0; name < sizeof names / sizeof *names && (!root || roots[root]); name++) {
            char path[PATH_MAX];
            snprintf(path, sizeof path, "%s%s%s", root ? roots[root] : "", root ? "/lib/" : "", names[name]);
            void *library = dlopen(path, RTLD_NOW);
            if (library)
                return library;
        }
    }
    return NULL;
}

// dlopen looks for a bare name on the library path alone, and not in the current folder.
static void *open_named(const char *name) {
    char path[PATH_MAX];
    void *library = dlopen(name, RTLD_NOW);
    return library || strchr(name, '/') || !realpath(name, path) ? library : dlopen(path, RTLD_NOW);
}

const char *hip_open(const char *path, const char **why) {
    void *library = path ? open_named(path) : open_anywhere();
    struct link_map *map;
    if (!library || dlinfo(library, RTLD_DI_LINKMAP, (void *)&map)) {
        *why = path ? dlerror()
                    : "no libamdhip64 of ROCm 6 or 7 is on the library path or under $ROCM_PATH, $CONDA_PREFIX or "
                      "/opt/rocm; name it with --hip";
        return NULL;
    }
    *why = NULL;
#define LOOK_UP(name) *why = (hip.name = dlsym(library, #name)) ? *why : "the library lacks " #name;
    HIP_FUNCTIONS(LOOK_UP)
    return *why ? NULL : map->l_name;
}
