// Turns the atomics that fine-grained memory drops into compare-and-swap loops.
//
// Before:  global_atomic_min_i32 v0, v[2:3], v4, off glc
//
// After:       s_mov_b32 sSaved, exec_lo
//              global_load_b32 vOld, v[2:3], off glc
//              s_waitcnt vmcnt(0)
//       again: v_cmp_lt_i32 sMask, v4, vOld      ; the update
//              v_cndmask_b32 vNew, vOld, v4, sMask
//              global_atomic_cmpswap_b32 vNew, v[2:3], v[New:Old], off glc
//              s_waitcnt vmcnt(0)
//              v_cmp_ne_u32 sMask, vNew, vOld    ; bits, so a NaN equals itself
//              v_mov_b32 vOld, vNew
//              s_mov_b32 exec_lo, sMask
//              s_cbranch_execnz again
//              s_mov_b32 exec_lo, sSaved
//              v_mov_b32 v0, vOld
//
// The loop leaves nothing outstanding on any counter that the original raised, so later counted waits still hold. A
// swap that is itself dropped, or out of a buffer's range, returns 0 and ends the loop in its second turn.
#include "emu/atomics/update.h"
#include "emu/passes.h"
#include "emu/program/gate.h"
#include "emu/program/registers.h"

// MODE[9:0]: rounding, denormals, DX10_CLAMP and IEEE.
enum {
    MODE_FIELD = 1 | (10 - 1) << 11,
    MODE_OF_F32 = 0x33,
    MODE_OF_F16_F64 = 0xcc,
    MODE_KEEPS_DENORMALS = 0xf0,
    MODE_IS_IEEE = 0x200,
};

bool atomics_is_float(const struct isa_inst *inst) {
    enum isa_type type = isa_info(inst)->type;
    return type == ISA_F32 || type == ISA_F64 || type == ISA_PK_F16;
}

bool atomics_are_dropped_on(const struct isa_target *target) {
    return target->generation == ISA_GFX90A || (target->generation >= ISA_GFX10 && target->generation < ISA_GFX12);
}

// Float atomics exist only in L2, which fine-grained memory bypasses. PCIe carries only add, swap and compare-and-swap.
bool atomics_is_droppable(const struct isa_inst *inst) {
    const struct isa_op_info *info = isa_info(inst);
    if (!(info->flags & ISA_ATOMIC) || info->op_class == ISA_CLASS_DS || info->op_class == ISA_CLASS_SMEM)
        return false;
    if (!atomics_are_dropped_on(inst->target))
        return false;
    if (atomics_is_float(inst))
        return true;
    return !(inst->target->features & ISA_IS_APU) && info->atomic != ISA_ATOMIC_ADD &&
           info->atomic != ISA_ATOMIC_SWAP && info->atomic != ISA_ATOMIC_CMPSWAP;
}

// The memory system's adder rounds to nearest even whatever MODE says, and keeps denormals but for gfx90a's fp32.
// Returns the register that holds the kernel's own mode, or NO_OPERAND if that gives the same sums.
static struct isa_operand enter_adder_mode(struct builder *builder, enum isa_type type, bool mode_is_constant) {
    const struct program *program = builder->program;
    bool flushes = type == ISA_F32 && program->target->generation == ISA_GFX90A;
    unsigned wanted = flushes ? 0 : MODE_KEEPS_DENORMALS, relevant = type == ISA_F32 ? MODE_OF_F32 : MODE_OF_F16_F64;
    if (mode_is_constant && program->setup.ieee_mode && !((program->setup.float_mode ^ wanted) & relevant))
        return NO_OPERAND;
    struct isa_operand kept = temporary(builder, ISA_SGPR, 1);
    EMIT(builder, OP_s_getreg_b32, .dst = kept, .imm = MODE_FIELD);
    EMIT(builder, OP_s_setreg_imm32_b32, .src = {isa_imm(wanted | MODE_IS_IEEE)}, .imm = MODE_FIELD);
    return kept;
}

static enum isa_op swap_op(const struct isa_op_info *info) {
    bool wide = info->bytes == 8;
    switch (info->op_class) {
    case ISA_CLASS_FLAT: return wide ? OP_flat_atomic_cmpswap_b64 : OP_flat_atomic_cmpswap_b32;
    case ISA_CLASS_BUFFER: return wide ? OP_buffer_atomic_cmpswap_b64 : OP_buffer_atomic_cmpswap_b32;
    default: return wide ? OP_global_atomic_cmpswap_b64 : OP_global_atomic_cmpswap_b32;
    }
}

static enum isa_op load_op(const struct isa_op_info *info) {
    bool wide = info->bytes == 8;
    switch (info->op_class) {
    case ISA_CLASS_FLAT: return wide ? OP_flat_load_b64 : OP_flat_load_b32;
    case ISA_CLASS_BUFFER: return wide ? OP_buffer_load_b64 : OP_buffer_load_b32;
    default: return wide ? OP_global_load_b64 : OP_global_load_b32;
    }
}

static void emit_drain(struct builder *builder, unsigned counters) {
    uint8_t counts[ISA_COUNTERS];
    for (unsigned counter = 0; counter < ISA_COUNTERS; counter++)
        counts[counter] = counters >> counter & 1 ? 0 : ISA_NO_WAIT;
    emit_waits(builder, counts);
}

// A stale value would only cost a turn.
static void emit_seed(struct builder *builder, const struct isa_inst *original, struct isa_operand old) {
    struct isa_inst load = *original;
    load.op = load_op(isa_info(original));
    load.dst = old;
    load.data = NO_OPERAND;
    load.cache = (struct isa_cache){0};
    isa_set_scope(&load, ISA_SCOPE_DEVICE);
    emit_inst(builder, load);
    emit_drain(builder, isa_counters(&load));
}

static void emit_loop(struct builder *builder, const struct isa_inst *original, const struct update *update,
                      struct isa_operand saved_exec) {
    struct isa_inst swap = *original;
    swap.op = swap_op(isa_info(original));
    swap.dst = update->result;
    swap.data = operand_part(update->result, 0, 2 * update->result.dwords);
    enum isa_op move_mask = mask_op(builder, OP_s_mov_b32);
    uint32_t again = program_label(builder->program);

    emit(builder, move_mask, saved_exec, exec_mask(builder));
    emit_seed(builder, original, update->old);
    emit_label(builder, again);
    emit_update(builder, update);
    emit_inst(builder, swap);
    builder->tag = "atomic wait";
    emit_drain(builder, isa_counters(original) | isa_counters(&swap));
    builder->tag = NULL;
    emit_compare(builder, OP_v_cmp_ne_u32, OP_v_cmp_ne_u64, update->mask, update->result, update->old);
    emit_copy(builder, update->old, update->result);
    emit(builder, move_mask, exec_mask(builder), update->mask);
    emit_branch(builder, OP_s_cbranch_execnz, again);
    emit(builder, move_mask, exec_mask(builder), saved_exec);
}

static void rewrite_atomic(struct program *program, uint32_t index, bool mode_is_constant) {
    const struct isa_inst *original = &program->instructions[index].isa;
    const struct isa_op_info *info = isa_info(original);
    unsigned dwords = info->bytes / 4;
    bool selects = update_is_selection(info->atomic, info->type);

    struct builder builder = edit_replace(program, index, 1);
    struct isa_operand pair = temporary(&builder, ISA_VGPR, 2 * dwords), data = original->data;
    if (data.file == ISA_AGPR)
        data = temporary(&builder, ISA_VGPR, data.dwords);
    struct update update = {
        .kind = info->atomic,
        .type = info->type,
        .result = operand_part(pair, 0, dwords),
        .old = operand_part(pair, dwords, dwords),
        .data = operand_part(data, 0, dwords),
        .expected = operand_part(data, dwords, dwords),
    };
    update.mask = temporary_mask(&builder);
    update.spare_mask = selects ? temporary_mask(&builder) : NO_OPERAND;
    struct isa_operand saved_exec = temporary_mask(&builder), scc = selects ? keep_scc(&builder) : NO_OPERAND;
    struct isa_operand mode =
        info->atomic == ISA_ATOMIC_ADD ? enter_adder_mode(&builder, info->type, mode_is_constant) : NO_OPERAND;

    if (original->data.file == ISA_AGPR)
        emit_copy(&builder, data, original->data);
    emit_loop(&builder, original, &update, saved_exec);
    if (original->dst.file != ISA_NONE)
        emit_copy(&builder, operand_part(original->dst, 0, dwords), update.old);
    if (mode.file != ISA_NONE)
        EMIT(&builder, OP_s_setreg_b32, .src = {mode}, .imm = MODE_FIELD);
    restore_scc(&builder, scc);
    edit_end(&builder);
}

bool atomics_pass(struct program *program, uint32_t *rewritten) {
    struct float_state floats = program_float_state(program);
    bool mode_is_constant = !(floats.changing_modes & MODE_ARITHMETIC);
    bool may_clamp = program->setup.fp16_overflow || floats.changing_modes & MODE_FP16_OVERFLOW;
    *rewritten = 0;
    for (uint32_t index = 0; index < program->count && !program->failed; index++) {
        const struct isa_inst *inst = &program->instructions[index].isa;
        if (!atomics_is_droppable(inst))
            continue;
        if (isa_info(inst)->type == ISA_PK_F16 && may_clamp)
            return program_refuse(program, index, "the kernel clamps fp16 overflow, which this atomic does not");
        enum isa_atomic kind = isa_info(inst)->atomic;
        if (floats.watches_exceptions && atomics_is_float(inst) && kind != ISA_ATOMIC_MIN && kind != ISA_ATOMIC_MAX)
            return program_refuse(program, index, "the kernel watches float exceptions, which a loop would raise");
        rewrite_atomic(program, index, mode_is_constant);
        ++*rewritten;
    }
    return !program->failed;
}
