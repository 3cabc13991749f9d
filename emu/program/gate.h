// The gate between reading a kernel and editing it.
#pragma once

#include "emu/program/modelled.h"
#include "emu/program/program.h"

// Refuses the kernel unless the passes can account for all of it. The spill has to know more than the others.
bool program_admit(struct program *program, bool spills);

// What the gate lets through, and a pass that inserts float arithmetic has to mind.
struct float_state {
    uint32_t changing_modes; // the bits of MODE that may differ from the descriptor's
    bool watches_exceptions; // it may trap on one, or read their flags
};

struct float_state program_float_state(const struct program *program);
