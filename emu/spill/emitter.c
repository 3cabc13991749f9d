// Small steps that every rewritten site takes.
#include "emu/spill/emitter.h"

#include "emu/program/liveness.h"

void keep_cached_registers(struct emitter *emitter) {
    for (unsigned i = 0; i < CACHED_WINDOWS; i++)
        keep_registers(&emitter->builder, emitter->path->windows[i].pair);
    keep_registers(&emitter->builder, emitter->path->bounce_address);
}

struct emitter open_sites(struct pass *pass, struct path *path, const struct builder *parent, uint32_t index,
                          uint32_t count) {
    struct emitter emitter = {pass, path, index, count, .builder = edit_within(parent, index, count)};
    keep_cached_registers(&emitter);
    return emitter;
}

struct emitter open_detour(struct emitter *outer) {
    claim_scc(outer);
    claim_vcc(outer);
    struct emitter inner = open_sites(outer->pass, outer->path, &outer->builder, outer->index, outer->count);
    inner.has_scc = inner.has_vcc = true;
    return inner;
}

void close_emitter(struct emitter *emitter) {
    struct builder *builder = &emitter->builder;
    if (emitter->kept_vcc.file != ISA_NONE)
        emit(builder, mask_op(builder, OP_s_mov_b32), vcc_mask(builder), emitter->kept_vcc);
    restore_scc(builder, emitter->kept_scc);
    edit_end(builder);
}

void claim_scc(struct emitter *emitter) {
    if (!emitter->has_scc)
        emitter->kept_scc = keep_scc(&emitter->builder);
    emitter->has_scc = true;
}

void claim_vcc(struct emitter *emitter) {
    struct builder *builder = &emitter->builder;
    if (!emitter->has_vcc && vcc_is_busy(builder, emitter->index)) {
        emitter->kept_vcc = temporary_mask(builder);
        save_vcc(builder, emitter->index, emitter->kept_vcc);
    }
    emitter->has_vcc = true;
}

static bool has_vcc(const struct builder *builder, const struct isa_regs *regs) {
    return isa_regs_has(regs, ISA_VCC) || (mask_dwords(builder) == 2 && isa_regs_has(regs, ISA_VCC_HI));
}

bool vcc_is_busy(const struct builder *builder, uint32_t index) {
    return has_vcc(builder, busy_before(builder->program, index));
}

// The original may count on DS instructions writing their results in order.
bool loads_pending_register(struct program *program, uint32_t index) {
    struct isa_operand dst = program->instructions[index].isa.dst;
    for (unsigned dword = 0; dword < dst.dwords; dword++)
        if (isa_regs_has(loading_before(program, index), operand_reg(dst) + dword))
            return true;
    return false;
}

void save_vcc(struct builder *builder, uint32_t index, struct isa_operand to) {
    if (has_vcc(builder, loading_before(builder->program, index)))
        emit_wait(builder, ISA_CNT_KM, 0);
    emit(builder, mask_op(builder, OP_s_mov_b32), to, vcc_mask(builder));
}

void copy_vector(struct builder *builder, struct isa_operand to, struct isa_operand from) {
    enum isa_op op = to.file == ISA_AGPR     ? OP_v_accvgpr_write_b32
                     : from.file == ISA_AGPR ? OP_v_accvgpr_read_b32
                                             : OP_v_mov_b32;
    for (unsigned dword = 0; dword < from.dwords; dword++)
        emit(builder, op, operand_part(to, dword, 1), operand_part(from, dword, 1));
}

struct isa_operand copy_in_vgprs(struct emitter *emitter, struct isa_operand operand) {
    if (operand.file == ISA_NONE)
        return operand;
    struct isa_operand copy = temporary(&emitter->builder, ISA_VGPR, operand.dwords);
    copy_vector(&emitter->builder, copy, operand);
    return copy;
}

void emit_lds(struct emitter *emitter, struct isa_inst inst) {
    inst.encoding = ISA_ENC_AUTO;
    emit_inst(&emitter->builder, inst);
    waits_note_lds(&emitter->path->waits);
}

// The waves of a workgroup in WGP mode sit behind two caches, so their accesses must go past those.
void emit_spilled(struct emitter *emitter, struct isa_inst inst, struct place place) {
    const struct program *program = emitter->pass->program;
    inst.target = program->target;
    inst.wave_size = program->wave_size;
    inst.addr = place.addr;
    inst.base = place.base;
    inst.offset = place.offset;
    isa_set_scope(&inst, isa_is_cdna(program->target) || program->setup.wgp_mode ? ISA_SCOPE_GROUP : ISA_SCOPE_CU);
    emitter->builder.tag = TAG_SPILLED;
    emit_inst(&emitter->builder, inst);
    emitter->builder.tag = NULL;
    (emitter->is_early ? waits_note_early : waits_note_spilled)(&emitter->path->waits, &inst);
}

void drain(struct emitter *emitter, unsigned kinds, const char *tag) {
    waits_drain(&emitter->path->waits, &emitter->builder, kinds, tag);
}

void emit_lane_index(struct builder *builder, struct isa_operand to, struct isa_operand plus) {
    emit(builder, OP_v_mbcnt_lo_u32_b32, to, isa_imm(-1), plus);
    if (builder->program->wave_size == 64)
        emit(builder, OP_v_mbcnt_hi_u32_b32, to, isa_imm(-1), to);
}

enum isa_op plain_ds_op(unsigned dwords, bool is_store) {
    static const enum isa_op ops[2][4] = {{OP_ds_load_b32, OP_ds_load_b64, OP_ds_load_b96, OP_ds_load_b128},
                                          {OP_ds_store_b32, OP_ds_store_b64, OP_ds_store_b96, OP_ds_store_b128}};
    return ops[is_store][dwords - 1];
}

void forget_overwritten(struct path *path, const struct isa_inst *inst) {
    forget_written_windows(path, inst);
    if (path->bounce_address.file == ISA_NONE)
        return;
    struct isa_regs reads, writes;
    isa_registers(inst, &reads, &writes);
    if (isa_regs_has(&writes, operand_reg(path->bounce_address)) || isa_regs_has(&writes, ISA_EXEC) ||
        isa_regs_has(&writes, ISA_EXEC_HI) || isa_is(inst, ISA_RELATIVE))
        path->bounce_address = NO_OPERAND;
}

void join_paths(struct path *path, const struct path *other) {
    waits_join(&path->waits, &other->waits);
    join_windows(path, other);
    if (!operands_overlap(path->bounce_address, other->bounce_address))
        path->bounce_address = NO_OPERAND;
}
