// The layout of clang's offload bundles: the magic, a 64-bit count, and a table in which each entry's name follows it.
#pragma once

#include "emu/array.h"

#define BUNDLE_MAGIC "__CLANG_OFFLOAD_BUNDLE__"

enum { MAX_ID_BYTES = 255 };

struct bundle_entry {
    uint64_t offset, size, id_size;
};

// False if it is sure that `gpu` would not get a sibling's code from a code object or bundle. It opens no entry, and
// unpacks only the table of a compressed bundle.
bool may_choose_sibling(struct span data, const char *gpu);
