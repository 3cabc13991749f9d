// Input files, whole and in memory.
#pragma once

#include "emu/array.h"

// Returns NULL, or why the file cannot be read. Opening does not wait for a pipe's writer.
const char *map_file(const char *path, struct span *contents);
void unmap_file(struct span contents);

bool has_suffix(const char *path, const char *suffix);
