// One range of addresses for the kernel's own object and the other modules whose functions it may call.
//
// The own object keeps its addresses, and each other module's code follows. So an origin, a branch target or a pointer
// is one 32-bit number, whichever module it lies in.
#pragma once

#include "emu/program/program.h"

struct module {
    const struct emu_object *object;
    uint32_t start;                 // where its address 0 lies in the range
    const struct emu_module *other; // NULL for the kernel's own
};

bool modules_lay_out(struct program *program, const struct emu_modules *others);

struct module module_at(const struct program *program, uint64_t address);

// The code from `address` to the end of its segment; none if it is not the module's.
struct span module_code(struct module module, uint64_t address);

static inline struct span program_code(const struct program *program, uint64_t address) {
    return module_code(module_at(program, address), address);
}

// A half of the address at which this place is loaded.
struct emu_reference loaded_half(const struct program *program, uint64_t address, unsigned half);

bool program_is_entry(const struct program *program, uint64_t address); // of any module's kernel
