/* With XNACK, a run of scalar or of vector memory instructions may be replayed from its start. So none of them may
 * write a register that one of them reads, and no store may follow a load. Any other instruction ends the run. */
#include "emu/isa/hazard/model.h"

/* LLVM looks no further back than this, so the rule is advisory in a longer run. */
enum { COMPILER_WINDOW = 5 };

static unsigned clause_traits(const struct subject *subject) {
    return subject->xnack && isa_is_cdna(subject->inst->target) ? subject->traits & (SMEM | VMEM) : 0;
}

static void add_uses(const struct subject *subject, struct isa_regs *reads, struct isa_regs *writes) {
    for (const struct use *use = subject->uses; use < subject->uses + subject->use_count; use++) {
        if (use->role & ~WRITES)
            isa_regs_add(reads, use->first, use->count);
        if (use->role & WRITES)
            isa_regs_add(writes, use->first, use->count);
    }
}

void hazard_check_clause(const struct hazard_state *state, struct subject *subject) {
    if (!(state->clause_traits & clause_traits(subject)) ||
        (state->clause_length > COMPILER_WINDOW && !subject->with_advice))
        return;
    struct isa_regs reads = state->clause_reads, writes = state->clause_writes;
    add_uses(subject, &reads, &writes);
    uint64_t loaded = 0, shared = 0;
    for (unsigned i = 0; i < ISA_REGS / 64; i++) {
        loaded |= state->clause_writes.bits[i];
        shared |= reads.bits[i] & writes.bits[i];
    }
    if (loaded && (shared || isa_is(subject->inst, ISA_STORE | ISA_ATOMIC) || subject->inst->lds))
        hazard_ask(subject, "a run of memory instructions cannot be replayed after a page fault", 1, 0);
}

void hazard_advance_clause(struct hazard_state *state, const struct subject *subject) {
    unsigned traits = clause_traits(subject);
    if (state->clause_traits && !(state->clause_traits & traits)) {
        state->clause_reads = state->clause_writes = (struct isa_regs){0};
        state->clause_length = 0;
    }
    state->clause_traits = traits;
    if (traits) {
        add_uses(subject, &state->clause_reads, &state->clause_writes);
        state->clause_length += state->clause_length <= COMPILER_WINDOW;
    }
}
