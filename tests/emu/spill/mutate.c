// Wraps emu_rewrite in a shim built for tests. MUTANT_TAG is the start of the tag of the inserted instructions to
// change, and MUTANT_EDIT says how:
//
//     remove                      take them out
//     load, store, lds            take that counter out of a wait
//     load+1, store+1, lds+1      let one more operation stay outstanding
//     cached-loads, -stores, -atomics    take the cache bits off
//     one-die                     let every die take the first one's slots
//     drain-every-run             no mutant but a baseline: wait for everything after each run of spilled accesses
//
// With MUTANT_ONE_SLOT, all workgroups of a die take turns in one slot of the pool. That alone is no fault.
//
// A kernel in which nothing changes is refused, so that a test cannot pass on a mutant that does not exist.
#include "emu/program/builder.h"

#include <stdio.h>

static bool is(const char *edit) { return !strcmp(getenv("MUTANT_EDIT"), edit); }

static void replace(struct program *program, uint32_t index, struct isa_inst inst) {
    struct builder builder = edit_replace(program, index, 1);
    if (inst.op != OP_invalid)
        emit_inst(&builder, inst);
    edit_end(&builder);
}

static bool weaken_wait(struct program *program, uint32_t index, uint8_t counts[ISA_COUNTERS]) {
    const char *edit = getenv("MUTANT_EDIT");
    enum isa_counter counter = !strncmp(edit, "load", 4) ? ISA_CNT_LOAD : edit[0] == 's' ? ISA_CNT_STORE : ISA_CNT_DS;
    counter = isa_fold_counter(program->target, counter);
    if (counts[counter] == ISA_NO_WAIT)
        return false;
    counts[counter] = strchr(edit, '+') ? counts[counter] + 1 : ISA_NO_WAIT;
    struct builder builder = edit_replace(program, index, 1);
    emit_waits(&builder, counts);
    edit_end(&builder);
    return true;
}

static bool mutate_one(struct program *program, uint32_t index) {
    struct isa_inst inst = program->instructions[index].isa;
    uint8_t counts[ISA_COUNTERS];
    if (is("remove")) {
        inst.op = OP_invalid;
    } else if (is("one-die")) {
        if (inst.op != OP_s_getreg_b32)
            return false;
        inst = (struct isa_inst){.op = OP_s_mov_b32, .dst = inst.dst, .src = {isa_imm(0)}};
    } else if (!strncmp(getenv("MUTANT_EDIT"), "cached-", 7)) {
        uint32_t kind = is("cached-loads") ? ISA_LOAD : is("cached-stores") ? ISA_STORE : ISA_ATOMIC;
        if (!isa_is(&inst, kind) || isa_scope(&inst) == ISA_SCOPE_CU)
            return false;
        inst.cache = (struct isa_cache){0};
    } else {
        return isa_wait_counts(&inst, counts) && weaken_wait(program, index, counts);
    }
    replace(program, index, inst);
    return true;
}

static bool has_tag(const struct instruction *instruction) {
    const char *wanted = getenv("MUTANT_TAG");
    return instruction->inserted && !strncmp(instruction->tag ? instruction->tag : "", wanted, strlen(wanted));
}

// Whether the next spilled access of the block has the same address register, with the same value and lanes.
static bool run_goes_on(const struct program *program, uint32_t index) {
    const struct instruction *access = &program->instructions[index], *end = program->instructions + program->count;
    for (const struct instruction *at = access; at < end && at->block == access->block; at++) {
        if (at > access && has_tag(at))
            return operands_overlap(at->isa.addr, access->isa.addr);
        struct isa_regs reads, writes;
        isa_registers(&at->isa, &reads, &writes);
        if (isa_regs_has(&writes, operand_reg(access->isa.addr)) || isa_regs_has(&writes, ISA_EXEC) ||
            isa_is(&at->isa, ISA_BARRIER))
            break;
    }
    return false;
}

static bool drain_after_run(struct program *program, uint32_t index) {
    if (run_goes_on(program, index))
        return false;
    struct builder builder = edit_after(program, index);
    emit_wait(&builder, program->instructions[index].isa.dst.dwords ? ISA_CNT_LOAD : ISA_CNT_STORE, 0);
    edit_end(&builder);
    return true;
}

static void mutate(struct program *program, enum emu_pass_id after, void *context) {
    if (after != EMU_PASSES - 1)
        return;
    bool changed = false;
    for (uint32_t index = 0; index < program->count; index++)
        if (has_tag(&program->instructions[index]))
            changed |= is("drain-every-run") ? drain_after_run(program, index) : mutate_one(program, index);
    if (!changed)
        program_refuse(program, NO_INDEX, "the mutation changes nothing");
}

typeof(emu_rewrite) __real_emu_rewrite;

bool __wrap_emu_rewrite(const struct emu_object *object, const struct emu_kernel *kernel,
                        const struct emu_recipe *recipe, const struct emu_inspector *inspector,
                        struct emu_result *result, struct emu_refusal *refusal) {
    struct emu_recipe mutating = *recipe;
    struct emu_inspector mutator = {mutate};
    if (getenv("MUTANT_ONE_SLOT"))
        mutating.spill.pool.slots_per_die = 1;
    return __real_emu_rewrite(object, kernel, &mutating, getenv("MUTANT_EDIT") ? &mutator : inspector, result, refusal);
}
