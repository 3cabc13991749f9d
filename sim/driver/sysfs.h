// The files under /sys and /dev that describe the simulated GPUs. They are real files in a private folder, to which the
// libc hooks redirect, so every way of reading a file or listing a folder works on them.
#pragma once

#include <limits.h>
#include <stdbool.h>

#include "common/text.h"

// Returns `path` itself unless it is a simulated one, whose stand-in is then written to `storage`. Keeps errno.
const char *sysfs_redirect(const char *path, char storage[PATH_MAX]);

// The reverse, in place, for a path that realpath() resolved.
void sysfs_restore(char *path);

// A listing is a run of entries "KIND PATH \0 CONTENT \0", where a link's content is its target.
enum sysfs_kind { SYSFS_FILE = 'f', SYSFS_LINK = 'l' };

// Appends the machine's whole tree to `listing`.
void topology_describe(struct text *listing);
