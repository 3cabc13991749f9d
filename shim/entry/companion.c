// The `getenv` hook. A Python that is starting, and nobody else, finds the companion's folder in front of PYTHONPATH.
// In the environment itself the folder would defeat a Makefile's `PYTHONPATH ?= src`.
//
// Embedded or not, CPython asks for PYTHONMALLOCSTATS just before it asks for PYTHONPATH, and no other program does.
#include "shim/entry/companion.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>

#include "common/text.h"
#include "shim/entry/companion_folder.h"
#include "shim/hook.h"
#include "shim/imports.h"

// A malloc that is still starting may ask before the constructor has run, when dlsym is not safe to call.
static char *(*next_getenv)(const char *name) = secure_getenv;
static THREAD_LOCAL bool python_is_asking;
static atomic_bool python_was_found;

// The first call is the constructor's at the latest, while a relative path in LD_PRELOAD still leads here.
static const char *own_library(void) {
    static char path[PATH_MAX]; // on the heap it would be in every leak report
    Dl_info self;
    if (!*path && !(dladdr((void *)own_library, &self) && realpath(self.dli_fname, path)))
        *path = '\0';
    return *path ? path : NULL;
}

// PYTHONPATH cannot hold a colon, so such a folder is named by a descriptor. That and the list last as long as Python.
static char *with_companion(char *list) {
    char folder[PATH_MAX];
    struct text longer = {0};
    if (!own_library() || !find_companion(own_library(), folder))
        return list;
    if (strchr(folder, ':'))
        text_printf(&longer, "/proc/self/fd/%d", open(folder, O_PATH | O_CLOEXEC));
    else
        text_printf(&longer, "%s", folder);
    if (list && *list)
        text_printf(&longer, ":%s", list);
    static char *_Atomic kept __attribute__((used)); // in sight of a leak checker
    kept = longer.data;
    return longer.truncated ? list : longer.data;
}

UNINSTRUMENTED static char *getenv_hooked(const char *name) {
    __auto_type next = __atomic_load_n(&next_getenv, __ATOMIC_RELAXED);
    if (!next) // an ifunc's resolver asks before the shim is relocated, when libc has no environment either
        return NULL;
    char *value = next(name);
    if (name[0] != 'P' || name[1] != 'Y') {
        python_is_asking = false;
    } else if (!strcmp(name, "PYTHONMALLOCSTATS")) {
        python_is_asking = python_was_found = true;
    } else if (python_is_asking && !strcmp(name, "PYTHONPATH")) {
        int saved_errno = errno;
        python_is_asking = false;
        value = with_companion(value);
        errno = saved_errno;
    }
    return value;
}
EXPORTED char *getenv(const char *name) __attribute__((alias("getenv_hooked")));

static void *choose_getenv(const char *name, const void *object) {
    (void)object;
    return strcmp(name, "getenv") ? NULL : (void *)getenv_hooked;
}

void companion_look_into(void *handle) {
    static void *_Atomic last_handle;
    if (python_was_found || atomic_exchange(&last_handle, handle) == handle)
        return;
    int saved_errno = errno;
    const void *python = look_up(handle, "Py_Initialize");
    if (python)
        redirect_imports(python, choose_getenv);
    errno = saved_errno;
}

void companion_start(void) {
    void *next = look_up(RTLD_NEXT, "getenv");
    if (next)
        __atomic_store_n(&next_getenv, (__typeof__(next_getenv))next, __ATOMIC_RELAXED);
    own_library();
}
