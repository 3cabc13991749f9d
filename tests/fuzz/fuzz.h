// What the libFuzzer targets share. run.py builds their seeds and runs them.
#pragma once

#include <assert.h>
#include <stdio.h>

#include "emu/object/object.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

// A copy of one of the sound code objects that $FUZZ_OBJECTS lists. Free `bytes`.
struct span sound_object(unsigned choice);

// A refusal must say why.
void check_refusal(const struct emu_refusal *refusal);

// Rewrites a kernel with all passes and the given cut. What is not refused must be a sound object again.
void check_rewrite(const struct emu_object *object, const struct emu_kernel *kernel, uint32_t resident);
