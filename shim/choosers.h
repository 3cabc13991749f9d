// The libraries that choose among their own kernels by the LDS size. One that fits is always the faster, so they are
// shown the real size.
#pragma once

#include <stdbool.h>

bool is_in_chooser(const void *address);

// Whether one is among this thread's nearest callers, for a call that arrives through other libraries.
bool chooser_is_calling(void);
