// The list of unknown things. It only grows, so readers take no lock.
#include "shim/unknowns.h"

#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "shim/log.h"

static char names[MOST_UNKNOWNS][120];
static atomic_uint count;

const char *unknown_at(unsigned index) { return index < count ? names[index] : NULL; }

void note_unknown(const char *consequence, const char *format, ...) {
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    char name[sizeof *names];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(name, sizeof name, format, arguments);
    va_end(arguments);
    pthread_mutex_lock(&lock);
    unsigned index = 0;
    while (index < count && strcmp(names[index], name) != 0)
        index++;
    bool added = index == count && index < MOST_UNKNOWNS;
    if (added) {
        strcpy(names[index], name);
        count++;
    }
    pthread_mutex_unlock(&lock);
    if (added)
        log_warn("unknown to this version of the shim: %s; %s", name, consequence);
}
