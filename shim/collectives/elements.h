// Arithmetic on arrays of NCCL's data types. Every step rounds to the type, to nearest even, as on a GPU.
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "shim/collectives/nccl.h"

struct element_type {
    ncclDataType_t type;
    bool fnuz; // the 8-bit floats are the FNUZ formats: another bias, one NaN, no infinity and no negative zero
};

// Whether they are in RCCL of this version, on a chip such as "gfx1100".
bool elements_are_fnuz(const char *chip, int version);

size_t element_bytes(ncclDataType_t type);
bool element_is_float(ncclDataType_t type);

// The bits of `value` in a floating-point type. The 8-bit types saturate.
uint64_t element_from_double(struct element_type type, double value);

// into[i] = into[i] op from[i], for ncclSum, ncclProd, ncclMax or ncclMin. Integers wrap; max and min skip a NaN.
void elements_combine(struct element_type type, ncclRedOp_t op, void *into, const void *from, size_t count);

// `factor` holds the bits of one element.
void elements_scale(struct element_type type, void *values, uint64_t factor, size_t count);

// For integer types; rounds towards zero.
void elements_divide(ncclDataType_t type, void *values, int divisor, size_t count);
