// Reads KFD's topology files.
#include "shim/gpus/census.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { MOST_NODES = 1024 };

static long property(const char *properties, const char *name) {
    const char *found = strstr(properties, name);
    return found ? strtol(found + strlen(name), NULL, 10) : 0;
}

static bool is_usable_gpu(const char *properties, bool direct) {
    char path[64];
    snprintf(path, sizeof path, "/dev/dri/renderD%ld", property(properties, "\ndrm_render_minor "));
    return property(properties, "\nsimd_count ") &&
           !(direct ? syscall(SYS_faccessat, AT_FDCWD, path, R_OK | W_OK) : access(path, R_OK | W_OK));
}

// A GPU that the control group denies has a file that cannot be read.
unsigned count_real_gpus(bool direct) {
    unsigned count = 0;
    for (unsigned node = 0; node < MOST_NODES; node++) {
        char path[80], properties[4096];
        snprintf(path, sizeof path, "/sys/devices/virtual/kfd/kfd/topology/nodes/%u/properties", node);
        int file =
            direct ? (int)syscall(SYS_openat, AT_FDCWD, path, O_RDONLY | O_CLOEXEC) : open(path, O_RDONLY | O_CLOEXEC);
        if (file < 0 && errno == ENOENT)
            break;
        ssize_t length = file < 0 ? 0 : read(file, properties, sizeof properties - 1);
        properties[length > 0 ? length : 0] = '\0';
        count += is_usable_gpu(properties, direct);
        if (file >= 0)
            close(file);
    }
    return count;
}
