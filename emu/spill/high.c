// An access whose active lanes all lie in the slot.
//
//     ds_load_b128 v[4:7], v1 offset:9216    ->    global_load_b128 v[4:7], v1, s[window] offset:-3072 glc
//
// An atomic with no exact global twin becomes a compare-and-swap loop. The original instruction computes the new value
// in the lane's place in the bounce area, so rounding, denormals and NaNs are the hardware's own.
#include "emu/spill/emitter.h"

struct high_access prepare_high(struct emitter *emitter, const struct isa_inst *ds, struct isa_operand addr,
                                int32_t offset) {
    struct builder *builder = &emitter->builder;
    struct high_access high = {.ds = *ds, .place = prepare_place(emitter, addr, offset)};
    unsigned dwords = ds->data.dwords;
    if (needs_bounce(ds) || isa_info(ds)->atomic == ISA_ATOMIC_CMPSWAP)
        high.pair = temporary(builder, ISA_VGPR, 2 * dwords);
    if (needs_bounce(ds)) {
        claim_scc(emitter);
        high.seen = temporary(builder, ISA_VGPR, dwords);
        high.result = ds->dst.file != ISA_NONE ? temporary(builder, ISA_VGPR, dwords) : NO_OPERAND;
        high.bounce = prepare_bounce_address(emitter, temporary(builder, ISA_VGPR, 1));
        high.lanes = temporary_mask(builder);
        high.failed = temporary_mask(builder);
    }
    return high;
}

static void emit_new_value(struct emitter *emitter, const struct high_access *high, struct isa_operand new_value,
                           struct isa_operand old_value) {
    struct isa_inst original = high->ds;
    original.addr = high->bounce;
    original.offset = 0;
    original.dst = high->result;
    unsigned dwords = access_bytes(&high->ds) / 4;
    emit_lds(emitter, (struct isa_inst){.op = plain_ds_op(dwords, true), .addr = high->bounce, .data = old_value});
    emit_lds(emitter, original);
    emit_lds(emitter, (struct isa_inst){.op = plain_ds_op(dwords, false), .dst = new_value, .addr = high->bounce});
    drain(emitter, IN_LDS, TAG_RESULT);
}

static void emit_swap_loop(struct emitter *emitter, const struct high_access *high) {
    struct builder *builder = &emitter->builder;
    unsigned dwords = high->seen.dwords;
    bool wide = dwords == 2;
    struct isa_operand new_value = operand_part(high->pair, 0, dwords);
    struct isa_operand old_value = operand_part(high->pair, dwords, dwords);
    uint32_t again = program_label(builder->program);

    emit(builder, mask_op(builder, OP_s_mov_b32), high->lanes, exec_mask(builder));
    emit_spilled(emitter, (struct isa_inst){.op = wide ? OP_global_load_b64 : OP_global_load_b32, .dst = high->seen},
                 high->place);
    drain(emitter, SPILLED_LOADS, TAG_RESULT);
    emit_label(builder, again);
    copy_vector(builder, old_value, high->seen);
    emit_new_value(emitter, high, new_value, old_value);
    enum isa_op swap = wide ? OP_global_atomic_cmpswap_b64 : OP_global_atomic_cmpswap_b32;
    emit_spilled(emitter, (struct isa_inst){.op = swap, .dst = high->seen, .data = high->pair}, high->place);
    drain(emitter, SPILLED_LOADS, TAG_RESULT);
    emit(builder, wide ? OP_v_cmp_ne_u64 : OP_v_cmp_ne_u32, high->failed, high->seen, old_value);
    emit(builder, mask_op(builder, OP_s_and_b32), exec_mask(builder), exec_mask(builder), high->failed);
    emit_branch(builder, OP_s_cbranch_execnz, again);
    emit(builder, mask_op(builder, OP_s_mov_b32), exec_mask(builder), high->lanes);
    copy_vector(builder, high->ds.dst, high->result);
}

void emit_high(struct emitter *emitter, const struct high_access *high) {
    const struct isa_inst *ds = &high->ds;
    if (needs_bounce(ds)) {
        emit_swap_loop(emitter, high);
        return;
    }
    struct isa_inst twin = {.op = twin_op(emitter->pass, ds, ISA_CLASS_GLOBAL), .dst = ds->dst, .data = ds->data};
    if (high->pair.file != ISA_NONE) {
        copy_vector(&emitter->builder, high->pair, ds->data);
        copy_vector(&emitter->builder, operand_part(high->pair, ds->data.dwords, ds->data.dwords), ds->data2);
        twin.data = high->pair;
    }
    emit_spilled(emitter, twin, high->place);
}
