/* Steps that the engine itself prepares. */
#pragma once

#include "sim/engine/kernel.h"

/* Makes `step` end the dispatch with this cause when a wave reaches it. */
void prepare_fault(struct kernel *kernel, struct prepared *step, enum fault_kind kind, const char *format, ...)
    __attribute__((format(printf, 4, 5)));

/* Whether the instruction names VCCZ or EXECZ, and the step that must then run before it. */
bool reads_zero_flags(const struct isa_inst *instruction);
instruction_handler refresh_zero_flags;

/* The handler of instructions that change nothing here, such as s_nop. Blocks leave them out. */
instruction_handler run_nothing;
