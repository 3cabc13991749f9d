// Keeps a copy that waits out of ROCr's copy queues.
//
// A card has a few of those, and each runs in order. They serve all the GPUs on the card, the loading of rewritten
// kernels and the shim's own copies, so one copy that waits there could hold up the very work that it waits for. A
// copy is therefore handed to ROCr only once its dependencies are sure to be met, unless its queue serves none of
// those.
#pragma once

#include <hsa/hsa_ext_amd.h>
#include <stdatomic.h>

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

// ---- copy_engines.c

// Whether the copy would wait in a queue that only the program's own copies for that one GPU use.
bool copy_has_own_queue(const struct copy *copy);

// From now on the shim makes copies of its own.
void copy_engines_share(void);

// ---- held_copies.c

extern atomic_size_t held_copy_count;

// Takes a duplicate of a copy that has to wait. Any other is submitted at once.
hsa_status_t copy_hold_or_submit(const struct copy *copy, uint32_t count, const hsa_signal_t *dependencies);

// Submits those whose turn has come. The second form does nothing while another thread is at it.
void held_copies_release(void);
void held_copies_try_release(void);

// Counts the threads that call that in a loop.
void held_copies_attend(int change);

// After a release, whether a copy that is still held has yet to read or write the signal.
bool held_copies_need(hsa_signal_t signal);

void held_copies_start(void);

// Drops the copies that still wait.
void held_copies_stop(void);

// ---- copy_signals.c

void copy_signals_start(void);

// ---- late_copies.c

// Whether `copy_submit_late` has a way to make the copy that does not need a copy engine.
bool copy_has_pieces(const struct copy *copy);

// Whether it has something to copy, a layout that is known, and nothing that ROCr is sure to reject.
bool copy_is_sound(const struct copy *copy, uint32_t count, const hsa_signal_t *dependencies);

bool copy_completes(const struct copy *copy, hsa_signal_t signal);

// Makes a copy whose caller has been told that it was accepted, or else reports its failure to the program and
// returns false.
bool copy_submit_late(const struct copy *copy);
