// Follows the address that an s_getpc_b64 yields through the scalar arithmetic after it.
#pragma once

#include "emu/program/program.h"

enum { TRACE_STEPS = 48, TRACE_POINTERS = 8, ABI_RETURN_ADDRESS = 30 };

struct trace {
    uint32_t path[TRACE_STEPS]; // the instructions after the s_getpc_b64, with the way taken at known branches
    unsigned length;
    bool decides_branch; // the path goes through a conditional branch
    bool reaches_site;   // the path's last instruction jumps to or calls `target`
    bool site_calls;
    uint64_t target;
    uint32_t pointers[TRACE_POINTERS]; // addresses in code that were made on the way
    unsigned pointer_count;
    uint32_t finished_at; // the instruction after the one that completed the first of them, or 0
    unsigned high_half;   // the register in which that left the address's high half
    uint64_t left_in;     // a bit for each pair of scalar registers that holds one of them afterwards
    bool adds_literal;    // as a compiler's code does; hand-written code takes the distance from a register
};

void trace_from(const struct program *program, uint64_t address, struct trace *trace);

// A half of what an s_getpc_b64 at `address` yields in the loaded original.
struct emu_reference getpc_half(const struct program *program, uint64_t address, unsigned half);

// Whether a jump on the path uses this pointer up.
static inline bool trace_spends(const struct trace *trace, uint32_t pointer) {
    return trace->reaches_site && !trace->site_calls && pointer == trace->target;
}

bool trace_decode(const struct program *program, uint64_t address, struct isa_inst *inst);
