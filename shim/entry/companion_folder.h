// Where the Python companion is.
#pragma once

#include <limits.h>
#include <stdbool.h>

// The real path of the folder that holds the companion's sitecustomize.py. False if there is none, or, after a
// warning, if somebody who cannot change `library`, a real path, could have put it there.
bool find_companion(const char *library, char folder[PATH_MAX]);
