/* Where a decoded register operand lives in struct wave. */
#include "sim/wave.h"

unsigned source_slot(const struct isa_operand *operand) {
    if (operand->file == ISA_SGPR)
        return operand->index;
    if (operand->file != ISA_SPECIAL)
        return SLOT_ZERO;
    /* A 32-bit read of an aperture gives the low half, which is why compilers read all 64 bits. */
    if (operand->index >= ISA_SHARED_BASE && operand->index <= ISA_PRIVATE_LIMIT)
        return SLOT_SHARED_BASE + 2 * (operand->index - ISA_SHARED_BASE);
    switch (operand->index) {
    case ISA_VCCZ: return SLOT_VCCZ;
    case ISA_EXECZ: return SLOT_EXECZ;
    case ISA_SCC: return SLOT_SCC;
    default: return operand->index == ISA_NULL || operand->index > ISA_EXEC_HI ? SLOT_ZERO : operand->index;
    }
}

unsigned destination_slot(const struct isa_operand *operand) {
    unsigned slot = source_slot(operand);
    return slot >= SLOT_ZERO ? SLOT_SINK : slot;
}

uint32_t source_offset(const struct prepare_context *context, const struct isa_operand *operand) {
    if (operand->file == ISA_VGPR)
        return vgpr_offset(context, operand->index);
    if (operand->file == ISA_AGPR)
        return agpr_offset(context, operand->index);
    return sgpr_offset(source_slot(operand));
}

uint32_t destination_offset(const struct prepare_context *context, const struct isa_operand *operand) {
    return isa_is_vector(operand) ? source_offset(context, operand) : sgpr_offset(destination_slot(operand));
}
