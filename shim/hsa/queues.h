// The GPU queues of the process, each with a private write index.
//
// Clients reserve packets on the private index. The real one, which bounds what the GPU reads, moves only in the
// doorbell hook, after the packets have been edited.
#pragma once

#include <pthread.h>

#include "shim/address_map.h"
#include "shim/gpus/gpus.h"

enum { RECENT_LAUNCHES = 32 };

struct recent_launch {
    uint64_t kernel_serial;
    uint32_t lds_size;
    const struct variant *variant;
};

struct queue {
    hsa_queue_t *hsa;
    hsa_kernel_dispatch_packet_t *ring;
    uint64_t serial; // no two queues ever share one
    uint32_t size;
    uint32_t plain_lds;
    bool on_virtual_gpu;
    bool cooperative;
    bool timed;          // for the timeline
    atomic_bool unowned; // some client rings for packets that another thread reserved
    const struct chip *chip;
    const struct gpu *gpu; // as the program knows it; NULL for the cooperative queue, which GPUs share
    struct pool *_Atomic pools;
    void (*on_error)(hsa_status_t status, hsa_queue_t *queue, void *data);
    void *on_error_data;
    unsigned references;
    pthread_mutex_t edit_lock;
    struct recent_launch recent[RECENT_LAUNCHES]; // under that lock; saves planning the same spill again
    struct queue *next;

    _Alignas(64) _Atomic uint64_t reserved; // the private write index
    _Alignas(64) _Atomic uint64_t edited[]; // by ring slot: 1 + the index of the last packet known to be final there
};

// Of the calls that create a queue.
#define QUEUE_PARAMETERS                                                                                               \
    (hsa_agent_t agent, uint32_t size, hsa_queue_type32_t type, void (*on_error)(hsa_status_t, hsa_queue_t *, void *), \
     void *data, uint32_t private_size, uint32_t group_size, hsa_queue_t **hsa)
#define QUEUE_ARGUMENTS (agent, size, type, on_error, data, private_size, group_size, hsa)

extern struct address_map queues_by_address, queues_by_doorbell;

// Returns false if launches cannot be seen, or need not be.
bool queues_start(void);
void queues_stop(void);

// Whether every packet is sure to pass the hook. Markers and a larger LDS depend on it.
bool packet_hook_is_live(void);

// Says which GPU the program believes that it made the queue on.
void queue_set_gpu(hsa_queue_t *hsa, const struct gpu *gpu);

void doorbell_start(void);
