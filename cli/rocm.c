// AMD's wheels put a ROCm tree at site-packages/_rocm_sdk_core, with only the sonames of its libraries. The search
// starts no Python: a command may have none, and `run` would pay for it each time. packaging/find-rocm does the same
// for the build.
#include "cli/rocm.h"

#include <fnmatch.h>
#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cli/cli.h"

#define CORE "/_rocm_sdk_core*"
#define IN_PREFIX "/lib{,64}/python3*/{site,dist}-packages" CORE

bool hip_in(const char *folder, size_t length, char hip[PATH_MAX]) {
    for (int number = NEWEST_HIP; number >= OLDEST_HIP; number--)
        if (snprintf(hip, PATH_MAX, "%.*s/" HIP_LIBRARY "%d", (int)length, folder, number) < PATH_MAX &&
            !access(hip, F_OK))
            return true;
    return false;
}

bool rocm_at(const char *root, struct rocm *rocm) {
    char folder[PATH_MAX + sizeof "/lib"];
    if (!root || !realpath(root, rocm->root))
        return false;
    rocm->from_pip = !fnmatch("_rocm_sdk_*", basename(rocm->root), 0);
    return hip_in(folder, snprintf(folder, sizeof folder, "%s/lib", rocm->root), rocm->hip);
}

// Where several versions of Python have one, the last by name is taken.
static bool wheel_at(const char *folder, size_t length, const char *below, struct rocm *rocm) {
    struct text pattern = {0};
    glob_t roots = {0};
    bool found = false;
    glob_quote(&pattern, folder, length);
    text_printf(&pattern, "%s", below);
    if (!pattern.truncated && !glob(pattern.data, GLOB_BRACE, NULL, &roots))
        for (size_t index = roots.gl_pathc; index && !found; index--)
            found = rocm_at(roots.gl_pathv[index - 1], rocm);
    globfree(&roots);
    text_free(&pattern);
    return rocm->from_pip = found;
}

static bool wheel_below(const char *folder, const char *below, struct rocm *rocm) {
    return folder && *folder && wheel_at(folder, strlen(folder), below, rocm);
}

// The wheel of the environment whose bin folder this is. Nearly every command lives in one of the system's folders, so
// those tell nothing, and wait until last. A sticky folder such as /tmp is no environment: anyone can put a library
// there.
static bool wheel_beside(const char *folder, size_t length, struct rocm *rocm) {
    char path[PATH_MAX], prefix[PATH_MAX];
    struct stat status;
    if (snprintf(path, sizeof path, "%.*s/..", (int)length, folder) >= PATH_MAX || !realpath(path, prefix) ||
        stat(prefix, &status) || status.st_mode & S_ISVTX)
        return false;
    bool shared = !strcmp(prefix, "/") || !strcmp(prefix, "/usr") || !strcmp(prefix, "/usr/local");
    return !shared && wheel_below(prefix, IN_PREFIX, rocm);
}

static bool wheel_of_program(const char *program, struct rocm *rocm) {
    return program && wheel_beside(program, strrchr(program, '/') - program, rocm);
}

static bool wheel_on_list(const char *variable, bool of_programs, struct rocm *rocm) {
    for (const char *entry = getenv(variable); entry && *(entry += strspn(entry, ":"));) {
        size_t length = strcspn(entry, ":");
        if (of_programs ? wheel_beside(entry, length, rocm) : wheel_at(entry, length, CORE, rocm))
            return true;
        entry += length;
    }
    return false;
}

// A venv's python is a link out of the venv, and pipx's commands are links into one, so both paths count.
bool rocm_find(const char *program, struct rocm *rocm) {
    char resolved[PATH_MAX];
    const char *user = getenv("PYTHONUSERBASE");
    return rocm_at(getenv("ROCM_PATH"), rocm) || wheel_on_list("PYTHONPATH", false, rocm) ||
           wheel_of_program(program, rocm) || wheel_below(getenv("VIRTUAL_ENV"), IN_PREFIX, rocm) ||
           (program && wheel_of_program(realpath(program, resolved), rocm)) || wheel_on_list("PATH", true, rocm) ||
           wheel_below(getenv("CONDA_PREFIX"), IN_PREFIX, rocm) || wheel_of_program(own_path(), rocm) ||
           (user ? wheel_below(user, IN_PREFIX, rocm) : wheel_below(getenv("HOME"), "/.local" IN_PREFIX, rocm)) ||
           wheel_below("/usr/local", IN_PREFIX, rocm) || wheel_below("/usr", IN_PREFIX, rocm);
}
