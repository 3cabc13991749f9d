// Reads and edits LLVM's IR, as text.
#pragma once

#include "common/text.h"
#include "shim/compilers/retry.h"

// Takes note of a kernel that is sure to exceed its chip's LDS. It may miss one.
void ir_foresee(const char *ir, struct retry *retry);

// Appends `ir` with `feature` added to each function's own list, which outranks the compiler's options.
void ir_add_feature(const char *ir, const char *feature, struct text *edited);
