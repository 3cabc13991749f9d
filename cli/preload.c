// Finds the two libraries that belong to this program, and puts them into LD_PRELOAD.
#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "cli/cli.h"
#include "cli/plain_path.h"
#include "emu/isa/chip_list.h"

#define SHIM "librocshim.so"
#define SIMULATOR "librocsim.so"

// An installed command knows its libraries' folder, as a path from its own.
#ifndef ROCSHIM_LIBRARY_FOLDER
#define ROCSHIM_LIBRARY_FOLDER "../lib"
#endif

const char *own_path(void) {
    static char path[PATH_MAX];
    if (realpath("/proc/self/exe", path))
        return path;
    complain("cannot find this program's own file: %s", strerror(errno));
    return NULL;
}

static bool find_library(const char *name, char path[PATH_MAX]) {
    static const char *const places[] = {".", ROCSHIM_LIBRARY_FOLDER, "../lib", "../lib/x86_64-linux-gnu", "../lib64"};
    const char *self = own_path();
    if (!self)
        return false;
    int folder_length = (int)(strrchr(self, '/') - self);
    for (size_t index = 0; index < sizeof places / sizeof *places; index++) {
        char storage[PATH_MAX];
        struct text candidate = text_in(storage, sizeof storage);
        text_printf(&candidate, "%.*s/%s/%s", folder_length, self, places[index], name);
        if (!candidate.truncated && realpath(candidate.data, path))
            return true;
    }
    complain("cannot find %s in %.*s or in the lib folder beside it", name, folder_length, self);
    return false;
}

static void append_entry(struct text *list, const char *entry, size_t length) {
    text_printf(list, "%s%.*s", list->length ? " " : "", (int)length, entry);
}

static bool set_variable(const char *name, struct text *value) {
    bool set = !value->truncated && !(value->length ? setenv(name, value->data, true) : unsetenv(name));
    text_free(value);
    if (!set)
        complain("cannot set %s: out of memory", name);
    return set;
}

bool append_to_variable(const char *name, const char *entries) {
    const char *old = getenv(name) ? getenv(name) : "";
    struct text value = {0};
    text_printf(&value, "%s%s%s", old, *old ? ":" : "", entries);
    return set_variable(name, &value);
}

static bool append_library(struct text *list, const char *name) {
    char path[PATH_MAX];
    if (!find_library(name, path) || !make_path_plain(path))
        return false;
    append_entry(list, path, strlen(path));
    return true;
}

// An entry may end in a version, as in librocshim.so.0.
static bool names(const char *entry, size_t length, const char *library) {
    const char *slash = memrchr(entry, '/', length);
    return !strncmp(slash ? slash + 1 : entry, library, strlen(library));
}

bool preloads_simulator(void) {
    const char *list = getenv("LD_PRELOAD");
    return list && strstr(list, SIMULATOR);
}

// Given a wrong list, the simulator shows no GPU, and many test suites then skip everything and pass.
bool can_simulate(const char *list) {
    struct isa_chip_list chips = isa_chip_list(list);
    return chips.count || !complain("--sim: %s", chips.problem);
}

// Other libraries stay in front. The shim comes before the simulator, whose files it edits.
bool preload(bool shim, const char *sim) {
    struct text list = {0}, simulator = {0};
    for (const char *entry = getenv("LD_PRELOAD"); entry && *(entry += strspn(entry, " :"));) {
        size_t length = strcspn(entry, " :");
        if (names(entry, length, SIMULATOR) && !simulator.length)
            text_append(&simulator, entry, length);
        else if (!names(entry, length, SIMULATOR) && !names(entry, length, SHIM))
            append_entry(&list, entry, length);
        entry += length;
    }
    bool found = !shim || append_library(&list, SHIM);
    if (simulator.length)
        append_entry(&list, simulator.data, simulator.length);
    else if (sim)
        found = found && append_library(&list, SIMULATOR);
    text_free(&simulator);
    if (sim)
        setenv("ROCSIM_GPUS", sim, true);
    return set_variable("LD_PRELOAD", &list) && found;
}
