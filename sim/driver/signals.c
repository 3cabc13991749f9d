// HSA signals, as the packet processor reads and writes them.
#include <hsa/amd_hsa_signal.h>

#include "sim/address_space.h"
#include "sim/driver/events.h"
#include "sim/driver/packets.h"

static amd_signal_t *find(const struct queue *queue, uint64_t signal) {
    if (!signal || signal % sizeof(uint64_t))
        return NULL;
    return address_space_pointer(queue->device->gpu.index, signal, sizeof(amd_signal_t));
}

// Read before the value changes: a thread that sees the new value may destroy the signal at once.
static uint32_t event_of(const amd_signal_t *signal) { return signal->event_mailbox_ptr ? signal->event_id : 0; }

bool signal_read(const struct queue *queue, uint64_t signal, int64_t *value) {
    amd_signal_t *found = find(queue, signal);
    if (found)
        *value = __atomic_load_n(&found->value, __ATOMIC_ACQUIRE);
    return found;
}

void signal_complete(const struct queue *queue, uint64_t signal, uint64_t start_time) {
    amd_signal_t *found = find(queue, signal);
    if (!found)
        return;
    uint32_t event = event_of(found);
    uint64_t now = gpu_clock();
    found->start_ts = start_time;
    found->end_ts = now > start_time ? now : start_time + 1;
    __atomic_fetch_sub(&found->value, 1, __ATOMIC_SEQ_CST);
    if (event)
        event_set(event);
}

void signal_runtime(const struct queue *queue, int64_t code) {
    amd_signal_t *found = find(queue, queue->shared->queue_inactive_signal.handle);
    if (!found)
        return;
    uint32_t event = event_of(found);
    __atomic_store_n(&found->value, code, __ATOMIC_SEQ_CST);
    if (event)
        event_set(event);
}

void signal_exception(const struct queue *queue, enum queue_exception exception) {
    int64_t *value = address_space_pointer(queue->device->gpu.index, queue->exception_address, sizeof *value);
    if (value)
        __atomic_fetch_or(value, INT64_C(1) << (exception - 1), __ATOMIC_SEQ_CST);
    event_set(queue->exception_event);
}
