// Computes each droppable atomic's new value with ALU instructions, bit for bit as the memory system does.
//
// Float min and max are done on the bits, since v_min and v_max depend on MODE and treat NaNs differently. The rules,
// from "Float Memory Atomics" in AMD's ISA guides: a signalling NaN wins and is made quiet, memory's first; a quiet NaN
// loses; -0 is below +0; the result is an unflushed copy of an input.
#include "emu/atomics/update.h"

enum { CLASS_SIGNALLING_NAN = 1, CLASS_QUIET_NAN = 2 };

static struct isa_operand dword_of(struct isa_operand operand, unsigned dword) {
    return isa_is_immediate(&operand) ? operand : operand_part(operand, dword, 1);
}

static struct isa_operand top_of(struct isa_operand operand) { return dword_of(operand, operand.dwords - 1); }

void emit_copy(struct builder *builder, struct isa_operand to, struct isa_operand from) {
    enum isa_op op = to.file == ISA_AGPR     ? OP_v_accvgpr_write_b32
                     : from.file == ISA_AGPR ? OP_v_accvgpr_read_b32
                                             : OP_v_mov_b32;
    for (unsigned dword = 0; dword < to.dwords; dword++)
        emit(builder, op, dword_of(to, dword), dword_of(from, dword));
}

void emit_compare(struct builder *builder, enum isa_op narrow, enum isa_op wide, struct isa_operand mask,
                  struct isa_operand left, struct isa_operand right) {
    EMIT(builder, left.dwords == 2 ? wide : narrow, .sdst = mask, .src = {left, right});
}

static void emit_select(struct builder *builder, const struct update *update, struct isa_operand if_set,
                        struct isa_operand otherwise) {
    for (unsigned dword = 0; dword < update->result.dwords; dword++)
        emit(builder, OP_v_cndmask_b32, dword_of(update->result, dword), dword_of(otherwise, dword),
             dword_of(if_set, dword), update->mask);
}

static void emit_bitwise(struct builder *builder, const struct update *update, enum isa_op op) {
    for (unsigned dword = 0; dword < update->result.dwords; dword++)
        emit(builder, op, dword_of(update->result, dword), dword_of(update->old, dword), dword_of(update->data, dword));
}

// `amount` is registers, 0 or -1: constants whose two halves are the same.
static void emit_difference(struct builder *builder, const struct update *update, struct isa_operand amount) {
    struct isa_operand result = update->result, old = update->old;
    if (result.dwords == 1) {
        emit(builder, OP_v_sub_nc_u32, result, old, amount);
        return;
    }
    EMIT(builder, OP_v_sub_co_u32, .dst = dword_of(result, 0), .sdst = update->mask,
         .src = {dword_of(old, 0), dword_of(amount, 0)});
    EMIT(builder, OP_v_sub_co_ci_u32, .dst = dword_of(result, 1), .sdst = update->mask,
         .src = {dword_of(old, 1), dword_of(amount, 1), update->mask});
}

static void emit_less(struct builder *builder, const struct update *update, struct isa_operand left,
                      struct isa_operand right) {
    if (update->type == ISA_U32 || update->type == ISA_U64)
        emit_compare(builder, OP_v_cmp_lt_u32, OP_v_cmp_lt_u64, update->mask, left, right);
    else
        emit_compare(builder, OP_v_cmp_lt_i32, OP_v_cmp_lt_i64, update->mask, left, right);
}

// Sets the mask where `data` beats `old` as an integer.
static void emit_data_wins(struct builder *builder, const struct update *update) {
    if (update->kind == ISA_ATOMIC_MIN)
        emit_less(builder, update, update->data, update->old);
    else
        emit_less(builder, update, update->old, update->data);
}

// old - 1 is the largest number exactly when old is 0, so the result is the lesser of it and `data`.
static void emit_decrement(struct builder *builder, const struct update *update) {
    emit(builder, OP_v_mov_b32, dword_of(update->result, 0), isa_imm(1));
    if (update->result.dwords == 2)
        emit(builder, OP_v_mov_b32, dword_of(update->result, 1), isa_imm(0));
    emit_difference(builder, update, update->result);
    emit_less(builder, update, update->data, update->result);
    emit_select(builder, update, update->data, update->result);
}

static void emit_integer_update(struct builder *builder, const struct update *update) {
    switch (update->kind) {
    case ISA_ATOMIC_AND: emit_bitwise(builder, update, OP_v_and_b32); break;
    case ISA_ATOMIC_OR: emit_bitwise(builder, update, OP_v_or_b32); break;
    case ISA_ATOMIC_XOR: emit_bitwise(builder, update, OP_v_xor_b32); break;
    case ISA_ATOMIC_SUB: emit_difference(builder, update, update->data); break;
    case ISA_ATOMIC_DEC: emit_decrement(builder, update); break;
    case ISA_ATOMIC_INC:
        emit_difference(builder, update, isa_imm(-1));
        emit_less(builder, update, update->old, update->data);
        emit_select(builder, update, update->result, isa_imm(0));
        break;
    case ISA_ATOMIC_SUB_CLAMP:
        emit_difference(builder, update, update->data);
        emit_less(builder, update, update->old, update->data);
        emit_select(builder, update, isa_imm(0), update->result);
        break;
    default: emit_data_wins(builder, update); emit_select(builder, update, update->data, update->old);
    }
}

static void emit_class(struct builder *builder, struct isa_operand mask, struct isa_operand value, unsigned classes) {
    emit_compare(builder, OP_v_cmp_class_f32, OP_v_cmp_class_f64, mask, value, isa_imm(classes));
}

// mask = mask OP (value is in the class).
static void emit_overrule(struct builder *builder, const struct update *update, enum isa_op op,
                          struct isa_operand value, unsigned classes) {
    emit_class(builder, update->spare_mask, value, classes);
    emit(builder, mask_op(builder, op), update->mask, update->mask, update->spare_mask);
}

static void enter_masked_lanes(struct builder *builder, const struct update *update) {
    emit(builder, mask_op(builder, OP_s_and_saveexec_b32), update->spare_mask, update->mask);
}

static void leave_masked_lanes(struct builder *builder, const struct update *update) {
    emit(builder, mask_op(builder, OP_s_mov_b32), exec_mask(builder), update->spare_mask);
}

static void emit_float_extreme(struct builder *builder, const struct update *update) {
    struct isa_operand top = top_of(update->result);
    // Floats are ordered like signed integers, unless both are negative.
    emit_data_wins(builder, update);
    emit(builder, OP_v_and_b32, top, top_of(update->old), top_of(update->data));
    emit(builder, OP_v_cmp_gt_i32, update->spare_mask, isa_imm(0), top);
    emit(builder, mask_op(builder, OP_s_xor_b32), update->mask, update->mask, update->spare_mask);

    emit_overrule(builder, update, OP_s_or_b32, update->old, CLASS_QUIET_NAN);
    emit_overrule(builder, update, OP_s_and_not1_b32, update->data, CLASS_QUIET_NAN);
    emit_overrule(builder, update, OP_s_or_b32, update->data, CLASS_SIGNALLING_NAN);
    emit_overrule(builder, update, OP_s_and_not1_b32, update->old, CLASS_SIGNALLING_NAN);
    emit_select(builder, update, update->data, update->old);

    emit_class(builder, update->mask, update->result, CLASS_SIGNALLING_NAN);
    enter_masked_lanes(builder, update);
    emit(builder, OP_v_or_b32, top, isa_imm(update->type == ISA_F64 ? 1 << 19 : 1 << 22), top);
    leave_masked_lanes(builder, update);
}

// Where MODE flushes denormals they equal zero, and the native instruction stores them as zero.
static void emit_float_swap(struct builder *builder, const struct update *update) {
    struct isa_operand top = top_of(update->result);
    emit_copy(builder, update->result, update->data);
    emit_compare(builder, OP_v_cmp_eq_f32, OP_v_cmp_eq_f64, update->mask, update->data, isa_imm(0));
    enter_masked_lanes(builder, update);
    if (update->type == ISA_F64)
        emit_copy(builder, dword_of(update->result, 0), isa_imm(0));
    emit(builder, OP_v_and_b32, top, isa_imm(INT32_MIN), top);
    leave_masked_lanes(builder, update);
    emit_compare(builder, OP_v_cmp_eq_f32, OP_v_cmp_eq_f64, update->mask, update->old, update->expected);
    emit_select(builder, update, update->result, update->old);
}

bool update_is_selection(enum isa_atomic kind, enum isa_type type) {
    return kind != ISA_ATOMIC_ADD && (type == ISA_F32 || type == ISA_F64);
}

void emit_update(struct builder *builder, const struct update *update) {
    if (update->type == ISA_PK_F16)
        EMIT(builder, OP_v_pk_add_f16, .dst = update->result, .src = {update->old, update->data}, .op_sel_hi = 7);
    else if (update->kind == ISA_ATOMIC_ADD)
        emit(builder, update->type == ISA_F64 ? OP_v_add_f64 : OP_v_add_f32, update->result, update->old, update->data);
    else if (update->kind == ISA_ATOMIC_CMPSWAP)
        emit_float_swap(builder, update);
    else if (update_is_selection(update->kind, update->type))
        emit_float_extreme(builder, update);
    else
        emit_integer_update(builder, update);
}
