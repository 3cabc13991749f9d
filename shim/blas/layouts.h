// What hipBLASLt's matrix layouts hold.
#pragma once

#include "shim/blas/rounding.h"

DECLARE_HOOKED_LIBRARY(hipblaslt);

// False for anything but a sound batch of floats in rows or columns.
bool layout_describe(const void *layout, const void *data, struct matrices *matrices);
