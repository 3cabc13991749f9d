// An unaligned access that lies across the cut, a byte at a time.
//
// The lanes in question have already run the DS instruction, to no harm: what it stored above the cut is never read,
// and what it loaded is now replaced. The bytes pass through a row of VGPRs that shifts right by one byte a turn.
#include "emu/spill/emitter.h"

struct byte_loop {
    struct isa_operand row, byte, distance, turns;
    struct place place;
    bool loads;
};

static void emit_one_byte(struct emitter *emitter, const struct byte_loop *loop) {
    struct builder *builder = &emitter->builder;
    struct isa_operand exec = exec_mask(builder), vcc = vcc_mask(builder);
    struct isa_operand dst = loop->loads ? loop->byte : NO_OPERAND;
    struct isa_operand data = loop->loads ? NO_OPERAND : operand_part(loop->row, 0, 1);
    emit(builder, OP_v_cmp_gt_i32, vcc, isa_imm(0), loop->distance);
    emit(builder, mask_op(builder, OP_s_and_saveexec_b32), vcc, vcc);
    emit(builder, OP_v_add_nc_u32, loop->byte, isa_imm(emitter->pass->cut), loop->distance);
    enum isa_op op = loop->loads ? OP_ds_load_u8 : OP_ds_store_b8;
    emit_lds(emitter, (struct isa_inst){.op = op, .dst = dst, .addr = loop->byte, .data = data});
    drain(emitter, loop->loads ? IN_LDS : 0, TAG_RESULT);
    emit(builder, mask_op(builder, OP_s_xor_b32), exec, exec, vcc);
    op = loop->loads ? OP_global_load_u8 : OP_global_store_b8;
    emit_spilled(emitter, (struct isa_inst){.op = op, .dst = dst, .data = data}, loop->place);
    drain(emitter, loop->loads ? SPILLED_LOADS : 0, TAG_RESULT);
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

static void emit_detour(struct emitter *emitter, const struct isa_inst *ds, struct isa_operand distance) {
    struct builder *builder = &emitter->builder;
    unsigned bytes = access_bytes(ds);
    struct byte_loop loop = {.distance = distance, .loads = isa_is(ds, ISA_LOAD)};
    loop.row = temporary(builder, ISA_VGPR, (bytes + 3) / 4);
    loop.byte = temporary(builder, ISA_VGPR, 1);
    loop.turns = temporary(builder, ISA_SGPR, 1);
    loop.place = prepare_place(emitter, distance, emitter->pass->cut);
    struct isa_operand lanes = temporary_mask(builder);

    drain(emitter, loop.loads ? SPILLED_LOADS : 0, TAG_OVERWRITE);
    emit(builder, mask_op(builder, OP_s_and_saveexec_b32), lanes, vcc_mask(builder));
    copy_vector(builder, loop.row, ds->data);
    if (!loop.loads && isa_is(ds, ISA_D16_HI))
        emit(builder, OP_v_lshrrev_b32, loop.row, isa_imm(16), loop.row);
    emit_byte_loop(emitter, &loop, bytes);
    if (loop.loads && bytes == 2)
        place_halfword(builder, ds, &loop);
    if (loop.loads)
        copy_vector(builder, ds->dst, loop.row);
    emit(builder, mask_op(builder, OP_s_mov_b32), exec_mask(builder), lanes);
}

void emit_straddlers(struct emitter *outer, const struct isa_inst *ds, struct isa_operand distance) {
    struct builder *builder = &outer->builder;
    uint32_t done = program_label(builder->program);
    emit(builder, OP_v_cmp_lt_u32, vcc_mask(builder), isa_imm(-(int32_t)access_bytes(ds)), distance);
    emit_branch(builder, OP_s_cbranch_vccz, done);

    struct path skipped = *outer->path;
    struct emitter detour = open_detour(outer);
    emit_detour(&detour, ds, distance);
    close_emitter(&detour);
    emit_label(builder, done);
    join_paths(outer->path, &skipped);
}
