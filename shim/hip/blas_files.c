// rocBLAS and hipBLASLt find their kernels' files by the device's name, and their tables admit a kernel only under that
// name. So a library that has files for the sibling alone is told the sibling's name. It loads them as modules.
#include <dlfcn.h>
#include <glob.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "shim/hip/hip.h"
#include "shim/hsa/siblings.h"

enum verdict { NOT_LOOKED, OWN_NAME, SIBLINGS_NAME };

static struct library {
    const char *file, *folder, *variable;
    _Atomic enum verdict verdicts[MOST_CHIPS]; // a library must get one answer for good
} libraries[] = {
    {"librocblas", "rocblas", "ROCBLAS_TENSILE_LIBPATH", {0}},
    {"libhipblaslt", "hipblaslt", "HIPBLASLT_TENSILE_LIBPATH", {0}},
};

static void quote(char *pattern, const char *path, size_t length) {
    for (size_t at = 0; at < length && at < PATH_MAX; at++) {
        if (strchr("\\*?[]{},", path[at]))
            *pattern++ = '\\';
        *pattern++ = path[at];
    }
    *pattern = '\0';
}

// A pattern for the folders in which some build of the library looks. Debian's has its version in the path.
static bool name_folders(const struct library *library, char *pattern, size_t room) {
    const char *chosen = getenv(library->variable);
    if (chosen) {
        quote(pattern, chosen, strlen(chosen));
        return true;
    }
    Dl_info file;
    const char *name = dladdr(traced_caller ?: HOOK_CALLER(hip), &file) ? strrchr(file.dli_fname, '/') : NULL;
    if (!name)
        return false;
    const char *version = strstr(name, ".so.");
    quote(pattern, file.dli_fname, name - file.dli_fname);
    size_t used = strlen(pattern);
    snprintf(pattern + used, room - used, "/{.,{.,..}/%s{,/%ld*},{..,../..}/Tensile}/library", library->folder,
             version ? strtol(version + strlen(".so."), NULL, 10) : 0);
    return true;
}

// A chip may have a folder of its own, or only its name in those of the files.
static bool has_files(const char *folders, const struct isa_target *target) {
    char *pattern;
    glob_t found;
    if (asprintf(&pattern, "%s/*%s*", folders, target->name) < 0)
        return false;
    bool has = !glob(pattern, GLOB_BRACE | GLOB_NOSORT, NULL, &found);
    if (has)
        globfree(&found);
    free(pattern);
    return has;
}

static enum verdict look(const struct library *library, const struct chip *chip) {
    char folders[2 * PATH_MAX + 128];
    if (!name_folders(library, folders, sizeof folders) || has_files(folders, chip->target) ||
        has_files(folders, isa_target_for_mach(chip->target->generic_mach)) ||
        !has_files(folders, isa_sibling_of(chip->target)))
        return OWN_NAME;
    sibling_announce(chip, library->file);
    return SIBLINGS_NAME;
}

bool caller_has_only_siblings_blas_files(const struct chip *chip) {
    for (struct library *library = libraries; library < libraries + sizeof libraries / sizeof *libraries; library++) {
        if (!address_is_in(HOOK_CALLER(hip), (const char *const[]){library->file, NULL}))
            continue;
        _Atomic enum verdict *verdict = &library->verdicts[chip->index];
        if (*verdict == NOT_LOOKED)
            *verdict = look(library, chip);
        return *verdict == SIBLINGS_NAME;
    }
    return false;
}
