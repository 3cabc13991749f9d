// A workgroup's slot in the pool: claimed in a prologue, remembered in each wave's slot word, given back at each exit.
//
//     first wave:   take tickets until a slot's count goes from 0 to 1;  write the word to LDS;  barrier;  barrier
//     other waves:  barrier;  read the word;  add 1 to the count;  barrier
//     every exit:   subtract 1 from the count
//
// Hardware ids would not do as slot numbers, because preemption moves waves. It never moves them to another die.
#include "emu/spill/emitter.h"

#include "emu/program/liveness.h"

enum {
    RSRC2_ID_DIMENSIONS_SHIFT = 11,
    GETREG_XCC_ID = 20 | (4 - 1) << 11, // its low four bits
    MSG_DEALLOC_VGPRS = 3,
};

// The prologue's registers.
struct claim {
    struct builder builder;
    struct isa_operand pool, word, scalar, lanes; // SGPRs
    struct isa_operand data, addr, mailbox;       // VGPRs; the last holds the LDS address that passes the word on
};

void choose_home(struct pass *pass) {
    pass->home = reserve_registers(pass->program, ISA_SGPR, 1);
    if (pass->home.file == ISA_NONE && !isa_regs_has(program_touched(pass->program), ISA_M0))
        pass->home = isa_special(ISA_M0, 1);
    if (pass->home.file == ISA_NONE)
        pass->home = reserve_registers(pass->program, ISA_VGPR, 1);
}

// Between a slot's number and its offset.
static void emit_slot_shift(const struct pass *pass, struct builder *builder, enum isa_op op, struct isa_operand to,
                            struct isa_operand from) {
    emit_with_address(builder, op, to, from, ADDRESS_PART,
                      address_half(EMU_SLOT_DOUBLINGS, __builtin_ctz(pass->slot_bytes), 0));
}

static void emit_pool_address(struct builder *builder, struct isa_operand pair) {
    for (unsigned half = 0; half < 2; half++)
        emit_with_address(builder, OP_s_mov_b32, operand_part(pair, half, 1), ADDRESS_PART, NO_OPERAND,
                          address_half(EMU_POOL, 0, half));
}

static void emit_header_atomic(struct builder *builder, struct isa_inst atomic) {
    atomic.target = builder->program->target;
    isa_set_scope(&atomic, ISA_SCOPE_DEVICE);
    builder->tag = TAG_HEADER;
    emit_inst(builder, atomic);
    builder->tag = NULL;
}

// Applies `op` to the first word of a header line, and leaves the old value in `result`, if that is an SGPR.
static void update_line(struct claim *claim, struct isa_operand line, enum isa_op op, uint32_t operand,
                        struct isa_operand result) {
    struct builder *builder = &claim->builder;
    bool compares = op == OP_global_atomic_cmpswap_b32, returns = result.file != ISA_NONE;
    struct isa_operand first = operand_part(claim->data, 0, 1);
    emit(builder, OP_v_lshlrev_b32, claim->addr, isa_imm(POOL_LINE_SHIFT), line);
    emit(builder, OP_v_mov_b32, first, isa_imm(operand));
    if (compares)
        emit(builder, OP_v_mov_b32, operand_part(claim->data, 1, 1), isa_imm(0));
    emit_header_atomic(builder, (struct isa_inst){.op = op,
                                                  .dst = returns ? first : NO_OPERAND,
                                                  .addr = claim->addr,
                                                  .data = compares ? claim->data : first,
                                                  .base = claim->pool});
    emit_drain(builder, returns ? ISA_CNT_LOAD : ISA_CNT_STORE, TAG_SLOT);
    if (returns)
        emit(builder, OP_v_readfirstlane_b32, result, first);
}

static void emit_barrier(struct builder *builder) {
    if (isa_has_op(builder->program->target, OP_s_barrier)) {
        EMIT(builder, OP_s_barrier);
    } else {
        emit(builder, OP_s_barrier_signal, NO_OPERAND, isa_imm(WORKGROUP_BARRIER));
        EMIT(builder, OP_s_barrier_wait, .imm = (uint16_t)WORKGROUP_BARRIER);
    }
}

// A partition of a chip has consecutive dies, which need not start at 0.
static void emit_die(struct builder *builder, struct isa_operand die, uint32_t dies) {
    uint32_t remainders = 0;
    for (uint32_t id = 0; id < POOL_MAX_DIES; id++)
        remainders |= id % dies << 4 * id;
    EMIT(builder, OP_s_getreg_b32, .dst = die, .imm = GETREG_XCC_ID);
    emit(builder, OP_s_lshl_b32, die, die, isa_imm(2));
    emit(builder, OP_s_lshr_b32, die, isa_imm(remainders), die);
    emit(builder, OP_s_and_b32, die, die, isa_imm(POOL_MAX_DIES - 1));
}

static void emit_leader(const struct pass *pass, struct claim *claim) {
    const struct emu_pool *pool = &pass->spill->pool;
    struct builder *builder = &claim->builder;
    uint32_t again = program_label(pass->program), first_ticket = pool->dies * pool->slots_per_die;
    emit_label(builder, again);
    if (pool->dies > 1) {
        emit_die(builder, claim->scalar, pool->dies);
        emit(builder, OP_s_add_u32, claim->word, claim->scalar, isa_imm(first_ticket));
    } else {
        emit(builder, OP_s_mov_b32, claim->word, isa_imm(first_ticket));
    }
    update_line(claim, claim->word, OP_global_atomic_inc_u32, pool->slots_per_die - 1, claim->word);
    if (pool->dies > 1) {
        emit(builder, OP_s_mul_i32, claim->scalar, claim->scalar, isa_imm(pool->slots_per_die));
        emit(builder, OP_s_add_u32, claim->word, claim->word, claim->scalar);
    }
    update_line(claim, claim->word, OP_global_atomic_cmpswap_b32, 1, claim->scalar);
    emit(builder, OP_s_cmp_lg_u32, NO_OPERAND, claim->scalar, isa_imm(0));
    emit_branch(builder, OP_s_cbranch_scc1, again);

    emit_slot_shift(pass, builder, OP_s_lshl_b32, claim->word, claim->word);
    emit(builder, OP_v_add_nc_u32, claim->addr, claim->word,
         isa_imm(pass->bounce_stride ? pass->program->wave_size : 0));
    EMIT(builder, OP_ds_store_b32, .addr = claim->mailbox, .data = claim->addr);
    emit_drain(builder, ISA_CNT_DS, TAG_SLOT);
    emit_barrier(builder);
}

static void emit_follower(const struct pass *pass, struct claim *claim) {
    struct builder *builder = &claim->builder;
    emit_barrier(builder);
    if (pass->bounce_stride) {
        emit(builder, OP_v_mov_b32, claim->addr, isa_imm(pass->program->wave_size));
        EMIT(builder, OP_ds_add_rtn_u32, .dst = claim->addr, .addr = claim->mailbox, .data = claim->addr);
    } else {
        EMIT(builder, OP_ds_load_b32, .dst = claim->addr, .addr = claim->mailbox);
    }
    emit_drain(builder, ISA_CNT_DS, TAG_SLOT);
    emit(builder, OP_v_readfirstlane_b32, claim->word, claim->addr);
    emit_slot_shift(pass, builder, OP_s_lshr_b32, claim->scalar, claim->word);
    update_line(claim, claim->scalar, OP_global_atomic_add_u32, 1, NO_OPERAND);
}

// Sets SCC unless this wave has the work-item (0, 0, 0). That takes all three ids, which the kernel may not expect.
static void emit_follower_test(struct program *program, struct claim *claim) {
    struct builder *builder = &claim->builder;
    struct isa_operand ids = isa_vgpr(0, 1);
    bool packed = program->target->features & ISA_HAS_PACKED_IDS;
    if (!packed)
        emit(builder, OP_v_or3_b32, ids = claim->addr, isa_vgpr(0, 1), isa_vgpr(1, 1), isa_vgpr(2, 1));
    emit(builder, OP_v_readfirstlane_b32, claim->scalar, ids);
    if (packed && program->setup.id_dimensions < 3)
        emit(builder, OP_v_and_b32, ids, isa_imm((1 << ID_BITS * program->setup.id_dimensions) - 1), ids);
    emit(builder, OP_s_and_b32, claim->scalar, claim->scalar, isa_imm((1 << ID_BITS * 3) - 1));
    program->descriptor.rsrc2 &= ~(UINT32_C(3) << RSRC2_ID_DIMENSIONS_SHIFT);
    program->descriptor.rsrc2 |= 2 << RSRC2_ID_DIMENSIONS_SHIFT;
    program_descriptor_changed(program);
}

void claim_slot(struct pass *pass) {
    struct program *program = pass->program;
    struct claim claim = {.builder = edit_entry(program)};
    struct builder *builder = &claim.builder;
    keep_registers(builder, isa_vgpr(0, program->target->features & ISA_HAS_PACKED_IDS ? 1 : 3));
    claim.pool = temporary(builder, ISA_SGPR, 2);
    claim.lanes = temporary_mask(builder);
    claim.word = pass->home.file == ISA_SGPR ? pass->home : temporary(builder, ISA_SGPR, 1);
    claim.scalar = temporary(builder, ISA_SGPR, 1);
    claim.data = temporary(builder, ISA_VGPR, 2);
    claim.addr = temporary(builder, ISA_VGPR, 1);
    claim.mailbox = temporary(builder, ISA_VGPR, 1);
    uint32_t follower = program_label(program), joined = program_label(program);

    emit_follower_test(program, &claim);
    emit(builder, mask_op(builder, OP_s_mov_b32), claim.lanes, exec_mask(builder));
    emit(builder, mask_op(builder, OP_s_mov_b32), exec_mask(builder), isa_imm(1));
    emit_pool_address(builder, claim.pool);
    emit(builder, OP_v_mov_b32, claim.mailbox, isa_imm(pass->own_lds));
    emit_branch(builder, OP_s_cbranch_scc1, follower);
    emit_leader(pass, &claim);
    emit_branch(builder, OP_s_branch, joined);
    emit_label(builder, follower);
    emit_follower(pass, &claim);
    emit_label(builder, joined);
    emit_barrier(builder);

    if (pass->home.file == ISA_SPECIAL || pass->home.file == ISA_VGPR)
        emit(builder, pass->home.file == ISA_VGPR ? OP_v_mov_b32 : OP_s_mov_b32, pass->home, claim.word);
    set_pinned_windows(pass, builder, claim.word);
    emit(builder, mask_op(builder, OP_s_mov_b32), exec_mask(builder), claim.lanes);
    edit_end(builder);
}

// Yields a scalar operand: the home itself, or `scalar`. Only a home in LDS needs `vector`, and an active lane.
static struct isa_operand fetch_word(const struct pass *pass, struct builder *builder, struct isa_operand scalar,
                                     struct isa_operand vector) {
    if (pass->home.file == ISA_VGPR) {
        emit(builder, OP_v_readlane_b32, scalar, pass->home, isa_imm(0));
    } else if (pass->home.file == ISA_NONE) {
        emit(builder, OP_v_mov_b32, vector, isa_imm(pass->own_lds));
        EMIT(builder, OP_ds_load_b32, .dst = vector, .addr = vector);
        emit_drain(builder, ISA_CNT_DS, TAG_RESULT);
        emit(builder, OP_v_readfirstlane_b32, scalar, vector);
    } else {
        return pass->home;
    }
    return scalar;
}

bool frees_vgprs(const struct isa_inst *inst) {
    return inst->op == OP_s_sendmsg && inst->imm == MSG_DEALLOC_VGPRS && inst->target->generation >= ISA_GFX11;
}

// The wave ends here, so once no load is in flight any register will do, short of the reserved ones.
void release_slot(struct pass *pass, struct builder *builder, uint32_t index) {
    struct isa_regs none = {0};
    if (memcmp(loading_before(pass->program, index), &none, sizeof none) != 0) {
        uint8_t counts[ISA_COUNTERS] = {[ISA_CNT_STORE] = ISA_NO_WAIT, [ISA_CNT_EXP] = ISA_NO_WAIT};
        emit_waits(builder, counts);
    }
    struct isa_operand pool = isa_sgpr(0, 2), scalar = isa_sgpr(0, 1), addr = isa_vgpr(0, 1), one = isa_vgpr(1, 1);
    emit(builder, mask_op(builder, OP_s_mov_b32), exec_mask(builder), isa_imm(1));
    emit_slot_shift(pass, builder, OP_s_lshr_b32, scalar, fetch_word(pass, builder, scalar, addr));
    emit(builder, OP_v_lshlrev_b32, addr, isa_imm(POOL_LINE_SHIFT), scalar);
    emit(builder, OP_v_mov_b32, one, isa_imm(1));
    emit_pool_address(builder, pool);
    emit_header_atomic(builder,
                       (struct isa_inst){.op = OP_global_atomic_sub_u32, .addr = addr, .data = one, .base = pool});
}

struct isa_operand prepare_slot_word(struct emitter *emitter) {
    struct isa_operand home = emitter->pass->home, scalar = NO_OPERAND, vector = NO_OPERAND;
    if (home.file == ISA_VGPR || home.file == ISA_NONE)
        scalar = temporary(&emitter->builder, ISA_SGPR, 1);
    if (home.file == ISA_NONE)
        vector = temporary(&emitter->builder, ISA_VGPR, 1);
    return fetch_word(emitter->pass, &emitter->builder, scalar, vector);
}

struct isa_operand prepare_bounce_address(struct emitter *emitter, struct isa_operand address) {
    const struct pass *pass = emitter->pass;
    struct builder *builder = &emitter->builder;
    emit_lane_index(builder, address, prepare_slot_word(emitter));
    emit(builder, OP_v_and_b32, address, isa_imm(MIN_SLOT_BYTES - 1), address);
    emit(builder, OP_v_lshlrev_b32, address, isa_imm(__builtin_ctz(pass->bounce_stride)), address);
    emit(builder, OP_v_add_nc_u32, address, isa_imm(pass->own_lds), address);
    return address;
}
