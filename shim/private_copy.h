// Writable copies of large read-only data, for changing a few bytes.
#pragma once

#include <stddef.h>

// Where `bytes` are mapped from a file, the copy maps it again, and takes memory only for the pages that are written.
// NULL if memory runs out.
void *private_copy(const void *bytes, size_t size);
void private_copy_free(void *copy, size_t size);
