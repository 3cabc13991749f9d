// The results of the rewriter, one for each kernel and recipe.
//
// HIP loads a module once for each device. Loaded objects that are alike form a family, which shares its results and
// keeps each kernel's latest until its last member is unloaded.
#pragma once

#include "shim/hsa/kernels.h"

struct rewrite {
    uint64_t descriptor; // the kernel's, in its object
    struct emu_recipe recipe;
    bool finished, refused;
    atomic_uint holders; // it rises from 0 only under the lock
    atomic_flag announced;
    struct emu_result result;
    struct emu_refusal refusal;
    struct family *family;
    struct rewrite *next;
};

// Rewrites the kernel, or waits for the thread that is doing so; no lock may be held. The kernel's metadata must have
// been read. `others` are the modules that the recipe names. Returns NULL if memory runs out. Release the result.
struct rewrite *rewrite_for(struct kernel *kernel, const struct emu_recipe *recipe, const struct emu_modules *others);
void rewrite_hold(struct rewrite *rewrite);
void rewrite_release(struct rewrite *rewrite);

// Of those that nobody holds.
void rewrites_drop_if(bool (*is_outdated)(const struct emu_recipe *recipe));

// Before the object is closed or unloaded.
void rewrites_drop_object(struct code_object *object);
