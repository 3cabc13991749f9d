// Writes log lines. When the log file fails, stderr takes over, so that no refusal goes unexplained.
#include "shim/log.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/output.h"

static int write_line(const char *file, const char *format, va_list arguments) {
    char prefix[32];
    snprintf(prefix, sizeof prefix, "rocshim[%d]: ", getpid());
    return output_line(file, prefix, format, arguments);
}

void log_early_warning(const char *format, ...) {
    struct settings early = {.log = LOG_LEVEL_WARN};
    setting_read(setting_named(shim_settings, "ROCSHIM_LOG"), getenv("ROCSHIM_LOG"), &early);
    va_list arguments;
    va_start(arguments, format);
    if (early.log >= LOG_LEVEL_WARN)
        write_line(NULL, format, arguments);
    va_end(arguments);
}

void log_line(const char *format, ...) {
    static atomic_bool file_failed;
    const char *file = file_failed ? NULL : settings()->log_file;
    va_list arguments, again;
    va_start(arguments, format);
    va_copy(again, arguments);
    int error = write_line(file, format, arguments);
    if (error && file) {
        if (!atomic_exchange(&file_failed, true))
            log_line("cannot write the log to %s (%s); it goes to stderr", file, strerror(error));
        write_line(NULL, format, again);
    }
    va_end(again);
    va_end(arguments);
}
