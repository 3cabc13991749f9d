// Finds the libraries and functions behind the hooks. Nothing here loads a library that the program has not.
#include "shim/hook.h"

#include <dlfcn.h>
#include <errno.h>
#include <limits.h>
#include <link.h>
#include <stdio.h>
#include <string.h>

THREAD_LOCAL const void *traced_caller;

extern struct hook *__start_rocshim_hooks[] __attribute__((weak, visibility("hidden")));
extern struct hook *__stop_rocshim_hooks[] __attribute__((weak, visibility("hidden")));

UNINSTRUMENTED dlsym_function *next_dlsym(void) {
    static dlsym_function *next;
    dlsym_function *found = __atomic_load_n(&next, __ATOMIC_RELAXED);
    if (!found) {
        found = (dlsym_function *)dlvsym(RTLD_NEXT, "dlsym", "GLIBC_2.2.5");
        __atomic_store_n(&next, found, __ATOMIC_RELAXED);
    }
    return found;
}

// It does without strcmp, which a sanitizer that is still starting cannot serve.
UNINSTRUMENTED struct hook *hook_named(const char *name) {
    for (struct hook **hook = __start_rocshim_hooks; hook < __stop_rocshim_hooks; hook++)
        for (size_t at = 0; (*hook)->name[at] == name[at]; at++)
            if (!name[at])
                return *hook;
    return NULL;
}

static const char *file_name(const char *path) {
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

static bool has_stem(const char *file, const char *stem) {
    size_t length = strlen(stem);
    return !strncmp(file, stem, length) && (file[length] == '.' || file[length] == '-');
}

struct library_search {
    const char *stem;
    char path[PATH_MAX];
};

static int match_library(struct dl_phdr_info *object, size_t size, void *context) {
    (void)size;
    struct library_search *search = context;
    if (!has_stem(file_name(object->dlpi_name), search->stem))
        return 0;
    snprintf(search->path, sizeof search->path, "%s", object->dlpi_name);
    return 1;
}

// The handle is never closed, so a function once found stays valid.
static void *library_handle(struct hooked_library *library) {
    if (!library->handle) {
        struct library_search search = {.stem = library->stem};
        if (dl_iterate_phdr(match_library, &search))
            library->handle = dlopen(search.path, RTLD_LAZY | RTLD_NOLOAD);
    }
    return library->handle;
}

bool library_is_loaded(struct hooked_library *library) { return library_handle(library); }

void *look_up(void *handle, const char *name) {
    void *symbol = next_dlsym()(handle, name);
    if (!symbol)
        dlerror();
    return symbol;
}

void *library_symbol(struct hooked_library *library, const char *name) {
    int saved_errno = errno;
    void *handle = library_handle(library);
    void *symbol = handle ? look_up(handle, name) : NULL;
    errno = saved_errno;
    return symbol;
}

void *hook_find_own(struct hook *hook) {
    void *own = library_symbol(hook->library, hook->name);
    if (!own && !library_is_loaded(hook->library))
        own = look_up(RTLD_NEXT, hook->name); // under a file name that we do not know
    if (!own)
        return (void *)hook->library->absent;
    return hook->own = own;
}

void *hook_find_next(struct hook *hook) {
    void *next = look_up(RTLD_NEXT, hook->name);
    if (!next)
        next = hook_own(hook);
    if (next != (void *)hook->library->absent)
        hook->next = next;
    return next;
}

struct address_search {
    uintptr_t address;
    const char *file;
};

static int match_address(struct dl_phdr_info *object, size_t size, void *context) {
    (void)size;
    struct address_search *search = context;
    for (const ElfW(Phdr) *segment = object->dlpi_phdr; segment < object->dlpi_phdr + object->dlpi_phnum; segment++)
        if (segment->p_type == PT_LOAD && search->address - object->dlpi_addr - segment->p_vaddr < segment->p_memsz) {
            search->file = file_name(object->dlpi_name);
            return 1;
        }
    return 0;
}

static const char *file_holding(const void *address) {
    struct address_search search = {(uintptr_t)address, NULL};
    dl_iterate_phdr(match_address, &search);
    return search.file;
}

bool address_is_in(const void *address, const char *const *stems) {
    const char *file = file_holding(address);
    if (file && traced_caller && has_stem(file, "libffi"))
        file = file_holding(traced_caller);
    for (; file && *stems; stems++)
        if (has_stem(file, *stems))
            return true;
    return false;
}
