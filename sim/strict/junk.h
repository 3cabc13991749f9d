/* What registers, LDS and scratch hold before a kernel writes them. */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* Fills memory with bits that depend on `random`, and advances that. */
void junk_fill(void *memory, size_t size, uint64_t *random);
