// Kernels go by name: that is all that HIP's handle and a packet share, and it holds for each device's copy.
#include "shim/hsa/promises.h"

#include <pthread.h>
#include <search.h>
#include <stdlib.h>
#include <string.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static void *names;
static bool for_all;

static int compare_names(const void *one, const void *other) { return strcmp(one, other); }

static bool add_name(const char *name) {
    char *copy = strdup(name);
    if (copy && tsearch(copy, &names, compare_names))
        return true;
    free(copy);
    return false;
}

void promise_note(const char *kernel_name) {
    pthread_mutex_lock(&lock);
    for_all |= !kernel_name || !(tfind(kernel_name, &names, compare_names) || add_name(kernel_name));
    pthread_mutex_unlock(&lock);
}

bool promise_was_made(const char *kernel_name) {
    pthread_mutex_lock(&lock);
    bool made = for_all || tfind(kernel_name, &names, compare_names);
    pthread_mutex_unlock(&lock);
    return made;
}
