#include "cli/mapping.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

const char *map_file(const char *path, struct span *contents) {
    struct stat status;
    int descriptor = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    if (descriptor < 0)
        return strerror(errno);
    const char *cause = fstat(descriptor, &status) || !S_ISREG(status.st_mode) ? "not a regular file"
                        : status.st_size                                       ? NULL
                                                                               : "the file is empty";
    void *bytes = cause ? NULL : mmap(NULL, status.st_size, PROT_READ, MAP_PRIVATE, descriptor, 0);
    if (bytes == MAP_FAILED)
        cause = strerror(errno);
    close(descriptor);
    *contents = cause ? (struct span){0} : (struct span){bytes, status.st_size};
    return cause;
}

void unmap_file(struct span contents) { munmap((void *)contents.bytes, contents.size); }

bool has_suffix(const char *path, const char *suffix) {
    size_t length = strlen(path);
    return length > strlen(suffix) && !strcmp(path + length - strlen(suffix), suffix);
}
