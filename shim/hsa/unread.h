// Packets that the shim cannot read.
#pragma once

#include "shim/hsa/queues.h"

// Names a packet of an unknown format, and refuses one that may be a launch that must not run as it is.
void screen_unread_packet(struct queue *queue, hsa_kernel_dispatch_packet_t *packet);
