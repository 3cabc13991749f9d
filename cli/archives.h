// Finds the kpack archives that a host file's marker names.
#pragma once

#include <glob.h>

#include "common/text.h"
#include "emu/object/kpack.h"

// Fills `found`, for globfree(), with the archives that exist, for every GPU. `places` receives where it looked.
// False if memory runs out.
bool find_archives(const char *host_path, const struct kpack_marker *marker, glob_t *found, struct text *places);
