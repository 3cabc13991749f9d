/* Hazards: sequences that the hardware does not interlock, so the code must hold a no-op or a wait between.
 *
 * A state sums up the instructions that ran before. It holds no pointers, all zero is a kernel's entry, and history
 * that can no longer matter is forgotten, so equal situations have equal bytes. `xnack` says that the code was built
 * for XNACK on or "any". */
#pragma once

#include "isa.h"

enum { HAZARD_EVENTS = 48, HAZARD_LONGEST = 20, HAZARD_MAX_REMEDIES = 6 };

struct hazard_state {
    /* Recent register accesses that some rule starts from, sorted. */
    struct hazard_event {
        uint32_t traits;
        uint16_t first : 10;
        uint16_t reach : 6; /* the age at which no rule minds it any more */
        uint16_t op;        /* of a dot product */
        uint8_t count, role, passes;
        uint8_t age; /* in wait states; from gfx11 in vector ALU instructions */
    } events[HAZARD_EVENTS];
    uint8_t event_count;
    uint8_t overflow;     /* the wait states that cover the events which did not fit */
    uint16_t exec_writes; /* gfx11: bit n is a scalar write of EXEC at age n */
    bool ages_differ;     /* paths have met since, on which an event may lie on either side of such a write */
    uint8_t clause_traits, clause_length;
    uint8_t ds_nops;
    bool lacks_nop; /* the last instruction was no s_nop */
    /* Scalar registers: those that a vector op has read, and of those the ones with a write in flight, by unit. */
    uint64_t watched[2], scalar_written[2], vector_written[2];
    struct isa_regs clause_reads, clause_writes;
};

/* Moves `state` past `inst`. Returns NULL, or the rule that `inst` breaks. Advisory rules are not checked: those are
 * what only some compilers or no hand-written kernels keep to. */
const char *hazard_step(struct hazard_state *state, const struct isa_inst *inst, bool xnack);

struct hazard_need {
    const char *rule; /* one of the rules that ask for it, or NULL if nothing is needed */
    uint8_t wait_states;
    uint8_t remedies;
};

/* What must precede `inst` under all rules. Moves `state` past that, and past `inst`. */
struct hazard_need hazard_mend(struct hazard_state *state, const struct isa_inst *inst, bool xnack);

/* The instructions that meet a need of `inst`. Returns how many. */
unsigned hazard_remedies(struct hazard_need need, const struct isa_inst *inst,
                         struct isa_inst remedies[HAZARD_MAX_REMEDIES]);

/* Makes `state` stand for `other`'s history as well. Returns whether it changed. */
bool hazard_join(struct hazard_state *state, const struct hazard_state *other);
