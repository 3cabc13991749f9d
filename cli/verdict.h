// What the shim would do with a kernel.
#pragma once

#include "cli/inputs.h"

struct verdict {
    uint64_t lds, spilled; // static plus dynamic bytes, and those of them that go to global memory
    bool spill, atomics, tf32;
    struct emu_request request;
    bool refused;
    struct emu_refusal refusal;
};

// Finds the emulations that the kernel needs, and fills `request` for them. It refuses only what no rewrite can serve.
void verdict_plan(const struct options *options, const struct found_kernel *found, struct verdict *verdict);

static inline bool verdict_needs_rewrite(const struct verdict *verdict) {
    return verdict->spill || verdict->atomics || verdict->tf32;
}

// "spill 32K, atomics", or "nothing".
void verdict_describe(const struct verdict *verdict, struct text *text);

// Prints the members that the JSON of `check` and `rewrite` share, without braces.
void verdict_put_json(const struct found_kernel *found, const struct verdict *verdict);
