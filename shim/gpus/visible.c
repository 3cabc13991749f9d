// ROCR_VISIBLE_DEVICES. ROCr applies it to the real GPUs before any tool starts, so that `3` would leave none. Where
// GPUs are to be added, the variable is hidden while ROCr starts and applied to the longer list. HIP applies
// HIP_VISIBLE_DEVICES and CUDA_VISIBLE_DEVICES to that list itself.
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "shim/gpus/census.h"
#include "shim/gpus/handles.h"
#include "shim/settings.h"

static const char prefix[] = "ROCR_VISIBLE_DEVICES=";
static THREAD_LOCAL char *taken; // the variable's entry, while this thread starts ROCr without it

const char *visible_devices_taken(void) { return taken ? taken + strlen(prefix) : NULL; }

// Exchanging one pointer is safe beside other threads' getenv, as unsetenv and setenv are not.
static char *exchange_entry(const char *start, char *replacement) {
    for (char **entry = environ; entry && *entry; entry++)
        if (!strncmp(*entry, start, strlen(start)))
            return __atomic_exchange_n(entry, replacement, __ATOMIC_SEQ_CST);
    return NULL;
}

HOOK(rocr, hsa_status_t, hsa_init, (void), ()) {
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static char placeholder[] = "ROCR_VISIBLE_DEVICES_HIDDEN=1";
    pthread_mutex_lock(&lock);
    if (!hsa_is_up() && getenv("ROCR_VISIBLE_DEVICES") && settings()->gpus && count_real_gpus(false) < settings()->gpus)
        taken = exchange_entry(prefix, placeholder);
    hsa_status_t status = NEXT(hsa_init)();
    if (taken) {
        exchange_entry(placeholder, taken);
        taken = NULL;
        // If ROCr did not load the shim, nobody has applied the list.
        if (status == HSA_STATUS_SUCCESS && !hsa_is_up() && REAL(rocr, hsa_shut_down)() == HSA_STATUS_SUCCESS)
            status = NEXT(hsa_init)();
    }
    pthread_mutex_unlock(&lock);
    return status;
}

// An index, or a prefix of exactly one UUID in either case.
static const struct gpu *gpu_named(const char *token, size_t length, const struct gpu *all, unsigned count) {
    if (length > strlen("GPU-") && !strncasecmp(token, "GPU-", strlen("GPU-"))) {
        const struct gpu *found = NULL;
        for (const struct gpu *gpu = all; gpu < all + count; gpu++) {
            if (strncasecmp(gpu->uuid, token, length) != 0 || !strcmp(gpu->uuid, "GPU-XX"))
                continue;
            if (found)
                return NULL;
            found = gpu;
        }
        return found;
    }
    char *end;
    long index = strtol(token, &end, 0);
    return length && end == token + length && index >= 0 && index < count ? &all[index] : NULL;
}

// The list ends at the first entry that is bad or repeated.
unsigned choose_visible(const char *list, const struct gpu *all, unsigned count, const struct gpu **chosen) {
    unsigned chosen_count = 0;
    for (; !list && chosen_count < count; chosen_count++)
        chosen[chosen_count] = &all[chosen_count];
    while (list && *list) {
        list += strspn(list, " \t\r\n");
        size_t whole = strcspn(list, ","), length = whole;
        while (length && strchr(" \t\r\n", list[length - 1]))
            length--;
        const struct gpu *gpu = gpu_named(list, length, all, count);
        for (unsigned index = 0; index < chosen_count; index++)
            gpu = chosen[index] == gpu ? NULL : gpu;
        if (!gpu)
            break;
        chosen[chosen_count++] = gpu;
        list += whole + (list[whole] == ',');
    }
    return chosen_count;
}
