// Finds the registers that a load may still write.
//
// Only a wait ends a flight: an access may be to other lanes than the load's, or to the register's other half. A wait
// for zero ends all. Vector memory loads land in order, as do DS ops, so a wait for N also ends those with N or more
// behind them. Flat, scalar, GDS and image loads land in any order.
#include "emu/program/internal.h"
#include "emu/program/worklist.h"

enum { VECTORS = ISA_REGS - ISA_REG_VGPR, UNORDERED = -1, OLDEST = 64 };

// The counters on which results arrive, once folded.
static const enum isa_counter counters[] = {ISA_CNT_LOAD, ISA_CNT_DS, ISA_CNT_KM};
enum { COUNTERS = sizeof counters / sizeof *counters };

struct flight {
    struct isa_regs registers;
    int8_t behind[VECTORS]; // for each vector register among them: the fewest ordered operations issued since
};

struct flights {
    struct flight on[COUNTERS];
};

#define EACH_VECTOR(set, vector)                                                                                       \
    for (unsigned word = ISA_REG_VGPR / 64, vector; word < ISA_REGS / 64; word++)                                      \
        for (uint64_t bits = (set)->bits[word];                                                                        \
             bits && (vector = 64 * word + __builtin_ctzll(bits) - ISA_REG_VGPR, true); bits &= bits - 1)

static void wait_for(struct flight *flight, int count) {
    if (!count)
        flight->registers = (struct isa_regs){0};
    EACH_VECTOR(&flight->registers, vector) {
        if (flight->behind[vector] >= count)
            flight->registers.bits[word] &= ~(UINT64_C(1) << vector % 64);
    }
}

static bool is_ordered(const struct isa_inst *inst) {
    switch (isa_info(inst)->op_class) {
    case ISA_CLASS_DS: return !inst->gds;
    case ISA_CLASS_GLOBAL ... ISA_CLASS_BUFFER: return isa_is(inst, ISA_LOAD | ISA_STORE | ISA_ATOMIC);
    default: return false;
    }
}

static void issue(struct flight *flight, const struct isa_inst *inst, const struct isa_regs *writes) {
    bool ordered = is_ordered(inst);
    EACH_VECTOR(&flight->registers, vector) {
        flight->behind[vector] += ordered && flight->behind[vector] != UNORDERED && flight->behind[vector] < OLDEST;
    }
    EACH_VECTOR(writes, vector) {
        bool follows_unordered =
            isa_regs_has(&flight->registers, ISA_REG_VGPR + vector) && flight->behind[vector] == UNORDERED;
        flight->behind[vector] = ordered && !follows_unordered ? 0 : UNORDERED;
    }
    regs_unite(&flight->registers, writes);
}

static void step(const struct isa_inst *inst, const struct effect *effect, struct flights *flights) {
    uint8_t counts[ISA_COUNTERS];
    bool waits = isa_is(inst, ISA_WAIT) && isa_wait_counts(inst, counts);
    unsigned raised = isa_counters(inst);
    for (unsigned i = 0; i < COUNTERS; i++) {
        struct flight *flight = &flights->on[i];
        if (waits && counts[counters[i]] != ISA_NO_WAIT)
            wait_for(flight, counts[counters[i]]);
        if (raised >> counters[i] & 1)
            issue(flight, inst, &effect->writes);
    }
}

// Returns whether `into` changed.
static bool merge(struct flight *into, const struct flight *from) {
    struct isa_regs before = into->registers;
    bool changed = false;
    EACH_VECTOR(&from->registers, vector) {
        if (!isa_regs_has(&before, ISA_REG_VGPR + vector) || from->behind[vector] < into->behind[vector]) {
            into->behind[vector] = from->behind[vector];
            changed = true;
        }
    }
    regs_unite(&into->registers, &from->registers);
    return changed || memcmp(&before, &into->registers, sizeof before) != 0;
}

void find_loading(struct program *program, const struct effect *effects, struct isa_regs *loading) {
    struct flights *entering = program_allocate(program, program->block_count, sizeof *entering);
    struct worklist list = worklist_of_all(program, false);
    for (uint32_t at; !program->failed && worklist_take(&list, &at);) {
        const struct block *block = &program->blocks[at];
        struct flights flights = entering[at];
        for (uint32_t i = block->first; i < block->first + block->count; i++) {
            for (unsigned counter = 0; counter < COUNTERS; counter++)
                regs_unite(&loading[i], &flights.on[counter].registers);
            step(&program->instructions[i].isa, &effects[i], &flights);
        }
        for (uint32_t i = 0; i < block->successor_count; i++)
            for (unsigned counter = 0; counter < COUNTERS; counter++)
                if (merge(&entering[block->successors[i]].on[counter], &flights.on[counter]))
                    worklist_add(&list, block->successors[i]);
    }
    free(entering);
    free(list.waiting);
}
