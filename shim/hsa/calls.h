// Kernels that jump or call through a pointer which may come from another module.
#pragma once

#include "shim/hsa/chips.h"
#include "shim/hsa/kernels.h"

// The kinds of droppable atomic that a kernel may run, in its own module or in those loaded at present.
unsigned calls_survey_atomics(const struct chip *chip, struct kernel *kernel);

// Completes a recipe that needs a rewrite, by naming the other modules whose functions go into it. Where they cannot,
// it warns and takes out of the recipe what the launch can do without. It may rewrite, so no lock may be held.
// False if memory runs out.
bool calls_complete_recipe(const struct chip *chip, struct kernel *kernel, uint32_t lds_size, unsigned atomics_at_risk,
                           struct emu_recipe *recipe);

// Warns of the launches under way that could call the functions of a new executable.
void calls_note_load(hsa_executable_t executable);

// Frees the rewrites that hold the functions of unloaded modules. If one may still be in use, a later unload does so.
void calls_note_unload(void);

void calls_drop_kernel(struct kernel *kernel);
