// The addresses above the spilled range, which have moved down in real LDS to close the gap. For a range of 32K:
//
//     ds_load_b32 v4, v2 offset:40000          ds_load_b32 v4, v2 offset:7232
//     ds_load_b32 v5, v1                 ->    v_add_nc_u32 v1, -32768, v1
//     ds_load_b32 v6, v1 offset:16             ds_load_b32 v5, v1
//     v_xor_b32 v3, 64, v1                     ds_load_b32 v6, v1 offset:16
//                                              v_add_nc_u32 v1, 32768, v1       ; only if it is read again
//                                              v_xor_b32 v3, 64, v1
#include "emu/spill/emitter.h"

#include "emu/program/liveness.h"

#define FAR_OUT_OF_RANGE INT32_MIN
enum { JUST_OUT_OF_RANGE = -16 }; // an inline constant

static void add_in_place(struct builder *builder, struct isa_operand address, int32_t addend) {
    emit(builder, OP_v_add_nc_u32, address, isa_imm(addend), address);
}

static void drop_lowered(struct lowered *lowered, unsigned number) {
    lowered->vgprs[number] = lowered->vgprs[--lowered->count];
}

// Whether the site can run as it is once its address register is lowered.
static bool takes_lowered_address(const struct pass *pass, const struct site *site) {
    const struct isa_inst *inst = site_inst(pass, site);
    int32_t offsets[2];
    for (unsigned i = site_offsets(pass, site, offsets); i-- > 0;)
        if (!access_has_moved(pass, site->base.value, offsets[i], site->bytes))
            return false;
    return (site->kind == SITE_DS || site->kind == SITE_TRANSPOSE) && !operands_overlap(inst->addr, inst->data) &&
           !operands_overlap(inst->addr, inst->data2) &&
           !(isa_is(inst, ISA_D16) && operands_overlap(inst->addr, inst->dst));
}

// A register that is not busy is dead in the active lanes, which are the only ones that were lowered.
void raise_addresses(const struct pass *pass, struct lowered *lowered, struct builder *builder, uint32_t index) {
    while (lowered->count) {
        struct isa_operand address = isa_vgpr(lowered->vgprs[--lowered->count], 1);
        if (isa_regs_has(busy_before(pass->program, index), operand_reg(address)))
            add_in_place(builder, address, spilled_span(pass));
    }
}

void raise_address(const struct pass *pass, struct lowered *lowered, struct builder *builder,
                   struct isa_operand address) {
    for (unsigned number = lowered->count; number-- > 0;)
        if (lowered->vgprs[number] == address.index) {
            add_in_place(builder, address, spilled_span(pass));
            drop_lowered(lowered, number);
        }
}

void raise_needed_addresses(const struct pass *pass, struct lowered *lowered, struct builder *builder, uint32_t index,
                            const struct site *site) {
    if (!lowered->count)
        return;
    const struct isa_inst *inst = &pass->program->instructions[index].isa;
    struct isa_regs reads, writes;
    isa_registers(inst, &reads, &writes);
    if (isa_regs_has(&writes, ISA_EXEC) || isa_regs_has(&writes, ISA_EXEC_HI) || isa_is(inst, ISA_RELATIVE))
        raise_addresses(pass, lowered, builder, index);
    for (unsigned number = lowered->count; number-- > 0;) {
        struct isa_operand address = isa_vgpr(lowered->vgprs[number], 1);
        unsigned reg = operand_reg(address);
        if (!isa_regs_has(busy_before(pass->program, index), reg)) {
            drop_lowered(lowered, number);
        } else if ((isa_regs_has(&reads, reg) || isa_regs_has(&writes, reg)) &&
                   !(site && operands_overlap(inst->addr, address) && takes_lowered_address(pass, site))) {
            raise_address(pass, lowered, builder, address);
        }
    }
}

static void emit_with_lowered_address(struct emitter *emitter, const struct site *site, struct lowered *lowered) {
    struct isa_inst inst = *site_inst(emitter->pass, site);
    int32_t span = spilled_span(emitter->pass);
    unsigned number = 0;
    while (number < lowered->count && lowered->vgprs[number] != inst.addr.index)
        number++;
    if (number == lowered->count && inst.offset >= span && !isa_info(&inst)->stride) {
        inst.offset -= span;
        emit_lds(emitter, inst);
        return;
    }
    if (number == lowered->count) {
        add_in_place(&emitter->builder, inst.addr, -span);
        lowered->vgprs[lowered->count++] = inst.addr.index;
    }
    emit_original(&emitter->builder, site->index);
    waits_note_lds(&emitter->path->waits);
    if (operands_overlap(inst.addr, inst.dst))
        drop_lowered(lowered, number);
}

// So the load stays asynchronous.
static void emit_with_lowered_m0(struct emitter *emitter, const struct site *site) {
    struct builder *builder = &emitter->builder;
    struct isa_operand m0 = isa_special(ISA_M0, 1), span = isa_imm(spilled_span(emitter->pass));
    claim_scc(emitter);
    emit(builder, OP_s_sub_u32, m0, m0, span);
    emit_original(builder, site->index);
    waits_note_original(&emitter->path->waits, site_inst(emitter->pass, site));
    if (isa_regs_has(busy_before(builder->program, site->index + 1), ISA_M0))
        emit(builder, OP_s_add_u32, m0, m0, span);
}

void emit_moved(struct emitter *emitter, const struct site *site, struct lowered *lowered) {
    const struct pass *pass = emitter->pass;
    if (takes_lowered_address(pass, site))
        emit_with_lowered_address(emitter, site, lowered);
    else if (site->kind == SITE_DIRECT && site->base.value.min >= spilled_span(pass) &&
             (int64_t)site->base.value.max + site_inst(pass, site)->offset + site->bytes <= pass->limit)
        emit_with_lowered_m0(emitter, site);
    else
        emit_site(emitter, site);
}

// One half of a two-address form can have an offset that no single-address form holds.
struct isa_inst prepare_offset(struct emitter *emitter, struct isa_inst ds, int32_t offset) {
    ds.offset = offset;
    if (offset >= 0 && offset <= MAX_DS_OFFSET)
        return ds;
    struct isa_operand address = temporary(&emitter->builder, ISA_VGPR, 1);
    emit(&emitter->builder, OP_v_add_nc_u32, address, isa_imm(offset), ds.addr);
    ds.addr = address;
    ds.offset = 0;
    return ds;
}

// The part of such a store that lies in the spilled range would land on other data.
static bool stores_across(const struct access *access, uint32_t edge) {
    return isa_is(&access->ds, ISA_STORE) && may_lie_across(access, edge);
}

static void discard_stores_across(struct emitter *emitter, const struct access *access, struct isa_operand address,
                                  struct isa_operand distance, uint32_t edge) {
    struct builder *builder = &emitter->builder;
    int32_t from_cut = (int32_t)(edge - emitter->pass->cut);
    if (!stores_across(access, edge))
        return;
    if (from_cut)
        add_in_place(builder, distance, -from_cut);
    emit(builder, OP_v_cmp_ge_u32, vcc_mask(builder), isa_imm(-(int32_t)access_bytes(&access->ds)), distance);
    emit(builder, OP_v_cndmask_b32, address, isa_imm(JUST_OUT_OF_RANGE), address, vcc_mask(builder));
    if (from_cut)
        add_in_place(builder, distance, from_cut);
}

static struct isa_inst prepare_lane_by_lane(struct emitter *emitter, const struct access *access,
                                            struct isa_operand distance) {
    const struct pass *pass = emitter->pass;
    struct builder *builder = &emitter->builder;
    struct isa_inst ds = access->ds;
    struct isa_operand address = temporary(builder, ISA_VGPR, 1), vcc = vcc_mask(builder);
    int32_t last = (int32_t)(lesser(pass->moved_end, INT32_MAX) - pass->resume - access_bytes(&ds));
    claim_vcc(emitter);
    emit(builder, OP_v_add_nc_u32, address, isa_imm(-spilled_span(pass)), distance);
    emit(builder, OP_v_cmp_lt_u32, vcc, isa_imm(last), address);
    emit(builder, OP_v_cndmask_b32, address, isa_imm(0), isa_imm(1), vcc);
    emit(builder, OP_v_mul_u32_u24, address, isa_imm(spilled_span(pass)), address);
    emit(builder, OP_v_add_nc_u32, address, address, distance);
    add_in_place(builder, address, (int32_t)pass->cut - spilled_span(pass));
    discard_stores_across(emitter, access, address, distance, pass->cut);
    discard_stores_across(emitter, access, address, distance, pass->resume);
    ds.addr = address;
    ds.offset = 0;
    return ds;
}

struct isa_inst prepare_real(struct emitter *emitter, const struct access *access, struct isa_operand distance) {
    const struct pass *pass = emitter->pass;
    struct isa_inst ds = access->ds;
    int64_t first = (int64_t)access->base.min + ds.offset;
    int64_t end = (int64_t)access->base.max + ds.offset + access_bytes(&ds);
    // If the bounce area reaches beyond the limit then all spills, and what is out of range must not land in it.
    if (pass->own_lds_end > pass->limit) {
        ds.addr = temporary(&emitter->builder, ISA_VGPR, 1);
        ds.offset = 0;
        emit(&emitter->builder, OP_v_mov_b32, ds.addr, isa_imm(FAR_OUT_OF_RANGE));
        return ds;
    }
    if (!has_moved_part(pass) || (end <= pass->resume && !stores_across(access, pass->cut)))
        return prepare_offset(emitter, ds, ds.offset);
    if (first >= pass->cut && end <= pass->moved_end && !stores_across(access, pass->resume))
        return prepare_offset(emitter, ds, ds.offset - spilled_span(pass));
    return prepare_lane_by_lane(emitter, access, distance);
}
