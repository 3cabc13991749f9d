// The packet processor's view of one queue. The caller of every function here holds the lock of all queues.
#pragma once

#include <hsa/amd_hsa_queue.h>
#include <hsa/hsa.h>

#include "sim/driver/kernel_names.h"
#include "sim/driver/machine.h"
#include "sim/driver/storage.h"

#define MAX_IN_FLIGHT 32 // dispatches of one queue

// KFD's numbers for what stops a queue.
enum queue_exception {
    QUEUE_FINE,
    QUEUE_TRAP = 2,
    QUEUE_ILLEGAL_INSTRUCTION = 4,
    QUEUE_BAD_DIMENSIONS = 16,
    QUEUE_BAD_GROUP_SEGMENT = 17,
    QUEUE_BAD_CODE = 18,
    QUEUE_BAD_PACKET = 20,
    QUEUE_WORKGROUP_TOO_LARGE = 21,
    QUEUE_BAD_VENDOR_PACKET = 23,
};

enum vendor_format { VENDOR_PM4 = 1, VENDOR_BARRIER_VALUE = 2, VENDOR_EXTENDED_DISPATCH = 3 };

// A dispatch whose grid is counted in clusters of workgroups. ROCm 7.2's headers do not have it.
struct extended_dispatch_packet {
    uint16_t header;
    uint8_t format, setup;
    uint16_t workgroup_size[3], reserved;
    uint32_t clusters_x;
    uint16_t clusters_y, clusters_z;
    uint8_t cluster_size[3], hints;
    uint32_t private_segment_size, group_segment_size;
    uint64_t kernel_object, kernarg_address, dependency, completion_signal;
};
_Static_assert(sizeof(struct extended_dispatch_packet) == sizeof(hsa_kernel_dispatch_packet_t), "one slot of a ring");

// The packet as an extended dispatch, or NULL if it is none.
static inline const struct extended_dispatch_packet *as_extended(const hsa_kernel_dispatch_packet_t *packet) {
    bool vendors = (packet->header & 0xff) == HSA_PACKET_TYPE_VENDOR_SPECIFIC;
    return vendors && (packet->setup & 0xff) == VENDOR_EXTENDED_DISPATCH ? (const void *)packet : NULL;
}

enum scratch_state { SCRATCH_SETTLED, SCRATCH_REQUESTED, SCRATCH_GRANTED, SCRATCH_IN_USE_ONCE, SCRATCH_RETURNED };

struct launch {
    struct dispatch dispatch; // first, so that a dispatch leads back to its launch
    struct queue *queue;
    struct kernel_name *name;
    uint64_t completion_signal;
    uint64_t start_time;
    struct storage_ticket ticket;
    struct launch *next_to_submit;
    bool running;
};

// Packets below `retired` are gone, and those from there to `started` are dispatches, some of them still running.
struct queue {
    const struct device *device;
    unsigned id;
    amd_queue_t *shared;
    hsa_kernel_dispatch_packet_t *ring;
    uint64_t ring_packets;
    uint64_t exception_address; // of a signal's value
    uint32_t exception_event;
    uint64_t retired, started;
    unsigned running;
    bool suspended, stopped, cooperative;
    uint32_t barred_units[CU_MASK_WORDS]; // as in a dispatch
    enum scratch_state scratch;
    struct launch launches[MAX_IN_FLIGHT]; // by packet index
};

enum packet_step { PACKET_STARTED, PACKET_NONE, PACKET_POLLING };

// Starts the queue's next packet if it can. A dispatch for the engine is left in `*launch`.
enum packet_step packet_start(struct queue *queue, struct launch **launch);

void packet_finish(struct launch *launch);

// Starts nothing more, and cancels what is running.
void packets_stop(struct queue *queue);

// Fills in a dispatch from either kind of packet. For a bad one it sets the dispatch's fault and returns the exception.
enum queue_exception launch_prepare(struct launch *launch, const hsa_kernel_dispatch_packet_t *packet);

// Whether the queue has scratch for this dispatch; if not, ROCr has been or will be asked for it.
bool scratch_ready(struct queue *queue, struct dispatch *dispatch);

// Whether the queue may go on, after giving back scratch that was lent for one dispatch.
bool scratch_settled(struct queue *queue);

// Signals are given by their GPU addresses. A signal that is not mapped reads as false.
bool signal_read(const struct queue *queue, uint64_t signal, int64_t *value);
void signal_complete(const struct queue *queue, uint64_t signal, uint64_t start_time);
void signal_runtime(const struct queue *queue, int64_t code); // through the queue's inactive signal
void signal_exception(const struct queue *queue, enum queue_exception exception);
