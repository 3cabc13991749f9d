// What the shim would do with a kernel.
#pragma once

#include "cli/inputs.h"

struct verdict {
    uint64_t lds, spilled; // static plus dynamic bytes, and those of them that go to global memory
    struct emu_recipe recipe;
    bool names_sibling; // among its emulations; the TF32 pass implies it
    bool refused;
    struct emu_refusal refusal;
    uint32_t spilled_from, spilled_to, spilled_share; // as in struct emu_result
};

// Plans a launch on the largest GPU of the kernel's target, with memory that drops atomics.
void verdict_plan(const struct options *options, const struct found_kernel *found, struct verdict *verdict);

void verdict_take_result(struct verdict *verdict, const struct emu_result *result);

// "spill 32K, atomics", or "nothing".
void verdict_describe(const struct verdict *verdict, struct text *text);

// Prints the members that the JSON of `check` and `rewrite` share, without braces.
void verdict_put_json(struct json *json, const struct found_kernel *found, const struct verdict *verdict);
