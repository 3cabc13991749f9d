// Every code object that the program has loaded, for kernels that may call into it through a pointer.
//
// Loading one only adds it to a list. Its code is read when such a kernel first needs emulation.
#pragma once

#include "shim/hsa/chips.h"
#include "shim/hsa/kernels.h"

// It changes with each load and unload, and is never 0.
extern _Atomic uint32_t modules_generation;

// Modules that cannot be unloaded until they are released.
struct held_modules {
    struct emu_modules list;
    struct module_record **records;
};

// Those that suit the chip and offer functions, other than `own`; if `only` is not NULL, those of that executable.
// False if memory runs out. Call modules_release() either way.
bool modules_hold(const struct chip *chip, const struct code_object *own, const hsa_executable_t *only,
                  struct held_modules *held);
void modules_release(struct held_modules *held);

// `on_load` is called, with no lock held, before the program can learn any address in the executable.
void modules_start(void (*on_load)(hsa_executable_t executable));
void modules_stop(void);
