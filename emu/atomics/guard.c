// Without PCIe atomics, a GPU drops every atomic on fine-grained memory behind the bus, so no loop can stand in for
// one. This makes a kernel report it. The host lists that memory in a `struct emu_guard`.
//
// Before:  global_atomic_add_u32 v[2:3], v4, off offset:8
//
// After:       vAddress = v[2:3] + 8
//              sNext = the first range
//       again: s_load_b128 sRange, sNext
//              if a lane's vAddress lies in sRange, go to lost
//              unless sRange is the last, sNext += 16 and go to again
//              s_branch done
//        lost: global_store_b32 the guard's `loser`, the kernel's mark
//        done: global_atomic_add_u32 v[2:3], v4, off offset:8
//
// A buffer atomic goes by its resource's base. A call that leaves for code with unemulated atomics is reported by the
// same store, to the guard's `caller`.
#include "emu/atomics/update.h"
#include "emu/passes.h"
#include "emu/program/foreign.h"
#include "emu/program/registers.h"

struct search {
    struct builder builder;
    struct isa_operand address;              // VGPRs
    struct isa_operand range, next, mask[2]; // SGPRs
};

static struct isa_operand low(struct isa_operand pair) { return operand_part(pair, 0, 1); }
static struct isa_operand high(struct isa_operand pair) { return operand_part(pair, 1, 1); }

static void emit_buffer_base(struct search *search, const struct isa_inst *atomic) {
    emit_copy(&search->builder, search->address, operand_part(atomic->base, 0, 2));
    emit(&search->builder, OP_v_and_b32, high(search->address), isa_imm(UINT16_MAX), high(search->address));
}

// gfx90a's vector ops read one scalar, so the carry is added apart.
static void emit_flat_address(struct search *search, const struct isa_inst *atomic) {
    struct builder *builder = &search->builder;
    struct isa_operand address = search->address, sum = search->next, carry = search->mask[0];
    bool has_base = atomic->base.file != ISA_NONE;
    emit(builder, OP_s_add_u32, low(sum), has_base ? low(atomic->base) : isa_imm(0), isa_imm(atomic->offset));
    emit(builder, OP_s_addc_u32, high(sum), has_base ? high(atomic->base) : isa_imm(0), isa_imm(-(atomic->offset < 0)));
    EMIT(builder, OP_v_add_co_u32, .dst = low(address), .sdst = carry, .src = {low(sum), low(atomic->addr)});
    EMIT(builder, OP_v_add_co_ci_u32, .dst = high(address), .sdst = carry,
         .src = {isa_imm(0), has_base ? isa_imm(0) : high(atomic->addr), carry});
    emit(builder, OP_v_add_nc_u32, high(address), high(sum), high(address));
}

static void emit_guard_address(struct search *search, size_t offset) {
    for (unsigned half = 0; half < 2; half++)
        emit_with_address(&search->builder, OP_s_mov_b32, operand_part(search->next, half, 1), ADDRESS_PART, NO_OPERAND,
                          address_half(EMU_GUARD, (int64_t)offset, half));
}

static void emit_search(struct search *search, uint32_t lost) {
    struct builder *builder = &search->builder;
    struct isa_operand start = operand_part(search->range, 0, 2), end = operand_part(search->range, 2, 2);
    uint32_t again = program_label(builder->program);
    emit_guard_address(search, offsetof(struct emu_guard, ranges));
    emit_label(builder, again);
    EMIT(builder, OP_s_load_b128, .dst = search->range, .base = search->next);
    emit_wait(builder, ISA_CNT_KM, 0);
    emit(builder, OP_v_cmp_le_u64, search->mask[0], start, search->address);
    emit(builder, OP_v_cmp_gt_u64, search->mask[1], end, search->address);
    emit(builder, mask_op(builder, OP_s_and_b32), search->mask[0], search->mask[0], search->mask[1]);
    emit_branch(builder, OP_s_cbranch_scc1, lost);
    emit(builder, OP_s_add_u32, low(search->next), low(search->next), isa_imm(sizeof(struct emu_range)));
    emit(builder, OP_s_addc_u32, high(search->next), high(search->next), isa_imm(0));
    emit(builder, OP_s_cmp_lg_u64, NO_OPERAND, end, isa_imm(0));
    emit_branch(builder, OP_s_cbranch_scc1, again);
}

static void emit_report(struct search *search, size_t offset) {
    struct builder *builder = &search->builder;
    const struct program *program = builder->program;
    struct isa_inst store = {.target = program->target,
                             .op = OP_global_store_b32,
                             .addr = low(search->address),
                             .data = high(search->address),
                             .base = search->next};
    isa_set_scope(&store, ISA_SCOPE_SYSTEM);
    emit_guard_address(search, offset);
    emit_with_address(builder, OP_s_mov_b32, low(search->range), ADDRESS_PART, NO_OPERAND,
                      address_half(EMU_ORIGINAL, (int64_t)program->kernel->descriptor + 1, 0));
    emit(builder, OP_v_mov_b32, store.addr, isa_imm(0));
    emit(builder, OP_v_mov_b32, store.data, low(search->range));
    emit_inst(builder, store);
    emit_wait(builder, ISA_CNT_STORE, 0);
}

static void guard_atomic(struct program *program, uint32_t index) {
    const struct isa_inst *atomic = &program->instructions[index].isa;
    struct search search = {.builder = edit_before(program, index)};
    struct builder *builder = &search.builder;
    keep_registers(builder, atomic->addr);
    keep_registers(builder, atomic->base);
    search.address = temporary(builder, ISA_VGPR, 2);
    search.range = temporary(builder, ISA_SGPR, 4);
    search.next = temporary(builder, ISA_SGPR, 2);
    search.mask[0] = temporary_mask(builder);
    search.mask[1] = temporary_mask(builder);
    struct isa_operand scc = keep_scc(builder);
    uint32_t lost = program_label(program), done = program_label(program);

    if (isa_info(atomic)->op_class == ISA_CLASS_BUFFER)
        emit_buffer_base(&search, atomic);
    else
        emit_flat_address(&search, atomic);
    emit_search(&search, lost);
    emit_branch(builder, OP_s_branch, done);
    emit_label(builder, lost);
    emit_report(&search, offsetof(struct emu_guard, loser));
    emit_label(builder, done);
    restore_scc(builder, scc);
    edit_end(builder);
}

bool guard_pass(struct program *program) {
    for (uint32_t index = 0; index < program->count && !program->failed; index++) {
        const struct isa_inst *inst = &program->instructions[index].isa;
        if (!(atomics_kinds_of(inst) & EMU_ANY_ATOMICS))
            continue;
        if (isa_info(inst)->op_class == ISA_CLASS_SMEM)
            return program_refuse(program, index, "the address of a scalar atomic cannot be checked");
        guard_atomic(program, index);
    }
    return !program->failed;
}

bool report_foreign_calls(struct program *program) {
    for (size_t i = 0; i < program->pointer_sites.count && !program->failed; i++) {
        uint32_t index = program_label_index(program, program->pointer_sites.items[i].no_match);
        struct search search = {.builder = edit_before(program, index)};
        search.address = temporary(&search.builder, ISA_VGPR, 2);
        search.next = temporary(&search.builder, ISA_SGPR, 2);
        search.range = temporary(&search.builder, ISA_SGPR, 1);
        emit_report(&search, offsetof(struct emu_guard, caller));
        edit_end(&search.builder);
    }
    return !program->failed;
}
