// A second name for a folder, where the loader cannot take the first.
#pragma once

#include <limits.h>
#include <stdbool.h>

// The characters that LD_PRELOAD and LD_LIBRARY_PATH split at or expand.
#define LOADER_MARKS " :;$"

// Replaces an absolute path that has such a character with one through a symbolic link to its folder, which lasts as
// long as any descendant may. False after a complaint.
bool make_path_plain(char path[PATH_MAX]);
