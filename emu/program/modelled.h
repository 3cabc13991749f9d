// What the rewriter has a model of. Each question is answered by NULL, or by the reason to refuse a kernel.
#pragma once

#include "isa.h"

// The spill has to know more of an instruction than the other passes do.
const char *objection_to_instruction(const struct isa_inst *inst, const struct isa_kernel_setup *setup, bool spills);

const char *objection_to_descriptor(const struct isa_target *target, const struct isa_descriptor *descriptor);

enum {
    MODE_F32_DENORMALS = 3 << 4,
    MODE_ARITHMETIC = 0x3ff, // rounding, denormals, DX10_CLAMP and IEEE
    MODE_FLOAT_TRAPS = 0x3f << 12,
    MODE_FP16_OVERFLOW = 1 << 23,
};

// The bits of MODE that the instruction writes.
uint32_t mode_bits_set_by(const struct isa_inst *inst);

// Whether it could tell that a float operation has raised an exception. That is asked of chips before gfx12 alone.
bool watches_float_exceptions(const struct isa_inst *inst);
