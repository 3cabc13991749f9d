// The loaded forms of a kernel: a rewrite, placed beside one original and for one queue. Each is made at the first
// launch that needs it, and so is each refusal.
//
// A variant that is no longer wanted is *retired*: no launch gets it again, and it is unloaded once its queue has
// passed the launches that did. A graph holds none, since each replay is edited anew.
#pragma once

#include "shim/hsa/pools.h"
#include "shim/hsa/rewrites.h"
#include "shim/ledger.h"

struct needs {
    struct kernel *kernel;
    struct rewrite *rewrite;
    struct queue *queue;
    uint64_t index;         // of the packet
    uint32_t requested_lds; // for the log
};

struct variant {
    struct kernel *kernel;
    struct rewrite *rewrite;
    const struct queue *queue;
    struct pool *pool; // NULL if it needs none
    uint64_t handle;   // the new kernel_object; 0 if the kernel was refused
    struct ledger_entry *entry;
    hsa_executable_t executable;
    hsa_code_object_reader_t reader;
    void *image;                // ROCr and debuggers read it for as long as it is loaded
    uint64_t end;               // once it is retired: no packet from this index on has it
    struct variant *next_alike; // among its kernel's, the latest first; or among the retired
    struct variant *next, **link;
};

// It changes with each retirement.
extern _Atomic uint64_t variants_generation;

// The variant lasts until the packet has ended. `generation` is set for variant_is_kept(). No lock may be held.
// Returns NULL, and fills `refusal`, only for a failure that may pass, such as a lack of memory.
const struct variant *variant_for(const struct needs *needs, uint64_t *generation, struct emu_refusal *refusal);

// Whether a variant that the queue got in that generation is still there, and so will last for this packet too. The
// caller knows that its kernel is. One side notes the packet and then reads the generation; the other does the reverse.
static inline bool variant_is_kept(struct queue *queue, uint64_t index, uint64_t generation) {
    if (generation != variants_generation)
        return false;
    queue_note_rewritten(queue, index);
    return generation == variants_generation;
}

// Visits the variant with this kernel_object, if there is one and the lock can be had by the deadline.
void variants_visit(uint64_t handle, void (*visit)(const struct variant *variant), const struct timespec *deadline);

// For pool_hold(). It may free the pool.
void variants_retire_pool(struct pool *pool);
void variants_retire_if(bool (*is_outdated)(const struct emu_recipe *recipe));

// Unloads the retired variants whose launches have ended. It waits for nothing.
void variants_reclaim(void);

// From here on the queue's read index is left alone, so that ROCr may destroy it.
void variants_close_queue(struct queue *queue);

// No launch of them may be under way.
void variants_drop_kernel(struct kernel *kernel);
void variants_drop_queue(const struct queue *queue);
