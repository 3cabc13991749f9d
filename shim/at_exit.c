// Only a process that has started ROCm writes its files, so a shell around it cannot overwrite them.
#include "shim/at_exit.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/output.h"
#include "shim/log.h"

enum { MOST_WRITERS = 2 };
static void (*writers[MOST_WRITERS])(void);
static pid_t owner;

static void run_writers(void) {
    for (unsigned index = 0; index < MOST_WRITERS && writers[index] && getpid() == owner; index++)
        writers[index]();
}

// Registered while ROCr runs, the handler comes before ROCr's own destructors.
void at_own_exit(void (*write)(void)) {
    if (!owner)
        atexit(run_writers);
    owner = getpid();
    unsigned index = 0;
    while (index < MOST_WRITERS - 1 && writers[index] && writers[index] != write)
        index++;
    writers[index] = write;
}

// Opened by name, a stream that goes to a file would lose what the program has written to it.
int write_whole(const char *pattern, const struct text *text) {
    int stream = !strcmp(pattern, "/dev/stdout") ? STDOUT_FILENO : !strcmp(pattern, "/dev/stderr") ? STDERR_FILENO : -1;
    if (text->truncated)
        return ENOMEM;
    return stream < 0 ? output_to_file(pattern, O_TRUNC, text->data, text->length)
                      : output_write(stream, text->data, text->length);
}

void write_at_exit(const char *what, const char *pattern, struct text *text) {
    int error = write_whole(pattern, text);
    if (error)
        log_warn("cannot write the %s to %s: %s", what, pattern, strerror(error));
    text_free(text);
}
