// The shim's log. A message is one whole line on stderr or in ROCSHIM_LOG_FILE. It is escaped here, so pass kernel
// names and other text from users as they are. Logging keeps `errno`, and a log that cannot be written does no harm.
#pragma once

#include <stdatomic.h>

#include "shim/settings.h"

void log_line(const char *format, ...) __attribute__((format(printf, 1, 2)));

// A warning that goes to stderr and leaves the settings unread, for a process that may yet choose them.
void log_early_warning(const char *format, ...) __attribute__((format(printf, 1, 2)));

#define log_at(level, ...) (settings()->log >= (level) ? log_line(__VA_ARGS__) : (void)0)
#define log_warn(...) log_at(LOG_LEVEL_WARN, __VA_ARGS__)
#define log_info(...) log_at(LOG_LEVEL_INFO, __VA_ARGS__)

// Logs the first time that this line of source is reached.
#define log_once(level, ...)                                                                                           \
    do {                                                                                                               \
        static atomic_flag said = ATOMIC_FLAG_INIT;                                                                    \
        if (!atomic_flag_test_and_set(&said))                                                                          \
            log_at(level, __VA_ARGS__);                                                                                \
    } while (0)
#define log_warn_once(...) log_once(LOG_LEVEL_WARN, __VA_ARGS__)
#define log_info_once(...) log_once(LOG_LEVEL_INFO, __VA_ARGS__)
