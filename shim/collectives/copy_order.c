// Keeps one virtual GPU's waiting copy from blocking the copies of the others.
//
// Virtual GPUs share their real GPU's copy queues, which run in order. A copy that follows a collective would wait at
// the head of such a queue, in front of a copy that another rank needs for that same collective. So while the shim
// serves a communicator, a copy is handed to ROCr only once its dependencies are met.
#include "shim/collectives/copy_order.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "shim/collectives/communicator.h"
#include "shim/hsa/batch_copies.h"
#include "shim/hsa/table.h"
#include "shim/log.h"
#include "shim/thread.h"

#define SHORTEST_PAUSE_US 20
#define LONGEST_PAUSE_US 1000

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
    const struct copy_operation *batch; // of `size` operations; a held copy owns it
};

struct held_copy {
    struct held_copy *next;
    struct copy copy;
    uint32_t dependency_count;
    hsa_signal_t dependencies[];
};

static atomic_int holders;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct held_copy *held; // oldest first
static bool watching;

static hsa_status_t submit(const struct copy *copy, uint32_t count, const hsa_signal_t *dependencies);

void copy_order_hold(int change) { holders += change; }

// HSA's way to report a failed copy.
static void report_failure(const struct copy *copy) {
    if (copy->kind != COPY_BATCH)
        HSA(hsa_signal_store_screlease)(copy->done, -1);
    for (size_t index = 0; copy->kind == COPY_BATCH && index < copy->size; index++)
        HSA(hsa_signal_store_screlease)(copy->batch[index].completion_signal, -1);
}

static void free_held(struct held_copy *entry) {
    free((void *)entry->copy.batch);
    free(entry);
}

static bool are_met(uint32_t count, const hsa_signal_t *dependencies) {
    while (count > 0 && HSA(hsa_signal_load_scacquire)(dependencies[count - 1]) == 0)
        count--;
    return count == 0;
}

// Returns NULL if none is ready. The watcher's work ends when none is held.
static struct held_copy *take_ready(bool *more) {
    pthread_mutex_lock(&lock);
    struct held_copy **link = &held;
    *more = watching = held && hsa_is_up();
    while (*more && *link && !are_met((*link)->dependency_count, (*link)->dependencies))
        link = &(*link)->next;
    struct held_copy *ready = *more ? *link : NULL;
    if (ready)
        *link = ready->next;
    pthread_mutex_unlock(&lock);
    return ready;
}

// Most of HIP's signals raise no interrupt, so they are polled.
static void *watch(void *unused) {
    unsigned pause = SHORTEST_PAUSE_US;
    for (bool more = true; more;) {
        struct held_copy *ready = take_ready(&more);
        if (!ready) {
            usleep(pause);
            pause = 2 * pause < LONGEST_PAUSE_US ? 2 * pause : LONGEST_PAUSE_US;
            continue;
        }
        hsa_status_t status = submit(&ready->copy, 0, NULL);
        if (status != HSA_STATUS_SUCCESS) {
            log_warn("a copy that waited for a collective failed: %s", hsa_status_text(status));
            report_failure(&ready->copy);
        }
        free_held(ready);
        pause = SHORTEST_PAUSE_US;
    }
    return unused;
}

static hsa_status_t hold_or_submit(const struct copy *copy, uint32_t count, const hsa_signal_t *dependencies) {
    if (holders == 0 || !dependencies || are_met(count, dependencies))
        return submit(copy, count, dependencies);
    struct held_copy *entry = malloc(sizeof *entry + count * sizeof *dependencies);
    if (!entry)
        return HSA_STATUS_ERROR_OUT_OF_RESOURCES;
    *entry = (struct held_copy){.copy = *copy, .dependency_count = count};
    memcpy(entry->dependencies, dependencies, count * sizeof *dependencies);
    if (copy->batch && !(entry->copy.batch = batch_duplicate(copy->batch, copy->size, true))) {
        free(entry);
        return HSA_STATUS_ERROR_OUT_OF_RESOURCES;
    }

    pthread_t thread;
    pthread_mutex_lock(&lock);
    if (!watching && (watching = start_quiet_thread(&thread, watch, NULL) == 0))
        pthread_detach(thread);
    bool taken = watching;
    struct held_copy **link = &held;
    while (*link)
        link = &(*link)->next;
    if (taken)
        *link = entry;
    pthread_mutex_unlock(&lock);
    if (!taken)
        free_held(entry);
    return taken ? HSA_STATUS_SUCCESS : HSA_STATUS_ERROR_OUT_OF_RESOURCES;
}

#define LINEAR_COPY                                                                                                    \
    .to.base = to, .to_agent = to_agent, .from.base = (void *)from, .from_agent = from_agent, .size = size, .done = done

HSA_HOOK(hsa_status_t, hsa_amd_memory_async_copy,
         (void *to, hsa_agent_t to_agent, const void *from, hsa_agent_t from_agent, size_t size, uint32_t count,
          const hsa_signal_t *dependencies, hsa_signal_t done)) {
    return hold_or_submit(&(struct copy){.kind = COPY_PLAIN, LINEAR_COPY}, count, dependencies);
}

HSA_HOOK(hsa_status_t, hsa_amd_memory_async_copy_on_engine,
         (void *to, hsa_agent_t to_agent, const void *from, hsa_agent_t from_agent, size_t size, uint32_t count,
          const hsa_signal_t *dependencies, hsa_signal_t done, hsa_amd_sdma_engine_id_t engine, bool force_engine)) {
    struct copy copy = {.kind = COPY_ON_ENGINE, LINEAR_COPY, .engine = engine, .force_engine = force_engine};
    return hold_or_submit(&copy, count, dependencies);
}

HSA_HOOK(hsa_status_t, hsa_amd_memory_async_copy_rect,
         (const hsa_pitched_ptr_t *to, const hsa_dim3_t *to_offset, const hsa_pitched_ptr_t *from,
          const hsa_dim3_t *from_offset, const hsa_dim3_t *range, hsa_agent_t agent, hsa_amd_copy_direction_t direction,
          uint32_t count, const hsa_signal_t *dependencies, hsa_signal_t done)) {
    if (!to || !to_offset || !from || !from_offset || !range)
        return HSA_STATUS_ERROR_INVALID_ARGUMENT;
    struct copy copy = {.kind = COPY_RECTANGLE, .to = *to, .from = *from, .to_agent = agent, .done = done};
    copy.to_offset = *to_offset;
    copy.from_offset = *from_offset;
    copy.range = *range;
    copy.direction = direction;
    return hold_or_submit(&copy, count, dependencies);
}

HSA_HOOK(hsa_status_t, hsa_amd_memory_async_batch_copy, BATCH_COPY_PARAMETERS) {
    struct copy copy = {.kind = COPY_BATCH, .batch = operations, .size = count};
    return holders && batch_is_readable(operations, count, COPY_LAST_LINEAR)
               ? hold_or_submit(&copy, dependency_count, dependencies)
               : submit(&copy, dependency_count, dependencies);
}

static hsa_status_t submit(const struct copy *copy, uint32_t count, const hsa_signal_t *dependencies) {
    switch (copy->kind) {
    case COPY_BATCH: return HSA_NEXT(hsa_amd_memory_async_batch_copy)(copy->batch, copy->size, count, dependencies);
    case COPY_PLAIN:
        return HSA_NEXT(hsa_amd_memory_async_copy)(copy->to.base, copy->to_agent, copy->from.base, copy->from_agent,
                                                   copy->size, count, dependencies, copy->done);
    case COPY_ON_ENGINE:
        return HSA_NEXT(hsa_amd_memory_async_copy_on_engine)(copy->to.base, copy->to_agent, copy->from.base,
                                                             copy->from_agent, copy->size, count, dependencies,
                                                             copy->done, copy->engine, copy->force_engine);
    default:
        return HSA_NEXT(hsa_amd_memory_async_copy_rect)(&copy->to, &copy->to_offset, &copy->from, &copy->from_offset,
                                                        &copy->range, copy->to_agent, copy->direction, count,
                                                        dependencies, copy->done);
    }
}

void copy_order_start(void) {
    HSA_INSTALL(hsa_amd_memory_async_copy);
    HSA_INSTALL(hsa_amd_memory_async_copy_on_engine);
    HSA_INSTALL(hsa_amd_memory_async_copy_rect);
    HSA_INSTALL(hsa_amd_memory_async_batch_copy);
}
