// The GPU queues of the process, each with a private write index.
//
// Clients reserve packets on the private index. The real one, which bounds what the GPU reads, moves only in the
// doorbell hook, after the packets have been edited.
#pragma once

#include <pthread.h>

#include "shim/address_map.h"
#include "shim/hsa/gpu_list.h"
#include "shim/hsa/newer.h"

enum { RECENT_LAUNCHES = 32 };

// A profiler's queue frees a slot when it has passed the packet on, to a real queue of the same size or to a list of
// those that do not fit there yet. So it may have this many unfinished launches for each slot.
enum { RELAYED_PER_SLOT = 3 };

// All that a launch's recipe follows from, beside its queue. It has no padding.
struct launch_key {
    uint64_t kernel_serial;
    uint32_t lds_size, private_size, modules_generation;
    uint16_t atomics_at_risk, disguised;
};

struct recent_launch {
    struct launch_key key;
    const struct variant *variant; // NULL if the original runs
    uint64_t generation;           // see variant_is_kept()
};

typedef void queue_callback(hsa_status_t status, hsa_queue_t *queue, void *data);

// A client's hold on a queue. A cooperative queue has one handle for all its holders, and a counted queue one for each.
struct holder {
    hsa_queue_t *hsa;
    queue_callback *on_error;
    void *on_error_data;
    struct holder *next;
};

struct queue {
    hsa_queue_t *hsa; // a handle that lasts as long as the queue
    hsa_kernel_dispatch_packet_t *ring;
    hsa_signal_t doorbell;
    _Atomic uint64_t *write_index; // the real one; NULL if it must be moved through the table
    uint64_t serial;               // no two queues ever share one
    uint32_t size;
    uint32_t plain_lds;
    bool on_virtual_gpu;
    bool cooperative;
    bool ring_on_device;
    bool has_metadata_ring; // the GPU takes each kernel's descriptor from there, not through the packet
    bool timed;             // for the timeline
    bool is_relayed;        // a profiler passes its packets on, so the read index does not tell which have ended
    atomic_bool unowned;    // some client rings for packets that another thread reserved
    atomic_bool is_ending;  // see queue_end_edits()
    bool is_closed;         // see variants_close_queue()
    const struct chip *chip;
    const struct gpu *gpu; // as the program knows it; NULL for a queue that GPUs share
    uint64_t id;           // ROCr's
    bool named;            // `gpu` has been set from a client's own agent
    struct holder *holders;
    pthread_mutex_t edit_lock;
    struct recent_launch recent[RECENT_LAUNCHES]; // under that lock; saves planning the same launch again
    struct claim *claims;                         // under it too: the packets that some thread is editing
    pthread_cond_t claim_ended;
    hsa_kernel_dispatch_packet_t *copies; // see packet_copies.h
    uint64_t copies_made;
    _Atomic uint64_t rewritten_end; // no packet from this index on has been given a variant
    struct queue *next;

    _Alignas(64) _Atomic uint64_t reserved; // the private write index
    _Alignas(64) _Atomic uint64_t edited[]; // by ring slot: 1 + the index of the last packet known to be final there
};

// Every handle of a queue has the same doorbell.
extern struct address_map queues_by_doorbell;

// NULL for a queue that the shim does not follow.
static inline struct queue *queue_of(const hsa_queue_t *hsa) {
    return address_map_get(&queues_by_doorbell, hsa->doorbell_signal.handle);
}

// ---- queues.c

enum queue_kind { QUEUE_OWN, QUEUE_COOPERATIVE, QUEUE_COUNTED };

// Adds a holder, and its queue if that is new. With no `chip` the queue is left alone. False when memory runs out.
bool queue_hold(const struct holder *holder, const struct chip *chip, enum queue_kind kind);

// Takes a holder away. If it was the last of a queue that is being `destroyed`, returns that for `queue_free`.
struct queue *queue_release(const hsa_queue_t *hsa, bool destroyed);
void queue_free(struct queue *queue);

// A program can exit while a thread rewrites a kernel, and the runtimes then free its queue and its code object. This
// waits for the edits of a queue that is about to go. Their threads never return: what they would return to is gone.
void queue_end_edits(struct queue *queue);
extern THREAD_LOCAL bool thread_is_editing;

// For a queue that is written to and not followed. One that no known call made is named, and followed if it can be.
struct queue *queue_adopt(const hsa_queue_t *hsa);

// Says which GPU the program believes that it made the queue on.
void queue_set_gpu(hsa_queue_t *hsa, const struct gpu *gpu);

// Calls the error callback that belongs to `handle`, or else any holder's.
void queue_report_error(struct queue *queue, const hsa_queue_t *handle, hsa_status_t status);

// Visits every queue, if their lock can be had by the deadline.
void queues_visit(void (*visit)(const struct queue *queue, void *context), void *context,
                  const struct timespec *deadline);

// A packet's edit happens before its queue has passed it. That order runs through ROCr, where no sanitizer sees it.
#ifdef __SANITIZE_THREAD__
#include <sanitizer/tsan_interface.h>
#define SHOW_ORDER(side, queue) __tsan_##side((void *)(queue))
#else
#define SHOW_ORDER(side, queue) ((void)0)
#endif

static inline void queue_note_rewritten(struct queue *queue, uint64_t index) {
    for (uint64_t end = queue->rewritten_end;
         end <= index && !atomic_compare_exchange_weak(&queue->rewritten_end, &end, index + 1);)
        continue;
}

// Whether every packet before index `end` has surely ended. The caller holds the variants' lock.
bool queue_has_passed(const struct queue *queue, uint64_t end);

// Whether some packet has been reserved and written, and the GPU may not read it yet.
bool queues_hold_back_a_packet(void);

// Hands every queue back to ROCr, with what has been reserved on it.
void queues_let_go(void);
void queues_stop(void);

// ---- queue_calls.c

#define QUEUE_PARAMETERS                                                                                               \
    (hsa_agent_t agent, uint32_t size, hsa_queue_type32_t type, queue_callback *on_error, void *data,                  \
     uint32_t private_size, uint32_t group_size, hsa_queue_t **hsa)
#define QUEUE_ARGUMENTS (agent, size, type, on_error, data, private_size, group_size, hsa)

#define COUNTED_PARAMETERS                                                                                             \
    (hsa_agent_t agent, hsa_queue_type32_t type, uint32_t priority, queue_callback *on_error, void *data,              \
     uint64_t flags, hsa_queue_t **hsa)
#define COUNTED_ARGUMENTS (agent, type, priority, on_error, data, flags, hsa)

// How many of the descriptors, from the first, have a layout that is known. Their queues are set to NULL.
uint32_t prepare_descriptors(struct queue_descriptor *descriptors, uint32_t count);

// Whether this thread is inside a call that creates queues.
bool queue_is_being_made(void);

void queue_calls_start(void);

// ---- doorbell.c

// The handle through which this thread last reserved packets.
const hsa_queue_t *doorbell_last_handle(void);

void doorbell_start(void);
