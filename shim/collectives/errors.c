// The text of an error, for the log and for ncclGetLastError. RCCL keeps one text for the process, and so does the
// shim. RCCL's is the later one if it has changed since the shim's was written.
#include "shim/collectives/errors.h"

#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "shim/log.h"

THREAD_LOCAL struct hook *nccl_call;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static char own_text[512], rccl_text_then[1024];

static const char *rccl_text(void) {
    __typeof__(ncclGetLastError) *ask = REAL(rccl, ncclGetLastError);
    return (void *)ask == (void *)rccl_library.absent ? "" : ask(NULL);
}

void report_error(const char *format, ...) {
    char cause[384];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(cause, sizeof cause, format, arguments);
    va_end(arguments);
    log_warn("collectives: %s", cause);
    const char *theirs = rccl_text();
    pthread_mutex_lock(&lock);
    snprintf(own_text, sizeof own_text, "rocshim: %s", cause);
    snprintf(rccl_text_then, sizeof rccl_text_then, "%s", theirs);
    pthread_mutex_unlock(&lock);
}

const char *last_own_error(void) {
    const char *theirs = rccl_text();
    pthread_mutex_lock(&lock);
    bool is_last = *own_text && strncmp(theirs, rccl_text_then, sizeof rccl_text_then - 1) == 0;
    pthread_mutex_unlock(&lock);
    return is_last ? own_text : NULL;
}
