/* Applies rules.def: remembers each access that a rule starts from, for as long as the rule reaches. */
#include "emu/isa/hazard/model.h"

#include <string.h>

enum { SGPRS = 1, EXEC = 2, M0 = 4, STATE = 8, VGPRS = 16 };
enum {
    ADVISORY = 1,
    PASSES = 2,
    SAME_TUPLE = 4,
    OTHER_TUPLE = 8,
    OTHER_OP = 16,
    BY_WAIT = 32,
    BY_V_NOP = 64,
    BY_V_MOV = 128
};

static const struct rule {
    uint8_t generations, registers, earlier_role, later_role, flags;
    int8_t distance;
    uint32_t earlier, later;
    const char *name;
} rules[] = {
#define RULE(generations, registers, earlier, earlier_role, later, later_role, distance, flags, name)                  \
    {generations, registers, earlier_role, later_role, flags, distance, earlier, later, name},
#include "emu/isa/hazard/rules.def"
#undef RULE
};

/* A wave64 vector op on gfx11 must not read both a register written shortly before a scalar write of EXEC and one
 * written shortly after it. These are the most vector ops between the two writes, and between the second and the read.
 */
enum { FORWARDING_GAP = 2, FORWARDING_AGE = 4, FORWARDING_REACH = FORWARDING_GAP + FORWARDING_AGE + 2 };

static bool forwards_partly(const struct isa_inst *inst) {
    return isa_in(inst->target, GFX11S) && inst->wave_size == 64;
}

static unsigned register_kind(unsigned first) {
    if (first >= ISA_REG_SCC)
        return first >= ISA_REG_VGPR ? VGPRS : STATE;
    return first >= ISA_EXEC ? EXEC : first == ISA_M0 ? M0 : SGPRS;
}

static bool overlap(const struct hazard_event *event, const struct use *use) {
    return event->first < use->first + use->count && use->first < event->first + event->count;
}

/* The rows are expanded in place, so that the compiler keeps only those of a constant generation and kind. */
__attribute__((always_inline)) static inline int reach_of_rules(unsigned generation, unsigned kind,
                                                                const struct hazard_event *event) {
    int most = 0;
#define RULE(generations, registers, earlier, earlier_role, later, later_role, distance, flags, name)                  \
    if (generation & (generations) && kind & (registers) && event->traits & (earlier) &&                               \
        event->role & (earlier_role) && most < (distance) + ((flags) & PASSES ? event->passes : 0))                    \
        most = (distance) + ((flags) & PASSES ? event->passes : 0);
#include "emu/isa/hazard/rules.def"
#undef RULE
    return most;
}

/* The wait states after which no rule minds the event. */
static int reach(const struct isa_inst *inst, const struct hazard_event *event) {
    unsigned generation = 1U << inst->target->generation, kind = register_kind(event->first);
    if (kind != VGPRS)
        return reach_of_rules(generation, kind & ~VGPRS, event);
    if (generation & CDNA)
        return generation == GFX90A ? reach_of_rules(GFX90A, VGPRS, event)
                                    : reach_of_rules(generation & GFX94S, VGPRS, event);
    int most = reach_of_rules(generation & ~CDNA, VGPRS, event);
    bool forwards = forwards_partly(inst) && event->traits & VECTOR && event->role & WRITES;
    return forwards && most < FORWARDING_REACH ? FORWARDING_REACH : most;
}

static bool reads_half(const struct isa_inst *inst) {
    return inst->src[0].select != ISA_DWORD || inst->src[1].select != ISA_DWORD || inst->src[2].select != ISA_DWORD;
}

/* The M0 rule names GDS and the add-TID forms but not these two, and LLVM leaves them unpadded. */
static bool is_lds_counter(const struct isa_inst *inst) {
    return (inst->op == OP_ds_append || inst->op == OP_ds_consume) && !inst->gds;
}

/* LLVM tells a register's halves apart in gfx11's transcendental rule, and events do not: there it is only advice. */
static bool applies(const struct rule *rule, const struct hazard_event *event, const struct use *use,
                    const struct subject *subject) {
    if (!(rule->earlier_role & event->role && rule->later_role & use->role))
        return false;
    if (rule->registers == M0 && !subject->with_advice && is_lds_counter(subject->inst))
        return false;
    bool same_tuple = event->first == use->first && event->count == use->count;
    unsigned unmet = (same_tuple ? OTHER_TUPLE : SAME_TUPLE) | (event->op == subject->inst->op ? OTHER_OP : 0) |
                     (subject->with_advice ? 0 : ADVISORY | (reads_half(subject->inst) ? BY_WAIT : 0));
    return !(rule->flags & unmet) && rule->registers & register_kind(event->first) &&
           isa_in(subject->inst->target, rule->generations);
}

static void check_rule(const struct rule *rule, const struct hazard_event *event, const struct use *use,
                       struct subject *subject) {
    int missing = rule->distance + (rule->flags & PASSES ? event->passes : 0) - event->age;
    unsigned remedy = rule->flags & BY_WAIT    ? WAIT_VA_VDST
                      : rule->flags & BY_V_NOP ? V_NOP
                      : rule->flags & BY_V_MOV ? V_MOV
                                               : 0;
    if (missing > 0 && applies(rule, event, use, subject))
        hazard_ask(subject, rule->name, remedy ? 0 : missing, remedy);
}

/* Unrolled, most rows cost one test of a constant. */
static void check_pair(const struct hazard_event *event, const struct use *use, struct subject *subject) {
    uint32_t earlier = event->traits, later = subject->traits;
#pragma GCC unroll 128
    for (size_t i = 0; i < sizeof rules / sizeof *rules; i++)
        if (rules[i].earlier & earlier && rules[i].later & later)
            check_rule(&rules[i], event, use, subject);
}

/* Bit n is a vector op at age n whose result the subject reads. Of several such, LLVM looks only at the youngest. */
static void check_forwarding(const struct hazard_state *state, struct subject *subject, unsigned ages) {
    for (unsigned second = 0; second <= FORWARDING_AGE; second++) {
        if (!(ages >> second & 1))
            continue;
        for (unsigned first = second + 1; first <= second + 1 + FORWARDING_GAP; first++)
            if (state->ages_differ || (ages >> first & 1 && state->exec_writes & ((2U << first) - (2U << second))))
                hazard_ask(subject, "a wave64 op reads results from both sides of a write of EXEC", 0, WAIT_VA_VDST);
        if (!subject->with_advice)
            return;
    }
}

/* Of the MFMAs that wrote or accumulated from an operand, LLVM waits only for the last. */
static bool is_overtaken(const struct hazard_state *state, const struct hazard_event *event, const struct use *use) {
    for (const struct hazard_event *other = state->events; other < state->events + state->event_count; other++)
        if (event->traits & MFMA && other->traits & MFMA && other->role == event->role && other->age < event->age &&
            overlap(other, use))
            return true;
    return false;
}

void hazard_check_pairs(const struct hazard_state *state, struct subject *subject) {
    unsigned ages = 0, sources = 0;
    if (state->overflow && subject->with_advice)
        hazard_ask(subject, "too many paths meet to tell their hazards apart", state->overflow,
                   isa_in(subject->inst->target, FROM_11) ? WAIT_VA_VDST | V_NOP : 0);
    for (const struct use *use = subject->uses; use < subject->uses + subject->use_count; use++) {
        unsigned writes = 0;
        for (const struct hazard_event *event = state->events; event < state->events + state->event_count; event++) {
            if (!overlap(event, use) || (!subject->with_advice && is_overtaken(state, event, use)))
                continue;
            check_pair(event, use, subject);
            if (use->role & READS && use->first >= ISA_REG_VGPR)
                writes |= 1U << event->age;
        }
        /* To LLVM the last write of any part of an operand is the write of all of it. */
        ages |= subject->with_advice ? writes : writes & -writes;
        sources |= (unsigned)(writes != 0) << (use - subject->uses);
    }
    if (state->exec_writes && subject->traits & VECTOR && sources & (sources - 1))
        check_forwarding(state, subject, ages);
}

/* ---- Remembering ---- */

static int order(const struct hazard_event *a, const struct hazard_event *b) {
    return memcmp(a, b, offsetof(struct hazard_event, age));
}

/* Of two equal events the younger stands for both. Only a join of many paths can fill the list. */
bool hazard_add_event(struct hazard_state *state, struct hazard_event event) {
    struct hazard_event *place = state->events, *end = place + state->event_count;
    while (place < end && order(place, &event) < 0)
        place++;
    if (place < end && order(place, &event) == 0) {
        bool younger = event.age < place->age;
        place->age = younger ? event.age : place->age;
        return younger;
    }
    if (state->event_count == HAZARD_EVENTS) {
        bool changed = state->overflow != HAZARD_LONGEST;
        state->overflow = HAZARD_LONGEST;
        return changed;
    }
    memmove(place + 1, place, (end - place) * sizeof *place);
    *place = event;
    state->event_count++;
    return true;
}

/* The forwarding rule alone may mind the older of two equal events and not the younger. */
bool hazard_ages_differ(const struct hazard_state *state, const struct hazard_state *other) {
    if (!(state->exec_writes | other->exec_writes))
        return false;
    for (const struct hazard_event *mine = state->events; mine < state->events + state->event_count; mine++)
        for (const struct hazard_event *theirs = other->events; theirs < other->events + other->event_count; theirs++)
            if (mine->first >= ISA_REG_VGPR && !order(mine, theirs) && mine->age != theirs->age)
                return true;
    return other->ages_differ;
}

static unsigned time_taken(const struct subject *subject) {
    const struct isa_inst *inst = subject->inst;
    if (isa_in(inst->target, FROM_11))
        return subject->traits & VECTOR ? 1 : 0;
    return inst->op == OP_s_nop ? (inst->imm & 15) + 1 : 1;
}

/* A later result hides an earlier one of the same unit in the same registers. */
static bool is_hidden(const struct hazard_event *event, const struct subject *subject) {
    bool same_unit = (event->traits & MFMA && subject->traits & MFMA) || (event->traits & subject->traits & DOT) ||
                     (forwards_partly(subject->inst) && event->traits & PLAIN && subject->traits & VECTOR);
    for (const struct use *use = subject->uses; same_unit && use < subject->uses + subject->use_count; use++)
        if (use->first == event->first && use->count == event->count && use->role & event->role & (WRITES | SRC2))
            return true;
    return false;
}

/* From gfx11 a memory op, like the wait, holds until all vector results are written. */
static bool drains_results(const struct subject *subject) {
    return isa_in(subject->inst->target, FROM_11) && (subject->traits & MEMORY || subject->waits & WAIT_VA_VDST);
}

/* Moves an event past the subject. Returns whether it still matters. */
static bool outlives(struct hazard_event *event, const struct subject *subject) {
    const struct isa_inst *inst = subject->inst;
    uint32_t traits = event->traits;
    /* Compilers take a call or a return to be long enough for everything. */
    if (isa_is(inst, ISA_CALL | ISA_INDIRECT) || is_hidden(event, subject))
        return false;
    if (isa_in(inst->target, GFX10) && (subject->traits & VECTOR || isa_is(inst, ISA_WAIT)))
        return false;
    if (event->first >= ISA_REG_VGPR && drains_results(subject)) {
        if (!(event->traits & WMMA))
            return false;
    } else if (event->traits & subject->traits & TRANS && isa_in(inst->target, GFX11)) {
        /* The second transcendental pushes a result out of that unit. */
        event->traits = event->traits & BEFORE_TRANS ? PLAIN : event->traits | BEFORE_TRANS;
    }
    if (event->traits & VALU && subject->traits & DGEMM && isa_in(inst->target, GFX90A))
        event->traits |= BEFORE_DGEMM;
    /* An MFMA does not issue until the one before has made its passes. LLVM does not count on that, but it saves its
     * code where two paths join and it has measured only the longer one. */
    if (!subject->with_advice && event->traits & MFMA && subject->traits & MFMA && event->age < event->passes - 1)
        event->age = event->passes - 1;
    /* rocBLAS's kernels take one MFMA for both wait states between a vector result and the MFMA that reads it. */
    if (!subject->with_advice && event->traits & VALU && event->first >= ISA_REG_VGPR &&
        subject->traits & (XDL | SGEMM | DGEMM_16))
        event->age++;
    /* RDNA drops a v_nop before it reaches the stage where EXEC is read. */
    if (inst->op != OP_v_nop || isa_is_cdna(inst->target) || register_kind(event->first) != EXEC)
        event->age += time_taken(subject);
    if (event->traits != traits)
        event->reach = reach(inst, event);
    /* gfx950's longest MFMAs need one wait state more than LLVM looks back for them. */
    enum { LLVM_LOOKS_BACK = 19 };
    bool may_overtake = !subject->with_advice && event->traits & MFMA;
    return event->age < (may_overtake ? LLVM_LOOKS_BACK : event->reach);
}

static void advance_exec_writes(struct hazard_state *state, const struct subject *subject) {
    state->exec_writes =
        drains_results(subject) ? 0 : state->exec_writes << time_taken(subject) & ((1U << FORWARDING_REACH) - 1);
    for (const struct use *use = subject->uses; use < subject->uses + subject->use_count; use++)
        state->exec_writes |= subject->traits & SALU && use->role & WRITES && register_kind(use->first) == EXEC;
    state->ages_differ &= state->exec_writes != 0;
}

/* Events keep their order, but for the few whose traits change. */
static void age_events(struct hazard_state *state, const struct subject *subject) {
    struct hazard_event changed[HAZARD_EVENTS];
    unsigned kept = 0, changed_count = 0;
    for (unsigned i = 0; i < state->event_count; i++) {
        struct hazard_event event = state->events[i];
        if (!outlives(&event, subject))
            continue;
        if (event.traits == state->events[i].traits)
            state->events[kept++] = event;
        else
            changed[changed_count++] = event;
    }
    while (state->event_count > kept)
        state->events[--state->event_count] = (struct hazard_event){0};
    for (unsigned i = 0; i < changed_count; i++)
        hazard_add_event(state, changed[i]);
}

void hazard_advance_pairs(struct hazard_state *state, const struct subject *subject) {
    unsigned taken = time_taken(subject);
    state->overflow -= taken < state->overflow ? taken : state->overflow;
    if (subject->waits & WAIT_VA_VDST)
        state->overflow = 0;
    age_events(state, subject);
    for (const struct use *use = subject->uses; use < subject->uses + subject->use_count; use++) {
        struct hazard_event event = {.traits = subject->traits,
                                     .first = use->first,
                                     .count = use->count,
                                     .role = use->role,
                                     .passes = subject->passes};
        event.op = subject->traits & DOT ? subject->inst->op : OP_invalid;
        if ((event.reach = reach(subject->inst, &event)))
            hazard_add_event(state, event);
    }
    if (forwards_partly(subject->inst))
        advance_exec_writes(state, subject);
}
