// ROCSHIM_TIMELINE: when each kernel ran, in the Trace Event format that Perfetto opens.
#pragma once

#include "shim/hsa/kernels.h"
#include "shim/hsa/queues.h"

void timeline_start(void);
void timeline_stop(void);

// Records a packet once it is final: a dispatch, or the barrier that a refusal left. It may add a completion signal.
void timeline_record(struct queue *queue, struct kernel *kernel, hsa_kernel_dispatch_packet_t *packet,
                     uint32_t lds_size);
