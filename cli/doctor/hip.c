// Finds and opens the HIP runtime.
#include <dlfcn.h>
#include <link.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cli/cli.h"
#include "cli/doctor/doctor.h"
#include "cli/rocm.h"

struct hip hip;

static bool find_on_library_path(char path[PATH_MAX]) {
    for (const char *entry = getenv("LD_LIBRARY_PATH"); entry && *(entry += strspn(entry, ":;"));) {
        size_t length = strcspn(entry, ":;");
        if (hip_in(entry, length, path))
            return true;
        entry += length;
    }
    return false;
}

static void *open_by_soname(void) {
    void *library = NULL;
    for (int number = NEWEST_HIP; number >= OLDEST_HIP && !library; number--) {
        char name[32];
        snprintf(name, sizeof name, HIP_LIBRARY "%d", number);
        library = dlopen(name, RTLD_NOW);
    }
    return library;
}

// What the user chose comes before what the system has. A file that is there and does not load ends the search, since
// a report on another ROCm would mislead. `path` is left empty if there is none.
static void *open_anywhere(char path[PATH_MAX]) {
    struct rocm rocm;
    if (find_on_library_path(path))
        return dlopen(path, RTLD_NOW);
    bool chosen = rocm_find(NULL, &rocm);
    void *library = chosen ? NULL : open_by_soname();
    *path = '\0';
    if (library || !(chosen || rocm_at(getenv("CONDA_PREFIX"), &rocm) || rocm_at("/opt/rocm", &rocm)))
        return library;
    return dlopen(memcpy(path, rocm.hip, PATH_MAX), RTLD_NOW);
}

bool hip_prepare_path(void) {
    char path[PATH_MAX];
    struct rocm rocm;
    if (find_on_library_path(path) || !rocm_find(NULL, &rocm) || strpbrk(rocm.hip, ":;$"))
        return true;
    *strrchr(rocm.hip, '/') = '\0';
    return append_to_variable("LD_LIBRARY_PATH", rocm.hip);
}

// dlopen looks for a bare name on the library path alone, and not in the current folder.
static void *open_named(const char *name) {
    char path[PATH_MAX];
    void *library = dlopen(name, RTLD_NOW);
    return library || strchr(name, '/') || !realpath(name, path) ? library : dlopen(path, RTLD_NOW);
}

const char *hip_open(const char *path, const char **why) {
    static char failure[2 * PATH_MAX];
    char found[PATH_MAX] = "";
    void *library = path ? open_named(path) : open_anywhere(found);
    struct link_map *map;
    if (!library || dlinfo(library, RTLD_DI_LINKMAP, (void *)&map)) {
        const char *error = dlerror();
        snprintf(failure, sizeof failure, "%s does not load: %s", path ? path : found, error ? error : "");
        *why = path || *found ? failure
                              : "no libamdhip64 of ROCm 6 or later is on the library path, in a Python environment, or "
                                "under $ROCM_PATH, $CONDA_PREFIX or /opt/rocm; name it with --hip";
        return NULL;
    }
    *why = NULL;
#define LOOK_UP(name) *why = (hip.name = dlsym(library, #name)) ? *why : "the library lacks " #name;
    HIP_FUNCTIONS(LOOK_UP)
    return *why ? NULL : map->l_name;
}

bool rocm_release(const char *library, char release[RELEASE_BYTES]) {
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%.*s../.info/version", (int)(basename(library) - library), library);
    FILE *file = fopen(path, "re");
    if (!file)
        return false;
    bool read = fscanf(file, "%63s", release) == 1;
    fclose(file);
    return read;
}
