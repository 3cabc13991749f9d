// What hipBLASLt's matrix layouts hold.
#pragma once

#include "shim/blas/rounding.h"

DECLARE_HOOKED_LIBRARY(hipblaslt);

enum operand { OPERAND_A, OPERAND_B, OPERAND_C, OPERAND_D, OPERANDS };

// Completes `rounding`'s inputs from the product's layouts. False for anything but sound batches of floats that the
// shim understands in full.
bool layouts_describe(void *const given[OPERANDS], const bool transposed[2], struct rounding *rounding);
