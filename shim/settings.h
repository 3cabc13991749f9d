// This process's settings. They are read once, when it first touches ROCm, so a program may still set them after it
// has started.
#pragma once

#include "common/shim_settings.h"

const struct settings *settings(void);

// For what must not fix them yet: their numbers and words as they stand now, with no warning, unless they are fixed.
struct settings settings_so_far(void);

// The value of a row of `shim_settings`, in its canonical spelling.
const char *setting_text(const struct setting *setting);
