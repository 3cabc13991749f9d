// AddressSanitizer's shared runtime ends a program unless it is the first library in the loader's list, lest an earlier
// one replace malloc. Ours do not, so until its constructor has run each shows itself last in that list.
#pragma once

#include <link.h>

// What a preloaded library exports as dl_iterate_phdr.
int iterate_with_self_last(int (*visit)(struct dl_phdr_info *, size_t, void *), void *context);
