// Finds the companion by its place beside this library. A library in /tmp/build must not run /tmp/python, which anybody
// can make, so the companion counts only if those who can write it could replace the library too.
#include "shim/entry/companion_folder.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/text.h"
#include "shim/log.h"

enum { LEVELS = 3 }; // the library, its folder and the folder above

struct writers {
    uid_t owners[LEVELS];
    mode_t others; // S_IWGRP and S_IWOTH
};

// In a sticky folder, the right to write is no right to replace.
static struct writers writers_of(const char *library) {
    struct writers writers = {0};
    char storage[PATH_MAX];
    struct text path = text_in(storage, sizeof storage);
    text_printf(&path, "%s", library);
    struct stat status;
    for (unsigned level = 0; level < LEVELS && !stat(storage, &status); level++) {
        writers.owners[level] = status.st_uid;
        writers.others |= status.st_mode & S_ISVTX ? 0 : status.st_mode & (S_IWGRP | S_IWOTH);
        *strrchr(storage, '/') = '\0'; // the root becomes "", which ends the loop
    }
    return writers;
}

static bool is_trusted(const struct stat *status, const struct writers *writers) {
    bool has_known_owner = !status->st_uid || status->st_uid == geteuid();
    for (unsigned level = 0; level < LEVELS; level++)
        has_known_owner |= status->st_uid == writers->owners[level];
    return has_known_owner && (S_ISLNK(status->st_mode) || !(status->st_mode & (S_IWGRP | S_IWOTH) & ~writers->others));
}

// `parts` lead from `place` to the files that Python runs first. The folder above is already among the writers'.
static bool holds_companion(const char *library, const char *place, char folder[PATH_MAX]) {
    static const char *const parts[] = {"",
                                        "/python",
                                        "/python/rocshim_companion",
                                        "/python/rocshim_companion/__init__.py",
                                        "/python/boot",
                                        "/python/boot/sitecustomize.py"};
    struct writers writers = writers_of(library);
    char storage[PATH_MAX];
    bool trusted = true;
    for (size_t index = !strcmp(place, ".."); index < sizeof parts / sizeof *parts; index++) {
        struct text path = text_in(storage, sizeof storage);
        struct stat link, file;
        text_printf(&path, "%.*s/%s%s", (int)(strrchr(library, '/') - library), library, place, parts[index]);
        if (path.truncated || lstat(storage, &link) || stat(storage, &file))
            return false;
        trusted = trusted && is_trusted(&link, &writers) && is_trusted(&file, &writers);
    }
    *strrchr(storage, '/') = '\0';
    if (!trusted)
        log_early_warning("Python starts without the companion: another user owns or can write %s or the files beside "
                          "it; give them the owner and mode of %s",
                          storage, library);
    return trusted && realpath(storage, folder);
}

// Installed, or else in a checkout.
bool find_companion(const char *library, char folder[PATH_MAX]) {
    return holds_companion(library, "rocshim", folder) || holds_companion(library, "..", folder);
}
