// Which registers inserted code must leave alone. It is computed at the first question after each commit.
#pragma once

#include "emu/program/program.h"

// The registers that are busy just before the instruction at `index`: their value may still be read, or a load that
// writes them may be in flight. SCC, VCC and M0 are among them. A vector register that is not busy is free in the lanes
// that are active at that point, and only in those: an inactive lane may still hold a value.
const struct isa_regs *busy_before(struct program *program, uint32_t index);

// Those of busy_before() that a load may still write.
const struct isa_regs *loading_before(struct program *program, uint32_t index);

// Among vector registers, those that may hold a value in a lane that is inactive just before the instruction.
const struct isa_regs *held_outside_exec(struct program *program, uint32_t index);

// Every register that some instruction names, or that holds an input when the kernel starts.
const struct isa_regs *program_touched(struct program *program);

// Whether the instruction may read its vector operands in lanes that are not active.
bool crosses_lanes(const struct isa_inst *inst);

void liveness_forget(struct program *program);
