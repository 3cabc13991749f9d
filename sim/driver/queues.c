// The process's queues. Whichever thread learns of a change advances all of them: the doorbell thread, or the engine's
// worker that finished a dispatch.
#include "sim/driver/queues.h"

#include <errno.h>
#include <pthread.h>
#include <stdlib.h>

#include "sim/address_space.h"
#include "sim/driver/doorbell.h"
#include "sim/driver/packets.h"

#define MAX_QUEUES 1024 // as many as a GPU's doorbell pages serve
#define PACKETS_PER_TURN 64

static struct {
    pthread_mutex_t lock;
    pthread_cond_t drained;
    struct queue *queues[MAX_QUEUES];
    unsigned end; // above every id in use
} state = {.lock = PTHREAD_MUTEX_INITIALIZER, .drained = PTHREAD_COND_INITIALIZER};

void queues_reset_after_fork(void) {
    state = (__typeof__(state)){.lock = PTHREAD_MUTEX_INITIALIZER, .drained = PTHREAD_COND_INITIALIZER};
    kernel_names_reset_after_fork();
}

// Gives each queue a turn, and returns the dispatches that were started, oldest first.
static struct launch *take_turns(struct queue_activity *activity) {
    struct launch *first = NULL, **last = &first;
    for (unsigned id = 0; id < state.end; id++) {
        for (unsigned turn = 0; state.queues[id] && turn < PACKETS_PER_TURN; turn++) {
            struct launch *launch;
            enum packet_step step = packet_start(state.queues[id], &launch);
            activity->polling |= step == PACKET_POLLING;
            if (step != PACKET_STARTED)
                break;
            activity->progressed = true;
            if (launch) {
                *last = launch;
                last = &launch->next_to_submit;
            }
        }
    }
    *last = NULL;
    return first;
}

struct queue_activity queues_advance(void) {
    for (bool progressed = false;; progressed = true) {
        struct queue_activity activity = {0};
        pthread_mutex_lock(&state.lock);
        struct launch *launch = take_turns(&activity);
        pthread_mutex_unlock(&state.lock);
        while (launch) {
            struct launch *next = launch->next_to_submit;
            storage_take_ticket(&launch->ticket);
            engine_submit(&launch->dispatch);
            launch = next;
        }
        if (!activity.progressed)
            return (struct queue_activity){progressed, activity.polling};
    }
}

void dispatch_finished(struct dispatch *dispatch) {
    struct launch *launch = (struct launch *)dispatch;
    storage_return_ticket(&launch->ticket);
    pthread_mutex_lock(&state.lock);
    packet_finish(launch);
    if (launch->queue->stopped)
        pthread_cond_broadcast(&state.drained);
    pthread_mutex_unlock(&state.lock);
    if (queues_advance().polling)
        doorbell_poll_needed();
}

static struct queue *find(uint32_t id) { return id < MAX_QUEUES ? state.queues[id] : NULL; }

static bool lives_in(const struct queue *queue, uint64_t address, uint64_t size) {
    return (uintptr_t)queue->ring - address < size || (uintptr_t)queue->shared - address < size;
}

// The lock is given up while waiting, and another thread may destroy the queue meanwhile.
static void stop_and_drain(uint32_t id) {
    for (struct queue *queue; (queue = find(id)); pthread_cond_wait(&state.drained, &state.lock)) {
        packets_stop(queue);
        if (queue->running == 0)
            break;
    }
}

void queues_memory_freed(uint64_t address, uint64_t size) {
    pthread_mutex_lock(&state.lock);
    for (unsigned id = 0; id < state.end; id++)
        if (state.queues[id] && lives_in(state.queues[id], address, size))
            stop_and_drain(id);
    pthread_mutex_unlock(&state.lock);
}

static int add(struct queue *queue) {
    unsigned id = 0;
    pthread_mutex_lock(&state.lock);
    while (find(id))
        id++;
    if (id < MAX_QUEUES) {
        queue->id = id;
        state.queues[id] = queue;
        state.end = id < state.end ? state.end : id + 1;
        code_changed(); // a runtime that has started again may have new code where its old was
    }
    pthread_mutex_unlock(&state.lock);
    return id < MAX_QUEUES ? (int)id : -ENOSPC;
}

// SDMA queues are refused, and ROCr then copies with kernels.
int kfd_create_queue(void *arguments) {
    struct kfd_create_queue *request = arguments;
    const struct device *device = device_by_id(request->gpu_id);
    uint64_t ring_packets = request->ring_bytes / sizeof(hsa_kernel_dispatch_packet_t);
    if (!device || request->type != KFD_QUEUE_AQL || ring_packets < MAX_IN_FLIGHT ||
        !address_space_pointer(device->gpu.index, request->ring_address, request->ring_bytes))
        return -EINVAL;
    int result = doorbell_start();
    if (result)
        return result;
    struct queue *queue = calloc(1, sizeof *queue);
    if (!queue)
        return -ENOMEM;
    queue->device = device;
    queue->shared = (amd_queue_t *)(request->read_index_address - offsetof(amd_queue_t, read_dispatch_id));
    queue->ring = (hsa_kernel_dispatch_packet_t *)request->ring_address;
    queue->ring_packets = ring_packets;
    const struct kfd_context_header *context =
        address_space_pointer(device->gpu.index, request->context_address, sizeof *context);
    if (context) {
        queue->exception_address = context->exception_address;
        queue->exception_event = context->exception_event;
    }
    int id = add(queue);
    if (id < 0) {
        free(queue);
        return id;
    }
    request->queue_id = id;
    request->doorbell_offset = doorbell_mmap_offset(device) + id * sizeof(uint64_t);
    return 0;
}

int kfd_destroy_queue(void *arguments) {
    uint32_t id = *(uint32_t *)arguments;
    pthread_mutex_lock(&state.lock);
    stop_and_drain(id);
    struct queue *queue = find(id);
    int result = queue ? 0 : -EINVAL;
    if (queue)
        state.queues[id] = NULL;
    pthread_mutex_unlock(&state.lock);
    free(queue);
    return result;
}

// A share of 0 percent suspends the queue. Priorities make no difference here.
int kfd_update_queue(void *arguments) {
    const struct kfd_update_queue *request = arguments;
    pthread_mutex_lock(&state.lock);
    struct queue *queue = find(request->queue_id);
    if (queue)
        queue->suspended = (request->percentage & 0xff) == 0;
    pthread_mutex_unlock(&state.lock);
    doorbell_poll_needed();
    return queue ? 0 : -EINVAL;
}

// CUs beyond the mask's length are off. Dispatches that have started keep the mask that they had.
int kfd_set_cu_mask(void *arguments) {
    const struct kfd_cu_mask *request = arguments;
    const uint32_t *mask = (const uint32_t *)request->address;
    if (!request->bits || request->bits % 32)
        return -EINVAL;
    if (!mask)
        return -EFAULT;
    pthread_mutex_lock(&state.lock);
    struct queue *queue = find(request->queue_id);
    for (unsigned word = 0; queue && word < CU_MASK_WORDS; word++)
        queue->barred_units[word] = word < request->bits / 32 ? ~mask[word] : UINT32_MAX;
    pthread_mutex_unlock(&state.lock);
    return queue ? 0 : -EINVAL;
}

int kfd_allocate_queue_gws(void *arguments) {
    struct kfd_queue_gws *request = arguments;
    pthread_mutex_lock(&state.lock);
    struct queue *queue = find(request->queue_id);
    if (queue)
        queue->cooperative = request->count > 0;
    pthread_mutex_unlock(&state.lock);
    request->first = 0;
    return queue ? 0 : -EINVAL;
}
