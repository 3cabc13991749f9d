// The files that the shim writes when its process ends.
#pragma once

#include "common/text.h"

// Arranges for `write` to run at exit in this process, and not in a child that it forks. A repeat is ignored.
void at_own_exit(void (*write)(void));

// Replaces the file that `pattern` names with `text`. Returns 0 or an error number.
int write_whole(const char *pattern, const struct text *text);

// The same, but it logs a failure, and frees `text`.
void write_at_exit(const char *what, const char *pattern, struct text *text);
