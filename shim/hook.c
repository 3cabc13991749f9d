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

struct address_search {
    uintptr_t address;
    const char *file; // its path
    size_t position;  // in the order of loading
};

bool object_holds(const struct dl_phdr_info *object, uintptr_t address) {
    for (const ElfW(Phdr) *segment = object->dlpi_phdr; segment < object->dlpi_phdr + object->dlpi_phnum; segment++)
        if (segment->p_type == PT_LOAD && address - object->dlpi_addr - segment->p_vaddr < segment->p_memsz)
            return true;
    return false;
}

static int match_address(struct dl_phdr_info *object, size_t size, void *context) {
    (void)size;
    struct address_search *search = context;
    if (object_holds(object, search->address)) {
        search->file = object->dlpi_name;
        return 1;
    }
    search->position++;
    return 0;
}

static struct address_search object_holding(const void *address) {
    struct address_search search = {.address = (uintptr_t)address};
    dl_iterate_phdr(match_address, &search);
    return search;
}

static const char *file_holding(const void *address) { return object_holding(address).file; }

bool address_is_in(const void *address, const char *const *stems) {
    const char *file = file_holding(address);
    if (!file && traced_caller) // the trace's libffi is private, and so in no list
        file = file_holding(traced_caller);
    for (; file && *stems; stems++)
        if (has_stem(file_name(file), *stems))
            return true;
    return false;
}

struct later_object {
    size_t position; // among those that were loaded after the shim
    const char *shim;
    char path[PATH_MAX];
};

static int match_later_object(struct dl_phdr_info *object, size_t size, void *context) {
    (void)size;
    struct later_object *search = context;
    if (search->shim) {
        search->shim = object->dlpi_name == search->shim ? NULL : search->shim;
        return 0;
    }
    return !search->position-- && snprintf(search->path, sizeof search->path, "%s", object->dlpi_name) > 0;
}

// Only objects after the shim count: an earlier preload would call the shim again. A NULL `path` means any.
static void *namesake_in(const char *path, const char *name) {
    const char *shim = file_holding((void *)namesake_in);
    const struct hook *hook = hook_named(name);
    struct later_object search;
    for (size_t position = 0;; position++) {
        search.position = position, search.shim = shim;
        if (!dl_iterate_phdr(match_later_object, &search))
            return NULL;
        void *handle = !path || !strcmp(path, search.path) ? dlopen(search.path, RTLD_LAZY | RTLD_NOLOAD) : NULL;
        void *found = handle ? look_up(handle, name) : NULL;
        if (handle)
            dlclose(handle);
        if (found && (!hook || found != hook->wrapper))
            return found;
    }
}

// The global scope comes first, unless its function was loaded only after the importer had been bound to another.
void *function_without_shim(const void *importer, const char *name) {
    int saved_errno = errno;
    struct address_search object = object_holding(importer);
    void *global = look_up(RTLD_NEXT, name), *linked = object.file ? namesake_in(object.file, name) : NULL;
    size_t position = object_holding(global).position;
    bool came_late = position > object.position && position > object_holding(linked).position;
    errno = saved_errno;
    return linked && (!global || came_late) ? linked : global;
}

void *function_anywhere(const char *name) { return namesake_in(NULL, name); }

// With the library absent, a call of its function is meant for a namesake, such as a stub or NVIDIA's NCCL, that was
// opened with RTLD_LOCAL. It is looked for anew each time, since it depends on the caller and may be unloaded.
static void *find_namesake(const struct hook *hook) {
    const void *caller = hook->library->caller();
    if (!caller)
        return NULL;
    int saved_errno = errno;
    const char *path = file_holding(caller);
    void *found = path ? namesake_in(path, hook->name) : NULL;
    found = found ? found : namesake_in(NULL, hook->name);
    errno = saved_errno;
    return found;
}

void *hook_find_own(struct hook *hook) {
    void *own = library_symbol(hook->library, hook->name);
    bool is_absent = !own && !library_is_loaded(hook->library);
    if (is_absent)
        own = look_up(RTLD_NEXT, hook->name); // under a file name that we do not know
    if (own)
        return hook->own = own;
    own = is_absent ? find_namesake(hook) : NULL;
    return own ? own : (void *)hook->library->absent;
}

static bool is_in_later_copy(const struct hook *hook, const void *function) {
    return address_is_in(function, (const char *const[]){hook->library->stem, NULL}) &&
           function != library_symbol(hook->library, hook->name);
}

// Another version of the library may have been opened with RTLD_GLOBAL since the caller was bound to the first one.
static bool is_latecomer(const struct hook *hook, const void *next) {
    const void *own = library_symbol(hook->library, hook->name);
    if (!own || !is_in_later_copy(hook, next))
        return false;
    int saved_errno = errno;
    const char *caller = file_holding(hook->library->caller());
    bool links_first = caller && namesake_in(caller, hook->name) == own;
    errno = saved_errno;
    return links_first;
}

void *hook_find_next(struct hook *hook) {
    void *next = look_up(RTLD_NEXT, hook->name);
    if (next && !is_latecomer(hook, next))
        return hook->next = next;
    next = hook_own(hook);
    hook->next = hook->own;
    return next;
}

struct copy_count {
    const char *stem;
    unsigned count;
};

static int count_copy(struct dl_phdr_info *object, size_t size, void *context) {
    (void)size;
    struct copy_count *copies = context;
    copies->count += has_stem(file_name(object->dlpi_name), copies->stem);
    return copies->count > 1;
}

static bool has_later_copy(const struct hooked_library *library) {
    return dl_iterate_phdr(count_copy, &(struct copy_count){library->stem, 0});
}

// The global scope comes first, as it does for the loader.
void *hook_in_later_copy(const struct hook *hook, const void *importer) {
    if (!has_later_copy(hook->library))
        return NULL;
    int saved_errno = errno;
    const char *path = file_holding(importer);
    void *linked = path ? namesake_in(path, hook->name) : NULL;
    void *global = look_up(RTLD_NEXT, hook->name);
    errno = saved_errno;
    return linked && (!global || global == linked) && is_in_later_copy(hook, linked) ? linked : NULL;
}

bool any_library_has_later_copy(void) {
    const struct hooked_library *previous = NULL;
    for (struct hook **hook = __start_rocshim_hooks; hook < __stop_rocshim_hooks; previous = (*hook++)->library)
        if ((*hook)->library != previous && has_later_copy((*hook)->library))
            return true;
    return false;
}
