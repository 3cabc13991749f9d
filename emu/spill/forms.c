// Reduces every way to reach LDS to plain DS accesses.
#include "emu/spill/emitter.h"

// A dead VGPR that the block leaves alone for as long as can be, within a bounded look ahead; or ISA_NONE.
static struct isa_operand lasting_temporary(struct emitter *emitter) {
    const struct program *program = emitter->pass->program;
    const struct block *block = &program->blocks[program->instructions[emitter->index].block];
    struct isa_operand lasting = NO_OPERAND;
    for (uint32_t count = emitter->count; count <= 128 && emitter->index + count <= block->first + block->count;
         count *= 2) {
        struct builder ahead = edit_within(&emitter->builder, emitter->index, count);
        struct isa_operand found = temporary_if_free(&ahead, ISA_VGPR, 1);
        edit_end(&ahead);
        if (found.file == ISA_NONE)
            break;
        lasting = found;
    }
    keep_registers(&emitter->builder, lasting);
    return lasting;
}

static struct isa_operand prepare_lasting_bounce_address(struct emitter *emitter) {
    struct isa_operand *kept = &emitter->path->bounce_address;
    if (kept->file != ISA_NONE)
        return *kept;
    *kept = lasting_temporary(emitter);
    return prepare_bounce_address(emitter, kept->file != ISA_NONE ? *kept : temporary(&emitter->builder, ISA_VGPR, 1));
}

// Plain loads, each of which its original instruction then transposes out of the bounce area.
void emit_transposes(struct emitter *emitter, const struct site *sites) {
    for (const struct site *site = sites; site < sites + emitter->count; site++)
        if (is_undecided(emitter->pass, site))
            claim_vcc(emitter);
    for (const struct site *site = sites; site < sites + emitter->count; site++) {
        const struct isa_inst *inst = site_inst(emitter->pass, site);
        struct isa_inst load = {
            .op = plain_ds_op(inst->dst.dwords, false), .dst = inst->dst, .addr = inst->addr, .offset = inst->offset};
        struct emitter own =
            open_sites(emitter->pass, emitter->path, &emitter->builder, emitter->index, emitter->count);
        own.has_vcc = emitter->has_vcc;
        emit_ds(&own, (struct access){load, site->base.value});
        close_emitter(&own);
    }
    keep_cached_registers(emitter);
    struct isa_operand bounce = prepare_lasting_bounce_address(emitter);
    drain(emitter, SPILLED_LOADS | IN_LDS, TAG_RESULT);
    for (const struct site *site = sites; site < sites + emitter->count; site++) {
        struct isa_inst inst = *site_inst(emitter->pass, site);
        inst.addr = bounce;
        inst.offset = 0;
        if (site > sites)
            waits_begin_op(&emitter->path->waits);
        emit_lds(emitter,
                 (struct isa_inst){.op = plain_ds_op(inst.dst.dwords, true), .addr = bounce, .data = inst.dst});
        emit_lds(emitter, inst);
    }
}

// The same access as a DS instruction, but for its address.
static struct isa_inst ds_twin_of_flat(struct emitter *emitter, const struct isa_inst *flat) {
    struct isa_inst ds = {.op = twin_op(emitter->pass, flat, ISA_CLASS_DS), .dst = flat->dst, .data = flat->data};
    if (isa_info(flat)->atomic == ISA_ATOMIC_CMPSWAP) {
        ds.data = operand_part(flat->data, 0, flat->data.dwords / 2);
        ds.data2 = operand_part(flat->data, ds.data.dwords, ds.data.dwords);
    }
    return ds;
}

// Sets VCC for the lanes whose address is in the LDS aperture.
static void compare_aperture(struct emitter *emitter, const struct isa_inst *flat) {
    struct builder *builder = &emitter->builder;
    struct isa_operand aperture = temporary(builder, ISA_SGPR, 2);
    claim_vcc(emitter);
    emit(builder, OP_s_mov_b64, aperture, isa_special(ISA_SHARED_BASE, 2));
    emit(builder, OP_v_cmp_eq_u32, vcc_mask(builder), operand_part(aperture, 1, 1), operand_part(flat->addr, 1, 1));
}

// Lanes that mean other memory keep the flat instruction, and all the others run its twin.
static void emit_flat_as_twin(struct emitter *emitter, const struct isa_inst *flat) {
    struct builder *builder = &emitter->builder;
    struct isa_operand exec = exec_mask(builder), lanes = temporary_mask(builder);
    struct isa_inst ds = ds_twin_of_flat(emitter, flat);
    if (isa_info(flat)->atomic == ISA_ATOMIC_SWAP && ds.dst.file == ISA_NONE) // LDS has none without a result
        ds.dst = temporary(builder, ISA_VGPR, flat->data.dwords);
    bool loads = ds.dst.file != ISA_NONE;
    ds.addr = operand_part(flat->addr, 0, 1);
    ds.offset = flat->offset;
    if (ds.op == OP_invalid) {
        program_refuse(builder->program, emitter->index, "it may reach LDS, which has no such operation");
        return;
    }
    emit(builder, mask_op(builder, OP_s_mov_b32), lanes, exec);
    emit(builder, mask_op(builder, OP_s_and_not1_b32), exec, exec, vcc_mask(builder));
    emit_first_lanes(emitter, flat);
    emit(builder, mask_op(builder, OP_s_and_not1_b32), exec, lanes, exec);
    struct emitter in_lds = open_detour(emitter);
    emit_ds(&in_lds, (struct access){ds, VALUE_UNKNOWN});
    drain(&in_lds, loads ? SPILLED_LOADS : 0, TAG_RESULT);
    close_emitter(&in_lds);
    emit(builder, mask_op(builder, OP_s_mov_b32), exec, lanes);
}

// Where nothing has moved, the lanes below the cut can keep the flat instruction too.
static void emit_flat_detour(struct emitter *emitter, struct isa_inst flat) {
    const struct pass *pass = emitter->pass;
    struct builder *builder = &emitter->builder;
    struct isa_operand dst = flat.dst, distance = temporary(builder, ISA_VGPR, 1);
    emit(builder, OP_v_add_nc_u32, distance, isa_imm(flat.offset - (int32_t)pass->cut), operand_part(flat.addr, 0, 1));
    emit(builder, OP_v_cndmask_b32, distance, isa_imm(-CUT_ALIGNMENT), distance, vcc_mask(builder));
    if (isa_is(&flat, ISA_ATOMIC) && flat.data.file == ISA_AGPR) {
        flat.data = copy_in_vgprs(emitter, flat.data);
        flat.dst = dst.dwords ? temporary(builder, ISA_VGPR, dst.dwords) : NO_OPERAND;
    }
    struct isa_inst ds = ds_twin_of_flat(emitter, &flat);
    if (ds.op == OP_invalid)
        program_refuse(pass->program, emitter->index, "it may reach LDS, which has no such operation");
    else
        emit_split(emitter, &flat, &ds, distance, VALUE_UNKNOWN);
    drain(emitter, dst.dwords ? SPILLED_LOADS : 0, TAG_RESULT);
    if (dst.file != flat.dst.file)
        copy_vector(builder, dst, flat.dst);
}

static void emit_flat(struct emitter *emitter, const struct site *site) {
    const struct isa_inst *flat = site_inst(emitter->pass, site);
    struct builder *builder = &emitter->builder;
    uint32_t plain = program_label(builder->program), done = program_label(builder->program);
    claim_scc(emitter);
    compare_aperture(emitter, flat);
    emit_branch(builder, OP_s_cbranch_vccz, plain);

    struct path before = *emitter->path;
    struct emitter detour = open_detour(emitter);
    order_before(emitter->pass, site, &emitter->path->waits, builder);
    if (has_moved_part(emitter->pass))
        emit_flat_as_twin(&detour, flat);
    else
        emit_flat_detour(&detour, *flat);
    order_after(emitter->pass, site, &emitter->path->waits, builder);
    close_emitter(&detour);
    emit_branch(builder, OP_s_branch, done);

    emit_label(builder, plain);
    emit_original(builder, emitter->index);
    waits_note_original(&before.waits, flat);
    emit_label(builder, done);
    join_paths(emitter->path, &before);
}

static struct isa_operand prepare_m0_address(struct emitter *emitter, const struct site *site) {
    struct builder *builder = &emitter->builder;
    struct isa_operand address = temporary(builder, ISA_VGPR, 1), m0 = isa_special(ISA_M0, 1);
    if (site->kind == SITE_LANE_INDEX) {
        struct isa_operand masked = temporary(builder, ISA_SGPR, 1);
        claim_scc(emitter);
        emit(builder, OP_s_and_b32, masked, m0, isa_imm(LANE_INDEX_M0_MASK));
        m0 = masked;
    }
    if (site->lane_stride) {
        emit_lane_index(builder, address, isa_imm(0));
        emit(builder, OP_v_lshl_add_u32, address, address, isa_imm(__builtin_ctz(site->lane_stride)), m0);
    } else {
        emit(builder, OP_v_mov_b32, address, m0);
    }
    return address;
}

static void emit_lane_indexed(struct emitter *emitter, const struct site *site, struct value base) {
    const struct isa_inst *inst = site_inst(emitter->pass, site);
    struct isa_inst ds = {.op = plain_ds_op(1, isa_is(inst, ISA_STORE)),
                          .dst = inst->dst,
                          .addr = prepare_m0_address(emitter, site),
                          .data = inst->data,
                          .offset = inst->offset};
    emit_ds(emitter, (struct access){ds, base});
}

// The program waits for the data on the load counter alone, so the site ends as a wait for all DS instructions does.
static void emit_direct(struct emitter *emitter, const struct site *site, struct value base) {
    struct builder *builder = &emitter->builder;
    struct isa_inst load = *site_inst(emitter->pass, site);
    load.op = twin_op(emitter->pass, &load, isa_info(&load)->op_class);
    load.lds = false;
    load.dst = temporary(builder, ISA_VGPR, site->bytes / 4);
    struct isa_inst store = {
        .op = plain_ds_op(site->bytes / 4, true), .addr = prepare_m0_address(emitter, site), .data = load.dst};
    if (load.offset < 0) {
        emit(builder, OP_v_add_nc_u32, store.addr, isa_imm(load.offset), store.addr);
        base = value_add(base, value_constant(load.offset));
    } else {
        store.offset = load.offset;
    }
    emit_inst(builder, load);
    waits_note_original(&emitter->path->waits, &load);
    emit_drain(builder, ISA_CNT_LOAD, TAG_RESULT);
    emit_ds(emitter, (struct access){store, base});
    if (side_of_access(emitter->pass, base, store.offset, site->bytes) != SIDE_HIGH)
        drain(emitter, IN_LDS, TAG_RESULT);
    emitter->path->waits.released = true;
}

// One lane adds or subtracts the number of active lanes, and all get the old value.
static void emit_counter(struct emitter *emitter, const struct site *site, struct value base) {
    const struct isa_inst *inst = site_inst(emitter->pass, site);
    struct builder *builder = &emitter->builder;
    bool wave64 = builder->program->wave_size == 64;
    struct isa_operand exec = exec_mask(builder), lanes = temporary_mask(builder);
    struct isa_operand scalar = temporary(builder, ISA_SGPR, 1), count = temporary(builder, ISA_VGPR, 1);
    struct isa_inst ds = {.op = inst->op == OP_ds_append ? OP_ds_add_rtn_u32 : OP_ds_sub_rtn_u32,
                          .dst = count,
                          .addr = prepare_m0_address(emitter, site),
                          .data = count,
                          .offset = inst->offset};
    claim_scc(emitter);
    claim_vcc(emitter);
    emit(builder, wave64 ? OP_s_bcnt1_i32_b64 : OP_s_bcnt1_i32_b32, scalar, exec);
    emit(builder, OP_v_mov_b32, count, scalar);
    emit(builder, wave64 ? OP_s_ctz_i32_b64 : OP_s_ctz_i32_b32, scalar, exec);
    emit(builder, mask_op(builder, OP_s_lshl_b32), lanes, isa_imm(1), scalar);
    emit(builder, mask_op(builder, OP_s_and_saveexec_b32), lanes, lanes);

    struct emitter one_lane = open_detour(emitter);
    emit_ds(&one_lane, (struct access){ds, base});
    drain(&one_lane, SPILLED_LOADS | IN_LDS, TAG_RESULT);
    close_emitter(&one_lane);
    emit(builder, OP_v_readfirstlane_b32, scalar, count);
    emit(builder, mask_op(builder, OP_s_mov_b32), exec, lanes);
    emit(builder, OP_v_mov_b32, count, scalar);
    copy_vector(builder, inst->dst, count);
}

void emit_site(struct emitter *emitter, const struct site *site) {
    const struct isa_inst *inst = site_inst(emitter->pass, site);
    struct value base = site->base.value;
    switch ((enum site_kind)site->kind) {
    case SITE_DS: emit_ds(emitter, (struct access){*inst, base}); break;
    case SITE_TRANSPOSE: emit_transposes(emitter, site); break;
    case SITE_FLAT: emit_flat(emitter, site); break;
    case SITE_LANE_INDEX: emit_lane_indexed(emitter, site, base); break;
    case SITE_DIRECT: emit_direct(emitter, site, base); break;
    case SITE_COUNTER: emit_counter(emitter, site, base); break;
    }
}
