// An option cannot turn the check off: the runtime reads the environment that the process was started with, and a
// program's own __asan_default_options would hide ours. This runs while the runtime can serve no function of libc.
#include "common/link_order.h"

#include <dlfcn.h>
#include <stdbool.h>

#define UNINSTRUMENTED __attribute__((no_sanitize("address", "thread", "undefined")))

typedef int visitor(struct dl_phdr_info *, size_t, void *);
typedef int iterator(visitor *, void *);

extern const ElfW(Ehdr) __ehdr_start __attribute__((visibility("hidden")));
static bool has_started;

struct pass {
    visitor *visit;
    void *context;
    bool wants_self;
};

UNINSTRUMENTED static iterator *next_iterator(void) {
    static iterator *next;
    if (!__atomic_load_n(&next, __ATOMIC_RELAXED))
        __atomic_store_n(&next, (iterator *)dlsym(RTLD_NEXT, "dl_iterate_phdr"), __ATOMIC_RELAXED);
    return __atomic_load_n(&next, __ATOMIC_RELAXED);
}

UNINSTRUMENTED static int visit_some(struct dl_phdr_info *object, size_t size, void *context) {
    const struct pass *pass = context;
    bool is_self = (const char *)object->dlpi_phdr == (const char *)&__ehdr_start + __ehdr_start.e_phoff;
    return is_self == pass->wants_self ? pass->visit(object, size, pass->context) : 0;
}

UNINSTRUMENTED int iterate_with_self_last(visitor *visit, void *context) {
    iterator *next = next_iterator();
    if (__atomic_load_n(&has_started, __ATOMIC_RELAXED))
        return next(visit, context);
    int stopped = next(visit_some, &(struct pass){visit, context, false});
    return stopped ? stopped : next(visit_some, &(struct pass){visit, context, true});
}

// A signal handler that unwinds must not be the first to call dlsym.
__attribute__((constructor)) static void start(void) {
    next_iterator();
    __atomic_store_n(&has_started, true, __ATOMIC_RELAXED);
}
