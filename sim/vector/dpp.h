/* Data-parallel primitives: which lane's first source each lane reads. */
#pragma once

#include "sim/wave.h"

enum { ROW_LANES = 16, NO_LANE = -1, UNDEFINED_PATTERN = -2 };

/* The lane that `lane` reads under DPP16 or DPP8, or NO_LANE where the pattern runs off an edge. */
int dpp_source_lane(const struct isa_inst *inst, unsigned lane);

/* The lanes that row_mask and bank_mask allow to write. */
uint64_t dpp_enabled_lanes(const struct isa_inst *inst);

/* A lane whose source is missing, or inactive and not fetched, reads zero if this holds, and is disabled if not. */
static inline bool dpp_reads_zero(const struct isa_inst *inst) {
    return inst->extension == ISA_DPP8 || inst->dpp.bound_ctrl;
}

static inline bool has_dpp(const struct isa_inst *inst) {
    return inst->extension == ISA_DPP16 || inst->extension == ISA_DPP8;
}
