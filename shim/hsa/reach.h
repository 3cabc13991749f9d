// What a launch could reach by following pointers, told from the memory as it is now.
#pragma once

#include "emu/array.h"
#include "shim/hsa/chips.h"
#include "shim/hsa/kernels.h"

// Modules whose functions were not rewritten with the launches that may call them.
struct late_code {
    ARRAY(struct emu_range) modules;
    ARRAY(uint64_t) harmless; // those of their functions that can run no atomic at risk
};

// Adds an executable that `caller` may call into. Returns whether some function of it may run atomics of these kinds.
bool late_code_add(struct late_code *code, const struct chip *chip, const struct kernel *caller,
                   const hsa_executable_t *executable, unsigned kinds);
void late_code_free(struct late_code *code);

enum { REACHES_FINE_GRAINED = 1, REACHES_LATE_CODE = 2 };

// Searches that share one read each piece of memory once, and so share what they find there.
struct reach {
    const struct late_code *late_code;
    ARRAY(struct emu_range) pieces;
    size_t pieces_read;
    unsigned found_in_pieces;
};

// Takes any word of `roots` for a pointer, and with `follows`, any of the memory that those lead to.
unsigned reach_from(struct reach *reach, struct span roots, bool follows);
void reach_free(struct reach *reach);
