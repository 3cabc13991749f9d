/* Takes an instruction through every kind of hazard rule. */
#include "emu/isa/hazard/model.h"

/* The rule that asks for the most wait states gives the need its name. */
void hazard_ask(struct subject *subject, const char *rule, unsigned wait_states, unsigned remedies) {
    struct hazard_need *need = &subject->need;
    if (!need->rule || wait_states > need->wait_states)
        need->rule = rule;
    need->wait_states = wait_states > need->wait_states ? wait_states : need->wait_states;
    need->remedies |= remedies;
}

static void check(const struct hazard_state *state, struct subject *subject) {
    enum { DEALLOC_VGPRS = 3 };
    const struct isa_inst *inst = subject->inst;
    hazard_check_pairs(state, subject);
    hazard_check_scalars(state, subject);
    hazard_check_clause(state, subject);
    if (state->lacks_nop && inst->op == OP_s_sendmsg && inst->imm == DEALLOC_VGPRS)
        hazard_ask(subject, "the release of the VGPRs follows no s_nop", 1, 0);
}

static void advance(struct hazard_state *state, const struct subject *subject) {
    hazard_advance_pairs(state, subject);
    hazard_advance_scalars(state, subject);
    hazard_advance_clause(state, subject);
    state->lacks_nop = subject->with_advice && isa_in(subject->inst->target, FROM_11) && subject->inst->op != OP_s_nop;
}

static void begin(struct subject *subject, const struct isa_inst *inst, bool xnack, bool with_advice) {
    hazard_describe(inst, subject);
    subject->xnack = xnack;
    subject->with_advice = with_advice;
}

const char *hazard_step(struct hazard_state *state, const struct isa_inst *inst, bool xnack) {
    struct subject subject;
    begin(&subject, inst, xnack, false);
    check(state, &subject);
    advance(state, &subject);
    return subject.need.rule;
}

struct hazard_need hazard_mend(struct hazard_state *state, const struct isa_inst *inst, bool xnack) {
    struct subject subject, remedy;
    begin(&subject, inst, xnack, true);
    check(state, &subject);
    if (subject.need.rule) {
        /* The move that parts v_cmpx from v_permlane reads what v_permlane does, so the same waits serve both. */
        struct isa_inst remedies[HAZARD_MAX_REMEDIES];
        unsigned count = hazard_remedies(subject.need, inst, remedies);
        for (unsigned i = 0; i < count; i++) {
            begin(&remedy, &remedies[i], xnack, true);
            advance(state, &remedy);
        }
    }
    advance(state, &subject);
    return subject.need;
}

static bool join_words(uint64_t *words, const uint64_t *other, unsigned count) {
    uint64_t added = 0;
    for (unsigned i = 0; i < count; i++) {
        added |= other[i] & ~words[i];
        words[i] |= other[i];
    }
    return added;
}

bool hazard_join(struct hazard_state *state, const struct hazard_state *other) {
    bool changed = other->exec_writes & ~state->exec_writes || other->clause_traits & ~state->clause_traits ||
                   other->lacks_nop > state->lacks_nop || other->overflow > state->overflow ||
                   other->ds_nops < state->ds_nops;
    if (!state->ages_differ && hazard_ages_differ(state, other))
        changed = state->ages_differ = true;
    state->exec_writes |= other->exec_writes;
    state->clause_traits |= other->clause_traits;
    state->lacks_nop |= other->lacks_nop;
    state->overflow = other->overflow > state->overflow ? other->overflow : state->overflow;
    state->ds_nops = other->ds_nops < state->ds_nops ? other->ds_nops : state->ds_nops;
    for (unsigned i = 0; i < other->event_count; i++)
        changed |= hazard_add_event(state, other->events[i]);
    changed |= join_words(state->watched, other->watched, 2);
    changed |= join_words(state->scalar_written, other->scalar_written, 2);
    changed |= join_words(state->vector_written, other->vector_written, 2);
    changed |= join_words(state->clause_reads.bits, other->clause_reads.bits, ISA_REGS / 64);
    changed |= join_words(state->clause_writes.bits, other->clause_writes.bits, ISA_REGS / 64);
    return changed;
}
