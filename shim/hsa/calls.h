// Kernels that jump or call through a pointer which may come from another module.
#pragma once

#include "shim/hsa/chips.h"
#include "shim/hsa/rewrites.h"

// The kinds of droppable atomic that a kernel may run, in its own module or in those loaded at present.
unsigned calls_survey_atomics(const struct chip *chip, struct kernel *kernel);

// Rewrites a kernel, with the other modules' functions if it may call them. Where those cannot be rewritten, it leaves
// out a spill that the launch can do without. `rewrite` is NULL if the original can run, and else to be released.
// No lock may be held. False if memory runs out.
bool calls_rewrite(const struct chip *chip, struct kernel *kernel, uint32_t lds_size, struct emu_recipe recipe,
                   struct rewrite **rewrite);

// Whether a kernel may call a sibling's code that would run wrongly. If so, its code no longer counts as sound.
bool calls_may_reach_unfit(const struct chip *chip, struct kernel *kernel);

// Sees to the launches under way that could call the functions of a new executable.
void calls_note_load(hsa_executable_t executable);

// Frees the rewrites that hold the functions of unloaded modules. If one may still be in use, a later unload does so.
void calls_note_unload(void);

void calls_drop_kernel(struct kernel *kernel);
