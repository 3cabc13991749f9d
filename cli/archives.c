// Looks where HIP does: in ROCM_KPACK_PATH alone if that is set, or else in ROCM_KPACK_PATH_PREFIX and then at the
// marker's paths, which start from the folder that really holds the host file.
#include "cli/archives.h"

#include <limits.h>

#include "cli/cli.h"

struct search {
    glob_t *found;
    struct text *places;
    bool out_of_memory;
};

static void look_at(struct search *search, struct span folder, struct span path) {
    struct text pattern = {0};
    const char *name = (const char *)path.bytes, *gpu = memmem(name, path.size, KPACK_ANY_GPU, strlen(KPACK_ANY_GPU));
    size_t before = gpu ? (size_t)(gpu - name) : path.size;
    glob_quote(&pattern, (const char *)folder.bytes, folder.size);
    glob_quote(&pattern, name, before);
    if (gpu) {
        text_printf(&pattern, "gfx*");
        glob_quote(&pattern, gpu + strlen(KPACK_ANY_GPU), path.size - before - strlen(KPACK_ANY_GPU));
    }
    search->out_of_memory |= pattern.truncated || glob(pattern.data, search->found->gl_pathc ? GLOB_APPEND : 0, NULL,
                                                       search->found) == GLOB_NOSPACE;
    text_printf(search->places, "%s%.*s", search->places->length ? " or " : "", (int)path.size, name);
    text_free(&pattern);
}

// Returns whether the variable names any.
static bool look_at_variable(struct search *search, const char *variable) {
    bool any = false;
    struct span no_folder = {(const uint8_t *)"", 0};
    for (const char *entry = getenv(variable); entry && *(entry += strspn(entry, ":")); any = true) {
        size_t length = strcspn(entry, ":");
        look_at(search, no_folder, (struct span){(const uint8_t *)entry, length});
        text_printf(search->places, " (%s)", variable);
        entry += length;
    }
    return any;
}

bool find_archives(const char *host_path, const struct kpack_marker *marker, glob_t *found, struct text *places) {
    char host[PATH_MAX];
    struct search search = {found, .places = places};
    *found = (glob_t){0};
    if (look_at_variable(&search, "ROCM_KPACK_PATH"))
        return !search.out_of_memory;
    look_at_variable(&search, "ROCM_KPACK_PATH_PREFIX");
    size_t folder_length = realpath(host_path, host) ? (size_t)(strrchr(host, '/') + 1 - host) : 0;
    for (const struct span *path = marker->paths; path < marker->paths + marker->path_count; path++)
        look_at(&search, (struct span){(const uint8_t *)host, path->bytes[0] == '/' ? 0 : folder_length}, *path);
    return !search.out_of_memory;
}
