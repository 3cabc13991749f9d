/* Strict mode's check that no register is read or overwritten while a memory operation may still write it. */
#pragma once

#include "sim/wave.h"

enum { MAX_OUTSTANDING = 64 /* no counter holds more */ };

struct pending_result {
    const struct site *site;
    uint64_t lanes;
    uint64_t ticket;
    uint16_t first, count; /* in isa_access's numbering */
};

struct pending_queue {
    unsigned head, tail; /* they only grow */
    struct pending_result results[MAX_OUTSTANDING];
};

struct pending_results {
    struct isa_regs registers; /* those whose `writers` is not zero */
    uint16_t writers[ISA_REGS];
    struct pending_queue in_order[COUNTER_COUNT];
    struct pending_queue any_order; /* scalar loads and messages: only a wait for zero covers them */
};

void waits_reset(struct pending_results *pending);

/* The step before an instruction that raises a counter: checks its registers and notes its result. */
void waits_prepare_issue(struct prepare_context *context, struct prepared *step);

/* Adds any other instruction to the step that checks a run of them; `step->site` is the run's first. Returns whether
 * the run may go on. */
bool waits_extend_check(struct prepare_context *context, struct prepared *step, const struct site *site);

void waits_prepare_wait(const uint8_t counts[ISA_COUNTERS], struct prepared *step);
