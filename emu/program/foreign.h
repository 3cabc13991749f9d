// Jumps and calls whose pointer matches no function that was copied.
#pragma once

#include "emu/program/program.h"

// A jump or call through a pointer, once it has become comparisons.
struct pointer_site {
    uint32_t start, no_match; // labels
    struct isa_inst original;
};

// Sets `program->calls_out`, or refuses a jump to a place that the code computes at run time.
void find_pointer_sources(struct program *program);

// Whether it is a jump or call into code that was not read.
bool instruction_is_foreign(const struct instruction *instruction);

// For liveness, once all other effects are known and `touched` has the registers that they name.
struct effect;
void add_foreign_effects(const struct program *program, struct effect *effects, struct isa_regs *touched);
