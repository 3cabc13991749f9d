// The blocks that the waves of a workgroup may not all run equally often: those between a branch that they may take
// differently and the first block where all its paths meet again, which is its post-dominator.
//
// A barrier does not wait for waves that have ended. So where one way leads to no barrier any more and the other does,
// only the first counts: the waves that stay are still in step.
#pragma once

#include "emu/program/program.h"

struct divergence {
    struct program *program;
    bool *diverged;    // for each block
    bool *branch_done; // for each block: what its branch leads to is marked
    bool *has_left;    // for each block: all that follows it is marked
    bool *may_wait;    // for each block: leads_to_barriers(), found with `meeting`
    uint32_t *meeting; // each block's post-dominator, found at the first such branch; `block_count` is the exit
    int64_t steps_left;
    bool unknown; // the kernel is too intricate, and any block may be diverged
};

// Call divergence_free() whether or not it succeeds.
bool divergence_open(struct divergence *divergence, struct program *program);
void divergence_free(struct divergence *divergence);

// For each block, whether it has a barrier or leads to one. The caller frees it.
bool *leads_to_barriers(struct program *program);

// Marks what depends directly on the branch that ends `block`, and calls `marked` for each block that is new.
void diverge_at(struct divergence *divergence, uint32_t block, void (*marked)(void *context, uint32_t block),
                void *context);
