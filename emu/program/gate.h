// The gate between reading a kernel and editing it.
#pragma once

#include "emu/program/program.h"

// Refuses the kernel unless the passes can account for all of it. The spill has to know more than the others.
bool program_admit(struct program *program, bool spills);
