// Follows the creation and destruction of queues.
#include "shim/hsa/queues.h"

#include <stdlib.h>
#include <string.h>

#include "shim/hsa/pools.h"
#include "shim/log.h"

struct address_map queues_by_address, queues_by_doorbell;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct queue *queues;
static atomic_bool live;

bool packet_hook_is_live(void) { return live; }

static void set_gpu(struct queue *queue, const struct gpu *gpu) {
    queue->gpu = queue->cooperative ? NULL : gpu;
    queue->on_virtual_gpu = queue->gpu && queue->gpu->is_virtual;
}

void queue_set_gpu(hsa_queue_t *hsa, const struct gpu *gpu) {
    struct queue *queue = address_map_get(&queues_by_address, (uintptr_t)hsa);
    if (queue && !queue->cooperative)
        set_gpu(queue, gpu);
}

static void unlist(struct queue *queue) {
    address_map_remove(&queues_by_address, (uintptr_t)queue->hsa);
    address_map_remove(&queues_by_doorbell, queue->hsa->doorbell_signal.handle);
    struct queue **link = &queues;
    while (*link != queue)
        link = &(*link)->next;
    *link = queue->next;
}

static void free_queue(struct queue *queue) {
    pools_drop(queue);
    pthread_mutex_destroy(&queue->edit_lock);
    free(queue);
}

static bool add_queue(const struct queue *wanted) {
    static uint64_t serial;
    hsa_queue_t *hsa = wanted->hsa;
    size_t bytes = (sizeof(struct queue) + hsa->size * sizeof *wanted->edited + 63) & ~(size_t)63;
    struct queue *queue = aligned_alloc(64, bytes);
    if (!queue)
        return false;
    memset(queue, 0, bytes);
    memcpy(queue, wanted, sizeof *queue);
    queue->ring = hsa->base_address;
    queue->size = hsa->size;
    queue->serial = ++serial;
    queue->plain_lds = queue->chip->plain_lds;
    queue->timed = settings()->timeline && HSA(hsa_amd_profiling_set_profiler_enabled)(hsa, 1) == HSA_STATUS_SUCCESS;
    queue->references = 1;
    queue->reserved = HSA(hsa_queue_load_write_index_relaxed)(hsa);
    pthread_mutex_init(&queue->edit_lock, NULL);
    set_gpu(queue, gpu_of_chip(queue->chip));
    queue->next = queues;
    queues = queue;
    if (address_map_put(&queues_by_address, (uintptr_t)hsa, queue) &&
        address_map_put(&queues_by_doorbell, hsa->doorbell_signal.handle, queue))
        return true;
    unlist(queue);
    free_queue(queue);
    return false;
}

// A GPU has one cooperative queue, which ROCr hands to everyone who asks and counts references to.
static hsa_status_t follow(const struct queue *wanted) {
    if (!wanted->chip)
        return HSA_STATUS_SUCCESS;
    pthread_mutex_lock(&lock);
    struct queue *known = address_map_get(&queues_by_address, (uintptr_t)wanted->hsa);
    if (known)
        known->references += known->cooperative;
    bool followed = known || add_queue(wanted);
    pthread_mutex_unlock(&lock);
    if (followed)
        return HSA_STATUS_SUCCESS;
    HSA(hsa_queue_destroy)(wanted->hsa);
    return HSA_STATUS_ERROR_OUT_OF_RESOURCES;
}

#define FOLLOW_QUEUE(name)                                                                                             \
    HSA_HOOK(hsa_status_t, name, QUEUE_PARAMETERS) {                                                                   \
        hsa_status_t status = HSA_NEXT(name) QUEUE_ARGUMENTS;                                                          \
        if (status != HSA_STATUS_SUCCESS)                                                                              \
            return status;                                                                                             \
        return follow(&(struct queue){.hsa = *hsa,                                                                     \
                                      .chip = chip_of_agent(agent),                                                    \
                                      .cooperative = type == HSA_QUEUE_TYPE_COOPERATIVE,                               \
                                      .on_error = on_error,                                                            \
                                      .on_error_data = data});                                                         \
    }
FOLLOW_QUEUE(hsa_queue_create)
FOLLOW_QUEUE(hsa_amd_queue_intercept_create) // what a profiler makes of the first

HSA_HOOK(hsa_status_t, hsa_queue_destroy, (hsa_queue_t * hsa)) {
    pthread_mutex_lock(&lock);
    struct queue *queue = address_map_get(&queues_by_address, (uintptr_t)hsa);
    bool last = queue && !--queue->references;
    if (last)
        unlist(queue);
    pthread_mutex_unlock(&lock);
    hsa_status_t status = HSA_NEXT(hsa_queue_destroy)(hsa);
    if (last)
        free_queue(queue);
    return status;
}

static bool any_chip_is_supported(void) {
    for (unsigned index = 0; index < chip_count; index++)
        if (chips[index].supported)
            return true;
    return false;
}

bool queues_start(void) {
    if (!any_chip_is_supported())
        return false;
    if (library_symbol(&rocr_library, "hsa_amd_queue_create")) {
        log_warn("this HSA runtime is newer than ROCm 7.2 and can launch kernels unseen; no kernel is emulated");
        return false;
    }
    if (!hsa_loader.hsa_ven_amd_loader_query_executable) {
        log_warn("this HSA runtime lacks AMD's loader extension; no kernel is emulated");
        return false;
    }
    HSA_INSTALL(hsa_queue_create);
    HSA_INSTALL(hsa_amd_queue_intercept_create);
    HSA_INSTALL(hsa_queue_destroy);
    doorbell_start();
    return live = true;
}

void queues_stop(void) {
    live = false;
    pthread_mutex_lock(&lock);
    for (struct queue *queue; (queue = queues); free_queue(queue))
        unlist(queue);
    pthread_mutex_unlock(&lock);
}
