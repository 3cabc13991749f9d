// Keeps a copy that waits out of ROCr's copy queues.
//
// A card has a few of those, and each runs in order. They serve all the GPUs on the card, the loading of rewritten
// kernels and the shim's own copies, so one copy that waits there could hold up the very work that it waits for. A
// copy is therefore handed to ROCr only once its dependencies are met.
#pragma once

#include <hsa/hsa_ext_amd.h>

#include "shim/hsa/batch_copies.h"

// A call of one of ROCr's copy functions, less its dependencies. Its agents are real.
struct copy {
    enum { COPY_PLAIN, COPY_ON_ENGINE, COPY_RECTANGLE, COPY_BATCH } kind;
    hsa_pitched_ptr_t to, from;
    hsa_agent_t to_agent, from_agent;
    hsa_signal_t done;
    size_t size;
    uint32_t engine;
    bool force_engine;
    hsa_dim3_t to_offset, from_offset, range;
    hsa_amd_copy_direction_t direction;
    const struct copy_operation *batch; // of `size` operations
};

// ---- copy_calls.c

void copy_calls_start(void);

// Passes the call on to ROCr.
hsa_status_t copy_submit(const struct copy *copy, uint32_t count, const hsa_signal_t *dependencies);

// ---- held_copies.c

// Takes a duplicate of a copy that has to wait. Any other is submitted at once.
hsa_status_t copy_hold_or_submit(const struct copy *copy, uint32_t count, const hsa_signal_t *dependencies);

// Drops the copies that still wait.
void held_copies_stop(void);

// ---- late_copies.c

// Whether `copy_submit_late` has a way to make the copy that does not need a copy engine.
bool copy_may_be_late(const struct copy *copy);

// ROCr's verdict on the arguments, with nothing copied.
hsa_status_t copy_check(const struct copy *copy, uint32_t count, const hsa_signal_t *dependencies);

// Makes a copy whose caller has been told that it was accepted, or else reports its failure to the program.
void copy_submit_late(const struct copy *copy);
