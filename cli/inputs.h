// Finds the kernels in the files and folders that `check` and `rewrite` are given.
#pragma once

#include "cli/cli.h"
#include "emu.h"

struct found_kernel {
    const char *path;
    const char *member;          // where in that file it is packed, such as "lib/libk.a(k.o)"; or NULL
    const char *metadata;        // the file that gave `dynamic_lds`, or NULL
    const char *archive, *entry; // the kpack archive that holds the code, and its name for it; or NULL
    const char *target;          // of the code; "unsupported" or the bundle's name for it, if rocshim does not know it
    const struct isa_target *chip; // that runs it, or NULL if it is unsupported
    const struct emu_object *object;
    const struct emu_kernel *kernel;
    uint64_t dynamic_lds; // from --lds, or else Triton's metadata beside the file, or else 0
    bool retargeted;      // it was built for a sibling of the chip
};

struct walk {
    const struct options *options;
    void (*visit)(void *context, const struct found_kernel *found);
    void (*failed)(void *context, const char *path, const char *cause); // may be NULL; the walk complains too
    void *context;
    size_t kernels, failures;
};

// Visits each kernel that --target and --kernel let through, in the order of the paths' names, and links last.
void walk_inputs(struct walk *walk);
