// Decides what a dispatch packet needs, and edits it before the GPU may read it.
#pragma once

#include "shim/hsa/fine_grained.h"
#include "shim/hsa/kernels.h"
#include "shim/hsa/queues.h"

static inline hsa_packet_type_t packet_type(const hsa_kernel_dispatch_packet_t *packet) {
    return __atomic_load_n(&packet->header, __ATOMIC_ACQUIRE) & ((1 << HSA_PACKET_HEADER_WIDTH_TYPE) - 1);
}

// True if the packet surely goes to the GPU as it is. This is all that most launches cost.
static inline bool dispatch_is_plain(const struct queue *queue, const hsa_kernel_dispatch_packet_t *packet) {
    if (packet_type(packet) != HSA_PACKET_TYPE_KERNEL_DISPATCH)
        return true;
    struct kernel *kernel = address_map_get(&launched_kernels, packet->kernel_object);
    uint32_t size = packet->group_segment_size;
    return kernel && size >= kernel->static_lds && size <= queue->plain_lds && !((size - kernel->static_lds) & 1) &&
           !queue->timed && !kernel->retargeted && !kernel_has_atomics_at_risk(queue->chip, kernel);
}

// The most workgroups that HIP would admit for the cooperative launch that this thread is making; 0 if unknown.
extern THREAD_LOCAL unsigned cooperative_limit;

// Must see each packet that is not plain exactly once.
void dispatch_edit(struct queue *queue, hsa_kernel_dispatch_packet_t *packet);
