// Unedited copies of dispatch packets, for rewritten kernels that may look at their own (see emu/packet.c).
#pragma once

#include "shim/hsa/queues.h"

// Host memory whose changes a kernel's scalar loads see from its next launch on.
hsa_status_t allocate_like_arguments(const struct chip *chip, size_t bytes, void **memory);

// A copy that the GPU can read, and that lasts until the launch has ended. The caller holds the queue's `edit_lock`.
// On failure it returns NULL and sets `status`.
void *packet_copy(struct queue *queue, const hsa_kernel_dispatch_packet_t *packet, hsa_status_t *status);

// The queue must have stopped.
void packet_copies_drop(struct queue *queue);
