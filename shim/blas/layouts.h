// What hipBLASLt's matrix layouts hold.
#pragma once

#include "shim/blas/rounding.h"

DECLARE_HOOKED_LIBRARY(hipblaslt);

// Completes `rounding`'s inputs from their layouts. False for anything but sound batches of floats that the shim
// understands in full.
bool layouts_describe(const void *a_layout, const void *b_layout, struct rounding *rounding);
