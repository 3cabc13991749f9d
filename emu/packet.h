// Offsets in HSA's dispatch packet and queue.
#pragma once

enum {
    PACKET_PRIVATE_SIZE = 24, // then group_segment_size and kernel_object: the fields that a rewritten launch changes
    PACKET_KERNARG_ADDRESS = 40,
    QUEUE_RING_ADDRESS = 8,
};
