// Every code object that the program has loaded, for kernels that may call into it through a pointer.
//
// Loading one only adds it to a list. Its code is read when such a kernel first needs emulation.
#pragma once

#include "shim/hsa/chips.h"
#include "shim/hsa/kernels.h"

// It changes with each load and unload, and is never 0.
extern _Atomic uint32_t modules_generation;

// Who has compiled the code that this thread is loading, and an object that was loaded so.
enum module_maker { MAKER_OTHER, MAKER_XLA, MAKER_MOSAIC };
extern THREAD_LOCAL enum module_maker loading_for;
enum module_maker module_maker(const struct code_object *object);

// How many modules of a sibling's code offer functions, and are wrong on their chip unless they are rewritten.
extern atomic_uint modules_unfit;
bool modules_have_unfit(const struct chip *chip);

// The words of a list's name: the serials of the kernel's own module and of the list's newest, and its length.
enum { NAME_OWN, NAME_NEWEST, NAME_COUNT };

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
struct emu_range modules_range(const struct held_modules *held, size_t index); // as loaded

static inline bool names_modules(const struct emu_recipe *recipe) { return recipe->modules.words[NAME_COUNT]; }

// Whether the newest of the modules that a recipe names has been unloaded. No launch asks for that recipe again.
bool modules_are_gone(const struct emu_recipe *recipe);

// Both are called with no lock held: `on_load` before the program can learn any address in the executable, and
// `on_unload` after one that offered functions has left the list.
void modules_start(void (*on_load)(hsa_executable_t executable), void (*on_unload)(void));
void modules_stop(void);
