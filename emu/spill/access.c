// A DS access that may fall in the spilled range or outside it, lane by lane. This is right for any address.
//
//     ds_load_b32 v4, v1 offset:16    ->    v_add_nc_u32 vT, 16 - CUT, v1
//                                           v_cmp_lt_u32 vcc, SPAN - 4, vT    ; not wholly in the spilled range
//                                           s_and_saveexec vcc, vcc
//                                           ds_load_b32 v4, v1 offset:16
//                                           s_waitcnt lgkmcnt(0)
//                                           s_xor exec, exec, vcc
//                                           global_load_b32 v4, vT, s[window] glc
//                                           s_mov exec, vcc
#include "emu/spill/emitter.h"

void emit_first_lanes(struct emitter *emitter, const struct isa_inst *inst) {
    if (isa_info(inst)->op_class == ISA_CLASS_FLAT) {
        emit_inst(&emitter->builder, *inst);
        waits_note_original(&emitter->path->waits, inst);
        if (inst->dst.file != ISA_NONE)
            emit_drain(&emitter->builder, ISA_CNT_LOAD, TAG_OVERWRITE);
    } else {
        emit_lds(emitter, *inst);
    }
    if (inst->dst.file != ISA_NONE)
        drain(emitter, IN_LDS, TAG_OVERWRITE);
}

// VCC holds the lanes for `low`.
static void emit_both_sides(struct emitter *emitter, const struct isa_inst *low, const struct high_access *highs,
                            unsigned count) {
    struct builder *builder = &emitter->builder;
    struct isa_operand exec = exec_mask(builder), vcc = vcc_mask(builder);
    emit(builder, mask_op(builder, OP_s_and_saveexec_b32), vcc, vcc);
    emit_first_lanes(emitter, low);
    emit(builder, mask_op(builder, OP_s_xor_b32), exec, exec, vcc);
    for (unsigned i = 0; i < count; i++)
        emit_high(emitter, &highs[i]);
    emit(builder, mask_op(builder, OP_s_mov_b32), exec, vcc);
}

void emit_split(struct emitter *emitter, const struct isa_inst *low, const struct isa_inst *ds,
                struct isa_operand distance, struct value base) {
    const struct pass *pass = emitter->pass;
    struct builder *builder = &emitter->builder;
    claim_scc(emitter);
    claim_vcc(emitter);
    struct high_access high = prepare_high(emitter, ds, distance, pass->cut);
    emit(builder, OP_v_cmp_lt_u32, vcc_mask(builder), isa_imm(spilled_span(pass) - access_bytes(ds)), distance);
    emit_both_sides(emitter, low, &high, 1);
    emit_straddlers(emitter, &(struct access){*ds, base}, distance);
}

bool splits_at_the_cut(const struct pass *pass, const struct access *access) {
    const struct isa_inst *ds = &access->ds;
    bool in_range = (int64_t)access->base.max + ds->offset + access_bytes(ds) <= pass->resume;
    return in_range && pass->cut && !may_lie_across(access, pass->cut) &&
           (access->base.min >= 0 || ds->offset <= (int32_t)pass->cut);
}

static void emit_either(struct emitter *emitter, const struct access *access) {
    const struct pass *pass = emitter->pass;
    const struct isa_inst *ds = &access->ds;
    struct builder *builder = &emitter->builder;
    if (splits_at_the_cut(pass, access)) {
        struct isa_inst low = prepare_offset(emitter, *ds, ds->offset);
        claim_scc(emitter);
        claim_vcc(emitter);
        struct high_access high = prepare_high(emitter, ds, ds->addr, ds->offset);
        emit(builder, OP_v_cmp_gt_i32, vcc_mask(builder), isa_imm((int32_t)pass->cut - ds->offset), ds->addr);
        emit_both_sides(emitter, &low, &high, 1);
        return;
    }
    struct isa_operand distance = temporary(builder, ISA_VGPR, 1);
    emit(builder, OP_v_add_nc_u32, distance, isa_imm(ds->offset - (int32_t)pass->cut), ds->addr);
    struct isa_inst low = prepare_real(emitter, access, distance);
    emit_split(emitter, &low, ds, distance, access->base);
}

static void emit_single(struct emitter *emitter, const struct access *access) {
    const struct isa_inst *ds = &access->ds;
    enum side side = side_of_access(emitter->pass, access->base, ds->offset, access_bytes(ds));
    if (side == SIDE_LOW) {
        bool has_moved = access_has_moved(emitter->pass, access->base, ds->offset, access_bytes(ds));
        emit_lds(emitter, prepare_offset(emitter, *ds, ds->offset - (has_moved ? spilled_span(emitter->pass) : 0)));
    } else if (side == SIDE_HIGH) {
        struct high_access high = prepare_high(emitter, ds, ds->addr, ds->offset);
        emit_high(emitter, &high);
    } else {
        emit_either(emitter, access);
    }
}

static struct access half_of(struct pass *pass, const struct access *pair, unsigned half) {
    const struct isa_inst *ds = &pair->ds;
    unsigned dwords = access_bytes(ds) / 4;
    return (struct access){{.op = twin_op(pass, ds, ISA_CLASS_DS),
                            .dst = ds->dst.dwords ? operand_part(ds->dst, half * dwords, dwords) : NO_OPERAND,
                            .addr = ds->addr,
                            .data = half ? ds->data2 : ds->data,
                            .offset = half ? ds->offset2 : ds->offset},
                           pair->base};
}

unsigned parts_of(struct pass *pass, const struct site *site, struct access parts[2]) {
    struct access whole = parts[0] = (struct access){*site_inst(pass, site), site->base.value};
    if (!isa_info(&whole.ds)->stride)
        return 1;
    for (unsigned half = 0; half < 2; half++)
        parts[half] = half_of(pass, &whole, half);
    return 2;
}

// Whether each lane has both addresses on one side of the cut.
static bool halves_split_alike(const struct pass *pass, const struct access halves[2]) {
    int64_t first = lesser(halves[0].ds.offset, halves[1].ds.offset);
    int64_t last = greater(halves[0].ds.offset, halves[1].ds.offset);
    for (unsigned half = 0; half < 2; half++)
        if (!splits_at_the_cut(pass, &halves[half]) ||
            side_of_access(pass, halves->base, halves[half].ds.offset, access_bytes(&halves->ds)) != SIDE_EITHER)
            return false;
    return !value_may_lie_in(halves->base, pass->cut - last, pass->cut - first - 1);
}

// The lanes below the cut keep the two-address form.
static void emit_stores_alike(struct emitter *emitter, const struct isa_inst *pair, const struct access *first,
                              const struct access *second) {
    struct builder *builder = &emitter->builder;
    claim_scc(emitter);
    claim_vcc(emitter);
    struct high_access highs[2] = {prepare_high(emitter, &first->ds, pair->addr, first->ds.offset),
                                   prepare_high(emitter, &second->ds, pair->addr, second->ds.offset)};
    emit(builder, OP_v_cmp_gt_i32, vcc_mask(builder), isa_imm((int32_t)emitter->pass->cut - pair->offset), pair->addr);
    emit_both_sides(emitter, pair, highs, 2);
}

// The half that overwrites the address goes last. Of two stores to one address, the hardware keeps the first.
static void emit_pair(struct emitter *emitter, struct access access) {
    const struct isa_inst *ds = &access.ds;
    struct access halves[2] = {half_of(emitter->pass, &access, 0), half_of(emitter->pass, &access, 1)};
    unsigned first = operands_overlap(halves[0].ds.dst, ds->addr) || (ds->data.dwords && ds->offset == ds->offset2);
    if (isa_is(ds, ISA_STORE) && window_is_pinned(emitter->pass, ds->offset) &&
        window_is_pinned(emitter->pass, ds->offset2) && halves_split_alike(emitter->pass, halves)) {
        emit_stores_alike(emitter, ds, &halves[first], &halves[!first]);
        return;
    }
    emit_single(emitter, &halves[first]);
    emit_single(emitter, &halves[!first]);
}

// An atomic works on VGPR copies of its operands if they are AGPRs, or if one half could overwrite the other's data.
void emit_ds(struct emitter *emitter, struct access access) {
    struct isa_inst *ds = &access.ds;
    bool is_pair = isa_info(ds)->stride;
    struct isa_operand dst = ds->dst;
    bool copies = isa_is(ds, ISA_ATOMIC) && (is_pair || ds->data.file == ISA_AGPR);
    if (copies) {
        ds->data = copy_in_vgprs(emitter, ds->data);
        ds->data2 = copy_in_vgprs(emitter, ds->data2);
        ds->dst = dst.dwords ? temporary(&emitter->builder, ISA_VGPR, dst.dwords) : NO_OPERAND;
    }
    if (is_pair)
        emit_pair(emitter, access);
    else
        emit_single(emitter, &access);
    if (copies && dst.dwords) {
        drain(emitter, SPILLED_LOADS | IN_LDS, TAG_RESULT);
        copy_vector(&emitter->builder, dst, ds->dst);
    }
}
