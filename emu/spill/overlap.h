// The plan by which the spilled loads of a stretch are issued early, and awaited only where they are used.
//
// A stretch lies in one version of one block. EXEC is constant in it, and each of its sites is settled on one side.
#pragma once

#include "emu/spill/pass.h"

enum { MAX_LOAD_DWORDS = 4, MAX_ADDRESS_STEPS = 3 };

// An instruction that computes an address, or one half of a dual one.
struct address_step {
    uint32_t index;
    uint8_t half;
};

// Places are indices of instructions, and what happens at one precedes that instruction.
struct early_load {
    const struct site *site;
    uint32_t earliest;                        // its address can be had, and nothing later must precede it
    uint32_t issue_at;                        // not before that of an earlier load
    uint32_t needed_at;                       // the first instruction that names its registers, or NO_INDEX
    uint32_t last_read;                       // or 0
    uint32_t overwritten_at[MAX_LOAD_DWORDS]; // or the stretch's end
    struct isa_operand dst;                   // in place of the original's
    int64_t number;                           // on the load counter, once it is issued

    // What computes its address from `earliest` on, the last instruction first.
    struct address_step steps[MAX_ADDRESS_STEPS];
    uint8_t step_count;

    // Loads that fill one operand form a group, whose registers move together. The first load describes it.
    uint32_t first_member, next_member; // the latter is 0 after the last
    bool is_pinned;                     // they cannot move
    uint8_t alignment;                  // of the distance that they move by
    uint16_t register_limit;
};

struct loaded_operand {
    uint32_t index, load;
    uint8_t slot;
};

struct step {
    struct isa_regs writes;
    struct isa_regs original; // registers that the instruction writes, or that hold what has not moved
    struct isa_regs early;    // registers that a load of the plan has been given
    uint32_t needs;           // how many of the plan's loads must be complete
    bool reads_result;        // of one of them
};

struct overlap {
    uint32_t first, end;
    ARRAY(struct early_load) loads;
    ARRAY(struct loaded_operand) operands; // every read of a load's result, in the order of the instructions
    ARRAY(struct step) steps;              // one for each instruction
    const struct site *candidate;          // no site before it can join a later plan
};

static inline struct step *step_at(const struct overlap *plan, uint32_t index) {
    return &plan->steps.items[index - plan->first];
}

// stretches.c. Finds the next stretch that starts at or after `index` and ends by `end`. It may have no load.
void find_stretch(struct pass *pass, struct overlap *plan, uint32_t index, uint32_t end, const struct site *sites,
                  const struct site *sites_end);

// addresses.c. The plan has the steps up to the load's own. `limit` is the earliest place for other reasons.
void find_earliest_place(struct program *program, const struct overlap *plan, struct early_load *load, uint32_t limit);
struct isa_inst address_step_inst(const struct program *program, struct address_step step);

// hoist.c. Gives each load its registers and its place.
void hoist_loads(struct pass *pass, struct overlap *plan);
