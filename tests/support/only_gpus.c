// A preload that hides every render node but those whose minor numbers ONLY_GPUS lists, as a container would.
// ROCR_VISIBLE_DEVICES cannot do that for a test: under the shim it counts virtual GPUs, and tests set it themselves.
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#ifndef ONLY_GPUS
#define ONLY_GPUS ""
#endif
#define RENDER_NODE "/dev/dri/renderD"
#define NEXT(name) ((__typeof__(&(name)))dlsym(RTLD_NEXT, #name))

// Every minor number has three digits.
static bool is_hidden(const char *path) {
    if (strncmp(path, RENDER_NODE, strlen(RENDER_NODE)) != 0 || strstr(ONLY_GPUS, path + strlen(RENDER_NODE)))
        return false;
    errno = ENOENT;
    return true;
}

#define OPEN(name)                                                                                                     \
    int name(const char *path, int flags, ...) {                                                                       \
        va_list rest;                                                                                                  \
        va_start(rest, flags);                                                                                         \
        mode_t mode = (flags & O_CREAT) || (flags & O_TMPFILE) == O_TMPFILE ? va_arg(rest, mode_t) : 0;                \
        va_end(rest);                                                                                                  \
        return is_hidden(path) ? -1 : NEXT(name)(path, flags, mode);                                                   \
    }

OPEN(open)
OPEN(open64)

int access(const char *path, int mode) { return is_hidden(path) ? -1 : NEXT(access)(path, mode); }
