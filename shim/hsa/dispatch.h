// Decides what a dispatch packet needs, and edits it before the GPU may read it.
#pragma once

#include "shim/hsa/fine_grained.h"
#include "shim/hsa/kernels.h"
#include "shim/hsa/packets.h"
#include "shim/hsa/queues.h"
#include "shim/hsa/sight.h"

// True if the packet surely goes to the GPU as it is. This is all that most launches cost.
static inline bool dispatch_is_plain(const struct queue *queue, const hsa_kernel_dispatch_packet_t *packet) {
    enum packet_kind kind = packet_kind(packet);
    if (kind > PACKET_EXTENDED)
        return kind == PACKET_INERT;
    struct kernel *kernel = address_map_get(&launched_kernels, packet->kernel_object);
    uint32_t size = packet->group_segment_size;
    return kernel && size >= kernel->static_lds && size <= queue->plain_lds && !((size - kernel->static_lds) & 1) &&
           !queue->timed && kernel->code_is_sound && !probes_under_way && kernel_is_known_safe(kernel, atomics_at_risk);
}

enum { LDS_IN_HAND = 1 }; // odd, so that its packet is never plain

// What a HIP hook knows of the launch that this thread is making.
extern THREAD_LOCAL struct launch_in_hand {
    unsigned cooperative_limit; // the most workgroups that HIP would admit; 0 if unknown
    unsigned must_be_resident;  // the workgroups of this and other grids that wait for each other; or 0
    bool disguised;             // HIP may have been given a size that is not the true one

    // A size that travels here and not as a marker, until its packet takes it. HIP was given LDS_IN_HAND.
    uint32_t dynamic_lds, static_lds;
} launch_in_hand;

// Device memory lies behind a write-combining mapping, where only a read shows that earlier writes have arrived.
static inline void flush_to_device(const volatile uint32_t *written) {
    __builtin_ia32_mfence();
    (void)*written;
}

// Must see each packet that is not plain exactly once. The caller holds the queue's `edit_lock`, which this lets go of
// while a kernel is rewritten.
void dispatch_edit(struct queue *queue, uint64_t index, hsa_kernel_dispatch_packet_t *packet);
