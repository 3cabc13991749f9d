// Keeps the records of queues, and of who holds them.
#include "shim/hsa/queues.h"

#include <errno.h>
#include <hsa/amd_hsa_queue.h>
#include <hsa/amd_hsa_signal.h>
#include <stdlib.h>
#include <string.h>

#include "shim/hsa/packet_copies.h"
#include "shim/hsa/packets.h"
#include "shim/hsa/sight.h"
#include "shim/hsa/variants.h"
#include "shim/settings.h"
#include "shim/unknowns.h"

struct address_map queues_by_doorbell;
static struct address_map left_alone; // the handles of queues that launch nothing on a GPU, each to 1 + its id
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct queue *queues;
THREAD_LOCAL bool thread_is_editing;

void queue_set_gpu(hsa_queue_t *hsa, const struct gpu *gpu) {
    pthread_mutex_lock(&lock);
    struct queue *queue = queue_of(hsa);
    if (queue && !queue->cooperative) {
        queue->gpu = !queue->named || queue->gpu == gpu ? gpu : NULL;
        queue->on_virtual_gpu = queue->gpu && queue->gpu->is_virtual;
        queue->named = true;
    }
    pthread_mutex_unlock(&lock);
}

static void unlist(struct queue *queue) {
    address_map_remove(&queues_by_doorbell, queue->doorbell.handle);
    struct queue **link = &queues;
    while (*link != queue)
        link = &(*link)->next;
    *link = queue->next;
}

// A forked child has the claims but not their threads, and an error callback may exit from inside an edit.
void queue_end_edits(struct queue *queue) {
    if (!queue || sight_is_inherited() || thread_is_editing)
        return;
    queue->is_ending = true;
    pthread_mutex_lock(&queue->edit_lock);
    while (queue->claims)
        pthread_cond_wait(&queue->claim_ended, &queue->edit_lock);
    pthread_mutex_unlock(&queue->edit_lock);
    variants_close_queue(queue);
}

void queue_free(struct queue *queue) {
    if (!queue)
        return;
    for (struct holder *holder; (holder = queue->holders); free(holder))
        queue->holders = holder->next;
    variants_drop_queue(queue);
    packet_copies_drop(queue);
    pthread_mutex_destroy(&queue->edit_lock);
    pthread_cond_destroy(&queue->claim_ended);
    free(queue);
}

static bool is_on_device(const void *memory) {
    hsa_amd_pointer_info_t info = {.size = sizeof info};
    return HSA(hsa_amd_pointer_info)(memory, &info, NULL, NULL, NULL) == HSA_STATUS_SUCCESS &&
           info.type == HSA_EXT_POINTER_TYPE_HSA && chip_of_agent(info.agentOwner);
}

static bool has_metadata_ring(hsa_queue_t *hsa) {
    uint64_t ring = 0;
    return HSA(hsa_amd_queue_get_info) &&
           HSA(hsa_amd_queue_get_info)(hsa, (int)QUEUE_INFO_METADATA_RING, &ring) == HSA_STATUS_SUCCESS && ring;
}

// A profiler either stands in for the queue, or moves its packets to other indices.
static bool is_relayed(const hsa_queue_t *hsa) {
    return ((const amd_signal_t *)hsa->doorbell_signal.handle)->kind != AMD_SIGNAL_KIND_DOORBELL ||
           !address_is_in(HSA(hsa_queue_cas_write_index_scacq_screl), (const char *const[]){"libhsa-runtime64", NULL});
}

// ROCr's own function does no more than swap this word, and the way there costs a launch several percent.
static _Atomic uint64_t *plain_write_index(hsa_queue_t *hsa, bool relayed) {
    const amd_signal_t *doorbell = (const amd_signal_t *)hsa->doorbell_signal.handle;
    bool is_plain = !relayed && (void *)doorbell->queue_ptr == hsa && !is_on_device(hsa);
    return is_plain ? (_Atomic uint64_t *)&((amd_queue_t *)hsa)->write_dispatch_id : NULL;
}

static struct queue *add_queue(hsa_queue_t *hsa, const struct chip *chip, bool cooperative) {
    static uint64_t serial;
    size_t bytes = (sizeof(struct queue) + hsa->size * sizeof *queues->edited + 63) & ~(size_t)63;
    struct queue *queue = aligned_alloc(64, bytes);
    if (!queue)
        return NULL;
    memset(queue, 0, bytes);
    queue->hsa = hsa;
    queue->ring = hsa->base_address;
    queue->doorbell = hsa->doorbell_signal;
    queue->is_relayed = is_relayed(hsa);
    queue->write_index = plain_write_index(hsa, queue->is_relayed);
    queue->size = hsa->size;
    queue->id = hsa->id;
    queue->serial = ++serial;
    queue->chip = chip;
    queue->gpu = cooperative ? NULL : gpu_of_chip(chip);
    queue->cooperative = cooperative;
    queue->plain_lds = chip->plain_lds;
    queue->ring_on_device = is_on_device(queue->ring);
    queue->has_metadata_ring = has_metadata_ring(hsa);
    queue->timed = settings()->timeline && HSA(hsa_amd_profiling_set_profiler_enabled)(hsa, 1) == HSA_STATUS_SUCCESS;
    queue->reserved = HSA(hsa_queue_load_write_index_relaxed)(hsa);
    pthread_mutex_init(&queue->edit_lock, NULL);
    pthread_cond_init(&queue->claim_ended, NULL);
    if (!address_map_put(&queues_by_doorbell, queue->doorbell.handle, queue)) {
        queue_free(queue);
        return NULL;
    }
    queue->next = queues;
    return queues = queue;
}

// A counted queue's handle is a copy that goes with its holder. The doorbell knows the original.
static hsa_queue_t *lasting_handle(hsa_queue_t *hsa) {
    const amd_signal_t *doorbell = (const amd_signal_t *)hsa->doorbell_signal.handle;
    return doorbell->kind == AMD_SIGNAL_KIND_DOORBELL && doorbell->queue_ptr ? (hsa_queue_t *)doorbell->queue_ptr : hsa;
}

static bool add_holder(const struct holder *wanted, const struct chip *chip, enum queue_kind kind) {
    hsa_queue_t *hsa = wanted->hsa;
    struct queue *queue = queue_of(hsa);
    if (queue && queue->id != hsa->id) { // ROCr has destroyed it by itself, and reused the doorbell's address
        unlist(queue);
        queue_free(queue);
        queue = NULL;
    }
    struct holder *holder = malloc(sizeof *holder);
    if (holder && !queue)
        queue = add_queue(kind == QUEUE_COUNTED ? lasting_handle(hsa) : hsa, chip, kind == QUEUE_COOPERATIVE);
    if (!holder || !queue) {
        free(holder);
        return false;
    }
    *holder = *wanted;
    holder->next = queue->holders;
    queue->holders = holder;
    return true;
}

static bool leave_alone(const hsa_queue_t *hsa) {
    address_map_remove(&left_alone, (uintptr_t)hsa);
    return address_map_put(&left_alone, (uintptr_t)hsa, (void *)(hsa->id + 1));
}

static bool is_left_alone(const hsa_queue_t *hsa) {
    return address_map_get(&left_alone, (uintptr_t)hsa) == (void *)(hsa->id + 1);
}

bool queue_hold(const struct holder *holder, const struct chip *chip, enum queue_kind kind) {
    pthread_mutex_lock(&lock);
    bool held = !packet_hook_is_live() || (chip ? add_holder(holder, chip, kind) : leave_alone(holder->hsa));
    pthread_mutex_unlock(&lock);
    return held;
}

struct queue *queue_release(const hsa_queue_t *hsa, bool destroyed) {
    if (!hsa)
        return NULL;
    pthread_mutex_lock(&lock);
    address_map_remove(&left_alone, (uintptr_t)hsa);
    // By the list, since `hsa` may be no queue at all.
    struct queue *queue = queues;
    struct holder **link = NULL;
    for (; queue; queue = queue->next) {
        for (link = &queue->holders; *link && (*link)->hsa != hsa;)
            link = &(*link)->next;
        if (*link || queue->hsa == hsa)
            break;
    }
    if (queue && *link) {
        struct holder *holder = *link;
        *link = holder->next;
        free(holder);
    }
    bool ends = queue && destroyed && !queue->holders;
    if (ends)
        unlist(queue);
    pthread_mutex_unlock(&lock);
    return ends ? queue : NULL;
}

static const struct chip *chip_that_runs(hsa_queue_t *hsa) {
    hsa_agent_t agent;
    return hsa->features & HSA_QUEUE_FEATURE_KERNEL_DISPATCH && HSA(hsa_amd_queue_get_info) &&
                   HSA(hsa_amd_queue_get_info)(hsa, HSA_AMD_QUEUE_INFO_AGENT, &agent) == HSA_STATUS_SUCCESS
               ? chip_of_agent(agent)
               : NULL;
}

struct queue *queue_adopt(const hsa_queue_t *hsa) {
    if (!packet_hook_is_live() || is_left_alone(hsa) || queue_is_being_made())
        return NULL;
    int saved_errno = errno;
    const struct chip *chip = chip_that_runs((hsa_queue_t *)hsa);
    pthread_mutex_lock(&lock);
    struct queue *queue = queue_of(hsa);
    if (!queue && chip && packet_hook_is_live())
        queue = add_queue(lasting_handle((hsa_queue_t *)hsa), chip, hsa->type == HSA_QUEUE_TYPE_COOPERATIVE);
    if (!queue)
        leave_alone(hsa);
    pthread_mutex_unlock(&lock);
    note_unknown(queue ? "its launches are followed from its first packet" : "its packets pass as they are",
                 "a queue%s%s that no known call created", chip ? " on " : "", chip ? chip->name : "");
    errno = saved_errno;
    return queue;
}

void queue_report_error(struct queue *queue, const hsa_queue_t *handle, hsa_status_t status) {
    struct holder chosen = {0};
    pthread_mutex_lock(&lock);
    for (const struct holder *holder = queue->holders; holder; holder = holder->next)
        if (!chosen.hsa || holder->hsa == handle)
            chosen = *holder;
    pthread_mutex_unlock(&lock);
    if (chosen.on_error)
        chosen.on_error(status, chosen.hsa, chosen.on_error_data);
}

void queues_visit(void (*visit)(const struct queue *queue, void *context), void *context,
                  const struct timespec *deadline) {
    if (pthread_mutex_timedlock(&lock, deadline))
        return;
    for (const struct queue *queue = queues; queue; queue = queue->next)
        visit(queue, context);
    pthread_mutex_unlock(&lock);
}

// ROCr frees a queue's scratch by the same sign.
bool queue_has_passed(const struct queue *queue, uint64_t end) {
    uint64_t relayed = queue->is_relayed ? (uint64_t)RELAYED_PER_SLOT * queue->size : 0;
    if (queue->is_closed || !hsa_is_up() || sight_is_inherited() ||
        HSA(hsa_queue_load_read_index_scacquire)(queue->hsa) < end + relayed)
        return false;
    SHOW_ORDER(acquire, queue);
    return true;
}

bool queues_hold_back_a_packet(void) {
    bool holds = false;
    pthread_mutex_lock(&lock);
    for (const struct queue *queue = queues; queue && !holds; queue = queue->next) {
        uint64_t next = HSA(hsa_queue_load_write_index_scacquire)(queue->hsa);
        holds = queue->reserved > next && packet_type(&queue->ring[next % queue->size]) != HSA_PACKET_TYPE_INVALID;
    }
    pthread_mutex_unlock(&lock);
    return holds;
}

// The records stay, since other threads and running kernels may be using them.
void queues_let_go(void) {
    pthread_mutex_lock(&lock);
    for (struct queue *queue = queues; queue; queue = queue->next) {
        address_map_remove(&queues_by_doorbell, queue->doorbell.handle);
        uint64_t reserved = queue->reserved;
        if (reserved > HSA(hsa_queue_load_write_index_scacquire)(queue->hsa)) {
            HSA(hsa_queue_store_write_index_screlease)(queue->hsa, reserved);
            HSA(hsa_signal_store_screlease)(queue->doorbell, (hsa_signal_value_t)reserved - 1);
        }
    }
    pthread_mutex_unlock(&lock);
}

void queues_stop(void) {
    pthread_mutex_lock(&lock);
    for (struct queue *queue; (queue = queues); queue_free(queue)) {
        unlist(queue);
        pthread_mutex_unlock(&lock); // an edit may need it
        queue_end_edits(queue);
        pthread_mutex_lock(&lock);
    }
    pthread_mutex_unlock(&lock);
}
