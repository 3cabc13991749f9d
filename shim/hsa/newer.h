// The parts of ROCr's interface that came after ROCm 7.2, under names of our own so that any ROCm's headers will do.
// `make check-api` compares them with the headers that have them.
#pragma once

#include <hsa/hsa.h>

// hsa_amd_queue_create_desc_t
enum { QUEUE_DESCRIPTOR_VERSION = 1, ENGINE_COMPUTE = 0, ENGINE_SDMA = 1 };
struct queue_descriptor {
    uint16_t version, flags;
    uint8_t engine_type;
    uint32_t queue_size_bytes, priority;
    void (*callback)(hsa_status_t status, hsa_queue_t *queue, void *data);
    void *callback_data;
    hsa_queue_t *queue; // NULL if this one of the batch failed
    const uint32_t *cu_mask;
    hsa_queue_type32_t type;
    uint32_t rest[11];
};

// hsa_amd_ext_kernel_dispatch_packet_t. The fields that it shares with the standard packet keep their places.
struct __attribute__((may_alias)) extended_dispatch {
    uint16_t header;
    uint8_t amd_format, setup;
    uint16_t workgroup_size_x, workgroup_size_y, workgroup_size_z, reserved0;
    uint32_t cluster_count_x;
    uint16_t cluster_count_y, cluster_count_z;
    uint8_t cluster_size_x, cluster_size_y, cluster_size_z, perf_hint;
    uint32_t private_segment_size, group_segment_size;
    uint64_t kernel_object;
    void *kernarg_address;
    hsa_signal_t dep_signal, completion_signal;
};

// hsa_amd_memory_copy_op_t. With `num_entries`, the destination's agent and address are lists. Unless it is a
// broadcast, so are the source's address and the size.
enum { COPY_OPERATION_VERSION = 1, COPY_BROADCAST = 1, COPY_LAST_LINEAR = 5, COPY_RECTANGLES = 6 };
struct copy_operation {
    uint16_t version, type, num_entries, traffic_class;
    hsa_signal_t completion_signal;
    void *src_list;
    hsa_agent_t src_agent;
    union {
        hsa_agent_t dst_agent;
        hsa_agent_t *dst_agent_list;
    };
    void *dst_list, *size_list;
    uint64_t rest[9]; // zero in a copy that waits for no word of memory, and writes none when it ends
};

enum { QUEUE_INFO_METADATA_RING = 8, QUEUE_INFO_WRITE_POINTER = 16, AGENT_INFO_CUID = 0xa11c };

// A packet may keep hints for the GPU in the low bits of its completion signal.
enum { SIGNAL_HINT_BITS = 0x3f };
