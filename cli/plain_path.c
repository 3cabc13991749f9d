// The links lie in a folder of this user's, and each is named after its target, so all runs share them.
#include "cli/plain_path.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cli/cli.h"

static uint64_t fnv_hash(const char *text) {
    uint64_t hash = UINT64_C(0xcbf29ce484222325);
    for (; *text; text++)
        hash = (hash ^ (unsigned char)*text) * UINT64_C(0x100000001b3);
    return hash;
}

// Whoever can change the link chooses the code that every descendant runs.
static bool link_in(const char *base, const char *below, const char *target, struct text *link) {
    struct stat status;
    text_printf(link, "%s%s/rocshim-links-%u", base ? base : "", below, geteuid());
    if (!base || *base != '/' || link->truncated || strpbrk(link->data, LOADER_MARKS))
        return false;
    mkdir(link->data, 0755);
    if (lstat(link->data, &status) || !S_ISDIR(status.st_mode) || status.st_uid != geteuid() ||
        status.st_mode & (S_IWGRP | S_IWOTH))
        return false;
    text_printf(link, "/%016" PRIx64, fnv_hash(target));
    return !link->truncated && (!symlink(target, link->data) || is_same_file(link->data, target));
}

bool make_path_plain(char path[PATH_MAX]) {
    if (!strpbrk(path, LOADER_MARKS))
        return true;
    const char *places[][2] = {
        {getenv("XDG_CACHE_HOME"), ""}, {getenv("HOME"), "/.cache"}, {getenv("TMPDIR"), ""}, {"/tmp", ""}};
    char folder[PATH_MAX], storage[PATH_MAX];
    const char *file = strrchr(path, '/');
    snprintf(folder, sizeof folder, "%.*s", (int)(file - path), path);
    for (size_t index = 0; index < sizeof places / sizeof *places; index++) {
        struct text link = text_in(storage, sizeof storage);
        if (!link_in(places[index][0], places[index][1], folder, &link))
            continue;
        text_printf(&link, "%s", file);
        if (!link.truncated)
            return memcpy(path, storage, link.length + 1);
    }
    return !complain(
        "the loader cannot take the path %s, and no link to it can be made in ~/.cache, TMPDIR or /tmp: move "
        "it to a path without spaces, ':', ';' and '$'",
        path);
}
