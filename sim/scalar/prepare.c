/* Resolves a scalar instruction's operands and finds its handler. */
#include "sim/scalar/scalar.h"

bool scalar_prepare(struct prepare_context *context, const struct isa_inst *instruction, struct prepared *prepared) {
    struct scalar_operands *operands = PREPARED_OPERANDS(struct scalar_operands, prepared);
    (void)context;
    for (unsigned i = 0; i < 3; i++) {
        const struct isa_operand *source = &instruction->src[i];
        operands->slot[i] = source_slot(source);
        operands->constant[i] = isa_is_immediate(source) ? source->value : 0;
    }
    operands->destination = destination_slot(&instruction->dst);
    operands->extra = (uint16_t)instruction->imm;

    prepared->run = scalar_float_handler(instruction);
    if (!prepared->run)
        prepared->run = scalar_integer_handler(instruction, &operands->extra);
    if (!prepared->run)
        prepared->run = scalar_flow_handler(prepared->site, &operands->extra);
    if (!prepared->run)
        prepared->run = scalar_state_handler(instruction);
    return prepared->run != NULL;
}
