// The firmware's side of ROCr's scratch protocol.
//
// A dispatch that needs more scratch than its queue has waits for the queue to drain, stores a request in the queue's
// inactive signal, and waits for ROCr to clear it. ROCr lends a large scratch for one dispatch, and gets it back by
// the same signal.
#include <string.h>

#include "sim/driver/packets.h"

enum { QUEUE_NEEDS_SCRATCH = 0x1, QUEUE_RETURNS_SCRATCH = 0x200, QUEUE_WAVE32 = 0x400 };

#define ENABLE_WAVEFRONT_SIZE32 (1U << 10) // in kernel_code_properties

static uint64_t granted_bytes_per_wave(const struct queue *queue) {
    uint32_t ring_size = queue->shared->compute_tmpring_size;
    return (uint64_t)(ring_size >> 12) * (queue->device->chip->major >= 11 ? 256 : 1024);
}

// The count is for each die, or from gfx11 on for each shader engine.
static uint32_t granted_waves(const struct queue *queue) {
    const struct isa_target *chip = queue->device->chip;
    return (queue->shared->compute_tmpring_size & 0xfff) *
           (chip->major >= 11 ? queue->device->shader_engines : chip->dies);
}

static bool lent_once(const struct queue *queue) {
    return __atomic_load_n(&queue->shared->queue_properties, __ATOMIC_ACQUIRE) & AMD_QUEUE_PROPERTIES_USE_SCRATCH_ONCE;
}

static bool runtime_answered(const struct queue *queue) {
    int64_t value;
    return signal_read(queue, queue->shared->queue_inactive_signal.handle, &value) && value == 0;
}

bool scratch_settled(struct queue *queue) {
    if (queue->scratch == SCRATCH_IN_USE_ONCE && queue->running == 0) {
        queue->scratch = SCRATCH_RETURNED;
        signal_runtime(queue, QUEUE_RETURNS_SCRATCH);
    }
    if (queue->scratch == SCRATCH_RETURNED && runtime_answered(queue) && !lent_once(queue))
        queue->scratch = SCRATCH_SETTLED;
    if (queue->scratch == SCRATCH_REQUESTED && runtime_answered(queue))
        queue->scratch = SCRATCH_GRANTED;
    return queue->scratch == SCRATCH_SETTLED || queue->scratch == SCRATCH_GRANTED;
}

bool scratch_ready(struct queue *queue, struct dispatch *dispatch) {
    if (dispatch->private_segment_size == 0)
        return true;
    bool wave32 = dispatch->descriptor.kernel_code_properties & ENABLE_WAVEFRONT_SIZE32;
    uint64_t bytes_per_wave = (uint64_t)dispatch->private_segment_size * (wave32 ? 32 : 64);
    if (queue->scratch != SCRATCH_GRANTED && bytes_per_wave > granted_bytes_per_wave(queue)) {
        if (queue->running == 0) {
            queue->scratch = SCRATCH_REQUESTED;
            signal_runtime(queue, QUEUE_NEEDS_SCRATCH | (wave32 ? QUEUE_WAVE32 : 0));
        }
        return false;
    }
    queue->scratch = lent_once(queue) ? SCRATCH_IN_USE_ONCE : SCRATCH_SETTLED;

    const uint32_t *resource = queue->shared->scratch_resource_descriptor;
    memcpy(dispatch->scratch_resource, resource, sizeof dispatch->scratch_resource);
    dispatch->scratch_address = resource[0] | (uint64_t)(resource[1] & 0xffff) << 32;
    dispatch->scratch_bytes = resource[2];
    dispatch->scratch_waves = granted_waves(queue);
    return true;
}
