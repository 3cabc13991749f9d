// Writes log lines. When the log file fails, stderr takes over, so that no refusal goes unexplained.
#include "shim/log.h"

#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "common/output.h"

void log_line(const char *format, ...) {
    static atomic_bool file_failed;
    const char *file = file_failed ? NULL : settings()->log_file;
    if (file && !strcmp(file, "/dev/stderr")) // opened anew, it would have a file position of its own
        file = NULL;
    char prefix[32];
    snprintf(prefix, sizeof prefix, "rocshim[%d]: ", getpid());

    va_list arguments, again;
    va_start(arguments, format);
    va_copy(again, arguments);
    int error = output_line(file, prefix, format, arguments);
    if (error && file) {
        if (!atomic_exchange(&file_failed, true))
            log_line("cannot write the log to %s (%s); it goes to stderr", file, strerror(error));
        output_line(NULL, prefix, format, again);
    }
    va_end(again);
    va_end(arguments);
}
