/* Resolves a decoded memory instruction's operands, and picks its handler. */
#include "sim/memory/handlers.h"

static uint32_t register_offset(const struct prepare_context *context, const struct isa_operand *operand) {
    return isa_is_vector(operand) ? source_offset(context, operand) : 0;
}

enum bypass bypass_of(const struct isa_inst *instruction) {
    struct isa_cache bits = instruction->cache;
    bool scalar = isa_info(instruction)->op_class == ISA_CLASS_SMEM;
    switch (instruction->target->generation) {
    case ISA_GFX942:
    case ISA_GFX950:
        if (scalar ? bits.glc : bits.sc1)
            return BYPASS_ALL;
        return bits.slc ? BYPASS_INNER : BYPASS_NONE;
    case ISA_GFX10: return !bits.glc ? BYPASS_NONE : bits.dlc ? BYPASS_ALL : BYPASS_INNER;
    case ISA_GFX12: return bits.scope ? BYPASS_ALL : BYPASS_NONE;
    default: return bits.glc ? BYPASS_ALL : BYPASS_NONE;
    }
}

static struct access access_of(const struct prepare_context *context, const struct isa_inst *instruction) {
    const struct isa_op_info *info = isa_info(instruction);
    struct access access = {
        .format = lane_format_for(info->bytes, info->flags, context->target->features & ISA_HAS_SRAMECC),
        .address = register_offset(context, &instruction->addr),
        .data = register_offset(context, &instruction->data),
        .data2 = register_offset(context, &instruction->data2),
        .destination = register_offset(context, &instruction->dst),
        .offset = instruction->offset,
        .offset2 = isa_is_immediate(&instruction->soffset) ? (int32_t)instruction->soffset.value : instruction->offset2,
        .base = (uint8_t)source_slot(&instruction->base),
        .soffset = (uint8_t)source_slot(&instruction->soffset),
        .kind = info->flags & ISA_ATOMIC  ? ACCESS_ATOMIC
                : info->flags & ISA_STORE ? ACCESS_STORE
                                          : ACCESS_LOAD,
        .bypass = bypass_of(instruction),
        .atomic = atomic_of(instruction),
        .to_lds = instruction->lds,
        .transposes = info->flags & ISA_TRANSPOSE,
        .offen = instruction->offen,
        .idxen = instruction->idxen,
        .cu_is_ordered = isa_is_cdna(context->target) || !context->wgp_mode,
    };
    if (info->atomic == ISA_ATOMIC_CMPSWAP && info->op_class != ISA_CLASS_DS)
        access.data2 = access.data + info->bytes * context->lanes;
    return access;
}

static const char *refusal_of(const struct isa_inst *instruction) {
    if (instruction->gds)
        return "the global data share is not simulated";
    if (isa_is(instruction, ISA_FORMAT))
        return "buffer accesses that convert formats are not simulated";
    if (instruction->tfe)
        return "partially resident buffers are not simulated";
    if (instruction->lds && !isa_is(instruction, ISA_LOAD))
        return "stores from LDS to a buffer are not simulated";
    return NULL;
}

bool memory_prepare(struct prepare_context *context, const struct isa_inst *instruction, struct prepared *prepared) {
    enum isa_class op_class = isa_info(instruction)->op_class;
    if (cache_control_prepare(instruction, prepared))
        return true;
    if (op_class == ISA_CLASS_SMEM)
        return smem_prepare(context, instruction, prepared);
    if ((context->refusal = refusal_of(instruction)))
        return false;

    struct access *access = PREPARED_OPERANDS(struct access, prepared);
    *access = access_of(context, instruction);
    if (op_class == ISA_CLASS_DS)
        prepared->run = ds_handler(instruction);
    else if (access->format && access->atomic.kind != ISA_ATOMIC_OTHER)
        prepared->run = op_class == ISA_CLASS_BUFFER ? buffer_handler(instruction) : flat_handler(instruction);
    else
        return false;
    return prepared->run != NULL;
}
