// Looks for the loader among this thread's callers, since libc does not say who holds its lock.
#include "shim/loader.h"

#include <execinfo.h>
#include <link.h>
#include <stddef.h>

#include "shim/hook.h"

enum { MOST_FRAMES = 128 };

// When the process starts, the loader runs constructors without its lock, and has no caller.
bool loader_is_held(void) {
    static const char *const loader[] = {"ld-linux-x86-64", NULL}, *const libc[] = {"libc", NULL};
    void *frames[MOST_FRAMES];
    int count = backtrace(frames, MOST_FRAMES);
    for (int index = 1; index < count; index++)
        if (address_is_in(frames[index - 1], loader) && address_is_in(frames[index], libc))
            return true;
    return false;
}

static int count_loads(struct dl_phdr_info *info, size_t size, void *loads) {
    (void)size;
    *(unsigned long long *)loads = info->dlpi_adds;
    return 1;
}

unsigned long long loader_load_count(void) {
    unsigned long long loads = 0;
    dl_iterate_phdr(count_loads, &loads);
    return loads;
}
