// An unaligned access that lies across an edge of the spilled range or across the limit, a byte at a time.
//
// The lanes in question have already run the DS instruction, to no harm: what it stored amiss is never read, and what
// it loaded is now replaced. The bytes pass through a row of VGPRs that shifts right by one byte a turn.
//
// Across the limit, gfx12 stores the bytes and loads the dwords that are in range. Earlier targets promise neither.
#include "emu/spill/emitter.h"

struct byte_loop {
    struct isa_operand row, byte, distance, turns;
    struct place place;
    bool loads;
    uint32_t edge; // `distance` is from there
};

// LDS atomics must be aligned, on any GPU.
bool may_lie_across(const struct access *access, uint32_t edge) {
    unsigned bytes = access_bytes(&access->ds), alignment = bytes == 12 ? 16 : bytes;
    struct value address = value_add(access->base, value_constant(access->ds.offset));
    return edge && !isa_is(&access->ds, ISA_ATOMIC) && address.maybe % alignment &&
           value_restrict(&address, (int64_t)edge - bytes + 1, (int64_t)edge - 1);
}

static struct isa_inst byte_access(const struct byte_loop *loop, enum isa_op load, enum isa_op store) {
    if (loop->loads)
        return (struct isa_inst){.op = load, .dst = loop->byte, .addr = loop->byte};
    return (struct isa_inst){.op = store, .addr = loop->byte, .data = operand_part(loop->row, 0, 1)};
}

static void emit_real_byte(struct emitter *emitter, const struct byte_loop *loop) {
    const struct pass *pass = emitter->pass;
    uint32_t real_edge = loop->edge - (loop->edge == pass->cut ? 0 : spilled_span(pass));
    emit(&emitter->builder, OP_v_add_nc_u32, loop->byte, isa_imm(real_edge), loop->distance);
    emit_lds(emitter, byte_access(loop, OP_ds_load_u8, OP_ds_store_b8));
    drain(emitter, loop->loads ? IN_LDS : 0, TAG_RESULT);
}

// A global access extends its address with zeros, so a negative distance will not do.
static void emit_spilled_byte(struct emitter *emitter, const struct byte_loop *loop) {
    if (loop->edge != emitter->pass->cut)
        emit(&emitter->builder, OP_v_add_nc_u32, loop->byte, isa_imm(spilled_span(emitter->pass)), loop->distance);
    emit_spilled(emitter, byte_access(loop, OP_global_load_u8, OP_global_store_b8), loop->place);
    drain(emitter, loop->loads ? SPILLED_LOADS : 0, TAG_RESULT);
}

static void emit_one_byte(struct emitter *emitter, const struct byte_loop *loop) {
    struct builder *builder = &emitter->builder;
    struct isa_operand exec = exec_mask(builder), vcc = vcc_mask(builder);
    bool ends_the_range = loop->edge == emitter->pass->resume;
    emit(builder, OP_v_cmp_gt_i32, vcc, isa_imm(0), loop->distance);
    emit(builder, mask_op(builder, OP_s_and_saveexec_b32), vcc, vcc);
    (ends_the_range ? emit_spilled_byte : emit_real_byte)(emitter, loop);
    if (loop->edge != emitter->pass->limit) {
        emit(builder, mask_op(builder, OP_s_xor_b32), exec, exec, vcc);
        (ends_the_range ? emit_real_byte : emit_spilled_byte)(emitter, loop);
    }
    emit(builder, mask_op(builder, OP_s_mov_b32), exec, vcc);
}

static void emit_byte_loop(struct emitter *emitter, const struct byte_loop *loop, unsigned bytes) {
    struct builder *builder = &emitter->builder;
    uint32_t again = program_label(builder->program);
    emit(builder, OP_s_mov_b32, loop->turns, isa_imm(bytes - 1));
    emit_label(builder, again);
    emit_one_byte(emitter, loop);
    for (unsigned dword = 0; dword < loop->row.dwords; dword++) {
        struct isa_operand word = operand_part(loop->row, dword, 1);
        struct isa_operand above = dword + 1 < loop->row.dwords ? operand_part(loop->row, dword + 1, 1) : loop->byte;
        emit(builder, OP_v_alignbit_b32, word, above, word, isa_imm(8));
    }
    emit(builder, OP_v_add_nc_u32, loop->distance, isa_imm(1), loop->distance);
    emit(builder, OP_s_sub_u32, loop->turns, loop->turns, isa_imm(1));
    emit_branch(builder, OP_s_cbranch_scc0, again);
}

// Two bytes have arrived at the top of `row`. On CDNA a d16 load clears the other half, as the DS instruction has done.
static void place_halfword(struct builder *builder, const struct isa_inst *ds, const struct byte_loop *loop) {
    if (isa_is(ds, ISA_D16_HI))
        emit(builder, OP_v_and_b32, loop->row, isa_imm(-0x10000), loop->row);
    else
        emit(builder, isa_is(ds, ISA_SIGNED) ? OP_v_ashrrev_i32 : OP_v_lshrrev_b32, loop->row, isa_imm(16), loop->row);
    if (isa_is(ds, ISA_D16)) {
        copy_vector(builder, loop->byte, ds->dst);
        emit(builder, OP_v_and_b32, loop->byte, isa_imm(isa_is(ds, ISA_D16_HI) ? 0xffff : -0x10000), loop->byte);
        emit(builder, OP_v_or_b32, loop->row, loop->row, loop->byte);
    }
}

// The loop has left the number of bytes that are out of range in `distance`.
static void clear_dwords_past_limit(struct builder *builder, const struct byte_loop *loop) {
    for (unsigned dword = 0; dword < loop->row.dwords; dword++) {
        struct isa_operand word = operand_part(loop->row, dword, 1);
        emit(builder, OP_v_cmp_ge_i32, vcc_mask(builder), isa_imm(4 * (loop->row.dwords - 1 - dword)), loop->distance);
        emit(builder, OP_v_cndmask_b32, word, isa_imm(0), word, vcc_mask(builder));
    }
}

static void emit_detour(struct emitter *emitter, const struct isa_inst *ds, struct isa_operand distance,
                        uint32_t edge) {
    struct builder *builder = &emitter->builder;
    unsigned bytes = access_bytes(ds);
    struct byte_loop loop = {.distance = distance, .loads = isa_is(ds, ISA_LOAD), .edge = edge};
    loop.row = temporary(builder, ISA_VGPR, (bytes + 3) / 4);
    loop.byte = temporary(builder, ISA_VGPR, 1);
    loop.turns = temporary(builder, ISA_SGPR, 1);
    loop.place = prepare_place(emitter, edge == emitter->pass->cut ? distance : loop.byte, emitter->pass->cut);
    struct isa_operand lanes = temporary_mask(builder);

    drain(emitter, loop.loads ? SPILLED_LOADS : 0, TAG_OVERWRITE);
    emit(builder, mask_op(builder, OP_s_and_saveexec_b32), lanes, vcc_mask(builder));
    copy_vector(builder, loop.row, ds->data);
    if (!loop.loads && isa_is(ds, ISA_D16_HI))
        emit(builder, OP_v_lshrrev_b32, loop.row, isa_imm(16), loop.row);
    emit_byte_loop(emitter, &loop, bytes);
    if (loop.loads && edge == emitter->pass->limit)
        clear_dwords_past_limit(builder, &loop);
    if (loop.loads && bytes == 2)
        place_halfword(builder, ds, &loop);
    if (loop.loads)
        copy_vector(builder, ds->dst, loop.row);
    emit(builder, mask_op(builder, OP_s_mov_b32), exec_mask(builder), lanes);
}

static void emit_edge(struct emitter *outer, const struct isa_inst *ds, struct isa_operand distance, uint32_t edge) {
    struct builder *builder = &outer->builder;
    uint32_t done = program_label(builder->program);
    emit(builder, OP_v_cmp_lt_u32, vcc_mask(builder), isa_imm(-(int32_t)access_bytes(ds)), distance);
    emit_branch(builder, OP_s_cbranch_vccz, done);

    struct path skipped = *outer->path;
    struct emitter detour = open_detour(outer);
    emit_detour(&detour, ds, distance, edge);
    close_emitter(&detour);
    emit_label(builder, done);
    join_paths(outer->path, &skipped);
}

// The lanes that went through one edge's loop have left `distance` a little larger, which keeps them off a lower edge.
static void emit_later_edge(struct emitter *emitter, const struct access *access, struct isa_operand distance,
                            uint32_t edge) {
    int32_t from_cut = (int32_t)(edge - emitter->pass->cut);
    if (!may_lie_across(access, edge))
        return;
    emit(&emitter->builder, OP_v_add_nc_u32, distance, isa_imm(-from_cut), distance);
    emit_edge(emitter, &access->ds, distance, edge);
    emit(&emitter->builder, OP_v_add_nc_u32, distance, isa_imm(from_cut), distance);
}

void emit_straddlers(struct emitter *emitter, const struct access *access, struct isa_operand distance) {
    const struct pass *pass = emitter->pass;
    const struct isa_inst *ds = &access->ds;
    if (pass->program->target->generation >= ISA_GFX12 && (isa_is(ds, ISA_STORE) || access_bytes(ds) > 4) &&
        pass->moved_end == pass->limit)
        emit_later_edge(emitter, access, distance, pass->limit);
    if (has_moved_part(pass))
        emit_later_edge(emitter, access, distance, pass->resume);
    if (may_lie_across(access, pass->cut))
        emit_edge(emitter, ds, distance, pass->cut);
}
