// Reads the environment into `struct settings`. A value that makes no sense gets a warning and the default.
#include "shim/settings.h"

#include <errno.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "shim/log.h"

static struct settings current;
static const char *canonical[MOST_SETTINGS];
static atomic_bool ready;
static __thread bool reading; // a warning from read_all comes back for the log's settings

static void warn_misspelt(const char *name, const char *nearest) {
    log_warn("%s is not a setting and is ignored; did you mean %s?", name, nearest);
}

// These values are valid and stay in force, but are seldom what was meant.
static void warn_unlikely(void) {
    if (current.lds && current.lds < 1024)
        log_warn("ROCSHIM_LDS is %u bytes; did you mean %uK?", current.lds, current.lds);
    if (current.trace_filter && current.log != LOG_LEVEL_TRACE)
        log_warn("ROCSHIM_TRACE has no effect without ROCSHIM_LOG=trace");
}

static void read_all(void) {
    int saved_errno = errno;
    static char storage[MOST_SETTINGS][SETTING_TEXT_BYTES];
    reading = true;
    settings_set_defaults(shim_settings, &current);
    for (const struct setting *row = shim_settings; row->name; row++) {
        const char *typed = getenv(row->name);
        if (!setting_read(row, typed, &current))
            log_warn("%s=%s is ignored: expected %s", row->name, typed, row->expected);
        canonical[row - shim_settings] = setting_spell(row, &current, storage[row - shim_settings]);
    }
    settings_find_misspelt(shim_settings, warn_misspelt);
    warn_unlikely();
    reading = false;
    errno = saved_errno;
    atomic_store_explicit(&ready, true, memory_order_release);
}

const struct settings *settings(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    if (!atomic_load_explicit(&ready, memory_order_acquire) && !reading)
        pthread_once(&once, read_all);
    return &current;
}

struct settings settings_so_far(void) {
    if (atomic_load_explicit(&ready, memory_order_acquire))
        return current;
    struct settings early = {0};
    settings_set_defaults(shim_settings, &early);
    for (const struct setting *row = shim_settings; row->name; row++)
        if (!setting_is_string(row))
            setting_read(row, getenv(row->name), &early);
    return early;
}

const char *setting_text(const struct setting *setting) {
    settings();
    return canonical[setting - shim_settings];
}
