// The loader binds everyone to the shim's exports, which lead to the first copy alone. A handle from another copy means
// nothing there, so that copy and its users are bound past the hooks.
//
// A hook cannot choose by its caller: a tail call leaves no trace of one, and each launch would pay.
#include "shim/later_copies.h"

#include <errno.h>
#include <stddef.h>

#include "shim/hook.h"
#include "shim/imports.h"
#include "shim/loader.h"

static void *choose_later_copy(const char *name, const void *object) {
    const struct hook *hook = hook_named(name);
    return hook ? hook_in_later_copy(hook, object) : NULL;
}

// Threads that race each do the work, so none goes on before it is done.
void later_copies_rebind(void) {
    static _Atomic unsigned long long loads_seen;
    int saved_errno = errno;
    unsigned long long loads = loader_load_count();
    if (loads != loads_seen && any_library_has_later_copy())
        redirect_all_calls(choose_later_copy);
    loads_seen = loads;
    errno = saved_errno;
}

// A lookup that misses allocates, and an allocator may itself be looking for libc's: hence once for a handle.
void later_copies_look_into(void *handle) {
    static void *_Atomic last_handle;
    int saved_errno = errno;
    if (atomic_exchange(&last_handle, handle) != handle && look_up(handle, "hipInit"))
        later_copies_rebind();
    errno = saved_errno;
}
