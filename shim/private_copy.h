// Large data without its cost in memory: views of files, and writable copies for changing a few bytes.
#pragma once

#include <stddef.h>
#include <stdint.h>

struct file_place {
    uint64_t device, inode, offset;
};

// Where `bytes` are mapped from a file, the copy maps it again, and takes memory only for the pages that are written.
// `place` says where, or is zero. NULL if memory runs out.
void *private_copy(const void *bytes, size_t size, struct file_place *place);
void private_copy_free(void *copy, size_t size);

// A read-only view, for munmap(); NULL if the file cannot be mapped.
void *map_whole_file(const char *path, size_t *size);
