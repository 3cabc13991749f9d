/* Picks the handler of a vector ALU instruction. */
#include "sim/vector/prepare.h"
#include "sim/vector/dpp.h"
#include "sim/vector/step.h"

struct portable_operands {
    const struct form *forms;
    unsigned count;
};

static void run_portable(struct wave *wave, const struct prepared *prepared) {
    const struct portable_operands *operands = PREPARED_OPERANDS(const struct portable_operands, prepared);
    run_forms(wave, prepared->site, operands->forms, operands->count);
}

void run_instruction_portably(struct wave *wave, const struct prepared *prepared) {
    struct prepare_context context = {.lanes = wave->lanes, .first_agpr = step_of(prepared)->first_agpr};
    struct form forms[MAX_FORMS];
    unsigned count = make_forms(&context, prepared->site->instruction, forms);
    run_forms(wave, prepared->site, forms, count);
}

bool vector_prepare(struct prepare_context *context, const struct isa_inst *instruction, struct prepared *prepared) {
    if (has_dpp(instruction) && dpp_source_lane(instruction, 0) == UNDEFINED_PATTERN) {
        context->refusal = "this chip has no such DPP pattern";
        return false;
    }
    if (!lane_row_for(instruction)) {
        if (!prepare_cross_lane(context, instruction, prepared))
            return prepare_scaled(context, instruction, prepared);
        speed_up_row_permute(context, instruction, prepared);
        return true;
    }

    struct form forms[MAX_FORMS];
    unsigned count = make_forms(context, instruction, forms);
    if (!count)
        return false;
    if (prepare_steps(context, forms, count, prepared))
        return true;
    struct form *kept = prepare_allocate(context, count * sizeof *kept);
    __builtin_memcpy(kept, forms, count * sizeof *kept);
    *PREPARED_OPERANDS(struct portable_operands, prepared) = (struct portable_operands){kept, count};
    prepared->run = run_portable;
    return true;
}
