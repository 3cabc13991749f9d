// Waits for LDS before each barrier that an access may still be under way at. XLA's sorts have such barriers.
//
// before:  ds_store_b32 v0, v1
//          s_barrier
// after:   ds_store_b32 v0, v1
//          s_waitcnt lgkmcnt(0)
//          s_barrier
//
// The wait is what LLVM makes of the workgroup fence that is missing, as far as LDS goes.
#include "emu/passes.h"
#include "emu/program/builder.h"
#include "emu/program/worklist.h"

static bool is_arrival(const struct isa_inst *inst) {
    return isa_is(inst, ISA_BARRIER) && inst->op != OP_s_barrier_wait;
}

static bool may_reach_lds(const struct isa_inst *inst) {
    enum isa_class op_class = isa_info(inst)->op_class;
    return (op_class == ISA_CLASS_DS || op_class == ISA_CLASS_FLAT) && isa_is(inst, ISA_LOAD | ISA_STORE | ISA_ATOMIC);
}

// A wait for more than zero never covers the latest access. An arrival counts as having its wait already.
static bool is_busy_after(const struct isa_inst *inst, bool busy) {
    uint8_t counts[ISA_COUNTERS];
    if (is_arrival(inst) || (isa_wait_counts(inst, counts) && counts[ISA_CNT_DS] == 0))
        return false;
    return busy || may_reach_lds(inst);
}

// For each block, whether an access may be under way at its start. NULL after a refusal.
static bool *find_busy_blocks(struct program *program) {
    bool *busy_at = program_allocate(program, program->block_count, sizeof *busy_at);
    struct worklist list = worklist_of_all(program, false);
    for (uint32_t number; busy_at && worklist_take(&list, &number);) {
        const struct block *block = &program->blocks[number];
        bool busy = busy_at[number];
        for (uint32_t index = block->first; index < block->first + block->count; index++)
            busy = is_busy_after(&program->instructions[index].isa, busy);
        for (uint32_t i = 0; busy && i < block->successor_count; i++)
            if (!busy_at[block->successors[i]]) {
                busy_at[block->successors[i]] = true;
                worklist_add(&list, block->successors[i]);
            }
    }
    free(list.waiting);
    return busy_at;
}

bool barriers_pass(struct program *program, uint32_t *waits) {
    bool *busy_at = find_busy_blocks(program);
    for (uint32_t index = 0; !program->failed && index < program->count; index++) {
        const struct instruction *instruction = &program->instructions[index];
        bool *busy = &busy_at[instruction->block];
        if (*busy && is_arrival(&instruction->isa)) {
            struct builder b = edit_before(program, index);
            emit_wait(&b, ISA_CNT_DS, 0);
            edit_end(&b);
            ++*waits;
        }
        *busy = is_busy_after(&instruction->isa, *busy);
    }
    free(busy_at);
    return !program->failed;
}

bool emu_has_bare_barriers(const struct emu_object *object, const struct emu_kernel *kernel) {
    struct program program = {0};
    struct emu_refusal refusal;
    uint32_t waits = 0;
    if (program_read(&program, object, kernel, &refusal))
        barriers_pass(&program, &waits);
    program_free(&program);
    return waits;
}
