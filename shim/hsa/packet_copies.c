// A queue's copies form a ring in the memory that ROCr offers for arguments. It is allocated at first need.
#include "shim/hsa/packet_copies.h"

enum {
    COPIES_PER_SLOT = RELAYED_PER_SLOT + 1,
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

hsa_status_t allocate_like_arguments(const struct chip *chip, size_t bytes, void **memory) {
    hsa_region_t region = {0};
    HSA(hsa_agent_iterate_regions)(chip->agent, note_region, &region);
    return HSA(hsa_memory_allocate)(region, bytes, memory);
}

void *packet_copy(struct queue *queue, const hsa_kernel_dispatch_packet_t *packet, hsa_status_t *status) {
    size_t count = (size_t)COPIES_PER_SLOT * queue->size;
    if (!queue->copies) {
        void *memory = NULL;
        *status = allocate_like_arguments(queue->chip, count * sizeof *packet + PRELOAD_REACH, &memory);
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
