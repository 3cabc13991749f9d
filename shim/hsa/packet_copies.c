// A queue's copies form a ring in the memory that ROCr offers for arguments. It is allocated at first need.
#include "shim/hsa/packet_copies.h"

enum {
    // A profiler's queue frees a slot when it has passed the packet on, to a real queue of the same size or to a list
    // of those that do not fit there yet. So three times as many launches as slots may be unfinished.
    COPIES_PER_SLOT = 4,
    PRELOAD_REACH = 4096, // a GPU may fetch this far behind a copy, taking it for arguments
};

static hsa_status_t note_region(hsa_region_t region, void *found) {
    uint32_t flags = 0;
    HSA(hsa_region_get_info)(region, HSA_REGION_INFO_GLOBAL_FLAGS, &flags);
    if (!(flags & HSA_REGION_GLOBAL_FLAG_KERNARG))
        return HSA_STATUS_SUCCESS;
    *(hsa_region_t *)found = region;
    return HSA_STATUS_INFO_BREAK;
}

void *packet_copy(struct queue *queue, const hsa_kernel_dispatch_packet_t *packet, hsa_status_t *status) {
    size_t count = (size_t)COPIES_PER_SLOT * queue->size;
    if (!queue->copies) {
        hsa_region_t region = {0};
        void *memory = NULL;
        HSA(hsa_agent_iterate_regions)(queue->chip->agent, note_region, &region);
        *status = HSA(hsa_memory_allocate)(region, count * sizeof *packet + PRELOAD_REACH, &memory);
        if (*status != HSA_STATUS_SUCCESS)
            return NULL;
        queue->copies = memory;
    }
    hsa_kernel_dispatch_packet_t *copy = &queue->copies[queue->copies_made++ & (count - 1)];
    *copy = *packet;
    return copy;
}

void packet_copies_drop(struct queue *queue) {
    if (queue->copies && hsa_is_up())
        HSA(hsa_memory_free)(queue->copies);
}
