// What layout makes of a program, and the writer puts into a code object.
#pragma once

#include "emu.h"
#include "emu/array.h"
#include "origins.h"

struct assembly {
    struct span code; // preload entry included
    uint32_t unpadded_size;
    ARRAY(struct emu_fixup) fixups; // with offsets in `code`
    ARRAY(struct origins_stretch) origins;
};

static inline void assembly_free(struct assembly *assembly) {
    free((void *)assembly->code.bytes);
    free(assembly->fixups.items);
    free(assembly->origins.items);
}
