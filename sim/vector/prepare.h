/* The ways to prepare a vector ALU instruction, which vector_prepare() tries in turn. Each returns false for an
 * instruction that is not its own. */
#pragma once

#include "sim/vector/form.h"

bool prepare_cross_lane(struct prepare_context *context, const struct isa_inst *inst, struct prepared *prepared);
bool prepare_scaled(struct prepare_context *context, const struct isa_inst *inst, struct prepared *prepared);
bool prepare_steps(struct prepare_context *context, const struct form *forms, unsigned count,
                   struct prepared *prepared);

/* Replaces the handler of v_permlane16 or v_permlanex16 with steps, where the host has routines. */
void speed_up_row_permute(struct prepare_context *context, const struct isa_inst *inst, struct prepared *prepared);

void run_forms(struct wave *wave, const struct site *site, const struct form *forms, unsigned count);
