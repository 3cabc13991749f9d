// Saves live registers that inserted code needs, and restores them.
//
//     v_writelane_b32 vH, s7, 0                   an SGPR goes to a lane of a VGPR that is free in all lanes
//     scratch_store_b32 off, v9, off offset:N     a VGPR goes to scratch, behind the kernel's own frame
//     ...
//     v_readlane_b32 s7, vH, 0
//     scratch_load_b32 v9, off, off offset:N
//     s_waitcnt vmcnt(0)
#include "emu/program/internal.h"
#include "emu/program/registers.h"

enum {
    RSRC2_ENABLE_SCRATCH = 1,
    RSRC2_USER_SGPRS_SHIFT = 1,
    MAX_USER_SGPRS = 16,
    HWREG_FLAT_SCRATCH_LO = 20, // gfx10; the high half is the next
    HWREG_ALL_BITS = 31 << 11,
    RESOURCE_BASE_HIGH_MASK = 0xffff,
    MAX_PRIVATE_BYTES = 127 << 10, // per lane: what the smallest scratch size field holds
};

static bool is_architected(const struct program *program) { return program->target->features & ISA_HAS_FLAT_SCRATCH; }

// Hand-written kernels ask for no scratch address. It arrives among the other inputs, and those behind it move up.
// Preloaded arguments cannot: older firmware leaves them to the kernel, which loads them to their old places.
static bool ask_for_scratch_address(struct program *program) {
    if (program->setup.preload_dwords || program->setup.user_sgprs + 2 > MAX_USER_SGPRS)
        return false;
    program->descriptor.properties |= 1 << ISA_IN_FLAT_SCRATCH_INIT;
    program->descriptor.rsrc2 += 2 << RSRC2_USER_SGPRS_SHIFT;
    program_descriptor_changed(program);
    return true;
}

// Without architected scratch the kernel must point FLAT_SCRATCH at its wave's share. VCC is free at the entry.
// Each pass that borrows does so, because its prologue runs before those of earlier passes.
static void point_at_scratch(struct builder *parent) {
    struct program *program = parent->program;
    const int *input = program->setup.input;
    bool must_ask = input[ISA_IN_FLAT_SCRATCH_INIT] < 0 && input[ISA_IN_SCRATCH_RESOURCE] < 0;
    if ((must_ask && !ask_for_scratch_address(program)) || !make_room_for_specials(program, SPECIAL_SGPRS)) {
        program_refuse_at(program, parent->origin, "no VGPR is free, and the kernel has no scratch to save one in");
        return;
    }
    int base = input[input[ISA_IN_FLAT_SCRATCH_INIT] >= 0 ? ISA_IN_FLAT_SCRATCH_INIT : ISA_IN_SCRATCH_RESOURCE];
    struct builder b = edit_open(program, EDIT_FIRST_OF_ALL, 0, 0);
    bool cdna = isa_is_cdna(program->target);
    struct isa_operand low = isa_special(cdna ? ISA_FLAT_SCRATCH_LO : ISA_VCC, 1), high = isa_special(low.index + 1, 1);
    emit(&b, OP_s_and_b32, high, isa_sgpr(base + 1, 1), isa_imm(RESOURCE_BASE_HIGH_MASK));
    emit(&b, OP_s_add_u32, low, isa_sgpr(base, 1), isa_sgpr(input[ISA_IN_SCRATCH_OFFSET], 1));
    emit(&b, OP_s_addc_u32, high, high, isa_imm(0));
    if (!cdna) {
        EMIT(&b, OP_s_setreg_b32, .src = {low}, .imm = HWREG_ALL_BITS | HWREG_FLAT_SCRATCH_LO);
        EMIT(&b, OP_s_setreg_b32, .src = {high}, .imm = HWREG_ALL_BITS | (HWREG_FLAT_SCRATCH_LO + 1));
    }
    for (unsigned sgpr = base; must_ask && sgpr + 2 < program->setup.input_sgprs; sgpr++)
        emit(&b, OP_s_mov_b32, isa_sgpr(sgpr, 1), isa_sgpr(sgpr + 2, 1));
}

// The largest offset that a scratch instruction holds when it has no address register.
static int64_t direct_reach(const struct program *program) {
    switch (program->target->generation) {
    case ISA_GFX90A: return -1;
    case ISA_GFX10: return 2047;
    case ISA_GFX12: return (1 << 23) - 1;
    default: return 4095;
    }
}

static void prepare_scratch(struct builder *builder) {
    struct program *program = builder->program;
    bool is_first = !program->has_save_area;
    if (is_first)
        program->save_area = align_up(program->descriptor.private_segment_size, 4);
    program->has_save_area = true;
    uint64_t end = program->save_area + UINT64_C(4) * (builder->dwords_saved + 1);
    if (end > MAX_PRIVATE_BYTES || program->descriptor.private_segment_size > MAX_PRIVATE_BYTES)
        program_refuse_at(program, builder->origin,
                          "no VGPR is free, and the kernel's stack leaves no place to save one");
    if (end > program->descriptor.private_segment_size)
        program->descriptor.private_segment_size = align_up(end, 16);
    program->descriptor.rsrc2 |= RSRC2_ENABLE_SCRATCH;
    program_descriptor_changed(program);
    if (is_first && !is_architected(program))
        point_at_scratch(builder);
    if (builder->save_address.file || (int64_t)end - 4 <= direct_reach(program))
        return;
    if (!(builder->save_address = temporary_if_free(builder, ISA_SGPR, 1)).file)
        program_refuse_at(program, builder->origin,
                          "no VGPR is free, nor an SGPR for the address at which to save one");
    emit(builder, OP_s_mov_b32, builder->save_address, isa_imm(program->save_area));
}

static void move_vgpr(struct builder *builder, const struct borrowed *borrowed, bool store) {
    struct isa_inst inst = {.op = store ? OP_scratch_store_b32 : OP_scratch_load_b32,
                            .base = builder->save_address,
                            .offset =
                                4 * borrowed->place + (builder->save_address.file ? 0 : builder->program->save_area)};
    *(store ? &inst.data : &inst.dst) = isa_vgpr(borrowed->reg - ISA_REG_VGPR, 1);
    emit_inst(builder, inst);
}

// Inverting EXEC needs no register but clobbers SCC, so there is a copy of the code for each value of SCC.
static void move_inactive_lanes(struct builder *builder, const struct borrowed *borrowed, bool store) {
    uint32_t was_set = program_label(builder->program), done = program_label(builder->program);
    await_scc(builder);
    emit_branch(builder, OP_s_cbranch_scc1, was_set);
    for (int scc = 0; scc < 2; scc++) {
        emit(builder, mask_op(builder, OP_s_not_b32), exec_mask(builder), exec_mask(builder));
        move_vgpr(builder, borrowed, store);
        emit(builder, mask_op(builder, OP_s_not_b32), exec_mask(builder), exec_mask(builder));
        emit(builder, OP_s_cmp_lg_u32, NO_OPERAND, isa_imm(scc), isa_imm(0));
        if (!scc)
            emit_branch(builder, OP_s_branch, done);
        emit_label(builder, scc ? done : was_set);
    }
}

static void move(struct builder *builder, const struct borrowed *borrowed, bool store) {
    move_vgpr(builder, borrowed, store);
    if (borrowed->all_lanes)
        move_inactive_lanes(builder, borrowed, store);
}

static bool remember(struct builder *builder, struct borrowed borrowed) {
    if (builder->borrowed_count == MAX_BORROWED)
        return program_refuse_at(builder->program, builder->origin, "its replacement needs too many registers");
    builder->borrowed[builder->borrowed_count++] = borrowed;
    return true;
}

void borrow_vgpr(struct builder *builder, unsigned index, bool all_lanes) {
    prepare_scratch(builder);
    struct borrowed borrowed = {ISA_REG_VGPR + index, builder->dwords_saved++, all_lanes};
    if (remember(builder, borrowed))
        move(builder, &borrowed, true);
}

void borrow_sgpr(struct builder *builder, unsigned index) {
    if (!builder->lane_holder.file)
        builder->lane_holder = temporary_in_all_lanes(builder, 1);
    if (remember(builder, (struct borrowed){index, .place = builder->lanes_used}))
        emit(builder, OP_v_writelane_b32, builder->lane_holder, isa_sgpr(index, 1), isa_imm(builder->lanes_used++));
}

// The stores are waited for too: a kernel may release its VGPRs early only if none to scratch is outstanding.
void edit_end(struct builder *builder) {
    const char *tag = builder->tag;
    builder->tag = NULL;
    for (unsigned i = 0; i < builder->borrowed_count; i++)
        if (builder->borrowed[i].reg < ISA_REG_VGPR)
            emit(builder, OP_v_readlane_b32, isa_sgpr(builder->borrowed[i].reg, 1), builder->lane_holder,
                 isa_imm(builder->borrowed[i].place));
    for (unsigned i = 0; i < builder->borrowed_count; i++)
        if (builder->borrowed[i].reg >= ISA_REG_VGPR)
            move(builder, &builder->borrowed[i], false);
    if (builder->borrowed_count > builder->lanes_used) {
        uint8_t counts[ISA_COUNTERS];
        memset(counts, ISA_NO_WAIT, sizeof counts);
        counts[ISA_CNT_LOAD] = counts[ISA_CNT_STORE] = 0;
        builder->tag = "restore wait";
        emit_waits(builder, counts);
    }
    builder->borrowed_count = builder->lanes_used = 0;
    builder->tag = tag;
}
