#include "shim/private_copy.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

// Returns -1 unless the range is a read-only view of a file. One that has been replaced is listed as "PATH (deleted)".
static int open_file_behind(uintptr_t address, size_t size, uint64_t *offset) {
    FILE *maps = fopen("/proc/self/maps", "re");
    char *line = NULL;
    int file = -1;
    for (size_t room = 0; maps && getline(&line, &room, maps) > 0;) {
        char *rest;
        uintptr_t start = strtoull(line, &rest, 16), end = strtoull(rest + 1, &rest, 16);
        if (address >= end)
            continue;
        char *path = strchr(rest, '/');
        if (address >= start && size <= end - address && path && !strncmp(rest, " r-", 3)) {
            *offset = strtoull(rest + strlen(" r--p "), NULL, 16) + (address - start);
            file = open(strsep(&path, "\n"), O_RDONLY | O_CLOEXEC);
        }
        break;
    }
    free(line);
    if (maps)
        fclose(maps);
    return file;
}

static size_t offset_in_page(const void *address) { return (uintptr_t)address % getpagesize(); }

void *private_copy(const void *bytes, size_t size, struct file_place *place) {
    size_t lead = offset_in_page(bytes);
    uint64_t offset = 0;
    int file = open_file_behind((uintptr_t)bytes - lead, lead + size, &offset);
    struct stat status;
    *place = file < 0 || fstat(file, &status) ? (struct file_place){0}
                                              : (struct file_place){status.st_dev, status.st_ino, offset};
    char *pages = mmap(NULL, lead + size, PROT_READ | PROT_WRITE, MAP_PRIVATE | (file < 0 ? MAP_ANONYMOUS : 0), file,
                       file < 0 ? 0 : (off_t)offset);
    if (file >= 0)
        close(file);
    if (pages == MAP_FAILED)
        return NULL;
    return file < 0 ? memcpy(pages + lead, bytes, size) : pages + lead;
}

void private_copy_free(void *copy, size_t size) {
    munmap((char *)copy - offset_in_page(copy), offset_in_page(copy) + size);
}

void *map_whole_file(const char *path, size_t *size) {
    int file = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (file < 0)
        return NULL;
    struct stat status;
    *size = fstat(file, &status) ? 0 : status.st_size;
    void *bytes = mmap(NULL, *size, PROT_READ, MAP_PRIVATE, file, 0);
    close(file);
    return bytes == MAP_FAILED ? NULL : bytes;
}
