// The part of KFD's binary interface that is simulated. The system's header is not used: it needs libdrm's, and
// lacks the newer calls. Arguments only ever grow at the end, so each struct stops at the last field in use.
#pragma once

#include <stdint.h>

#define KFD_IOCTL_TYPE 'K'

enum kfd_call {
    KFD_GET_VERSION = 0x01,
    KFD_CREATE_QUEUE = 0x02,
    KFD_DESTROY_QUEUE = 0x03,
    KFD_SET_MEMORY_POLICY = 0x04,
    KFD_GET_CLOCK_COUNTERS = 0x05,
    KFD_UPDATE_QUEUE = 0x07,
    KFD_CREATE_EVENT = 0x08,
    KFD_DESTROY_EVENT = 0x09,
    KFD_SET_EVENT = 0x0a,
    KFD_RESET_EVENT = 0x0b,
    KFD_WAIT_EVENTS = 0x0c,
    KFD_SET_SCRATCH_BACKING_VA = 0x11,
    KFD_GET_TILE_CONFIG = 0x12,
    KFD_SET_TRAP_HANDLER = 0x13,
    KFD_GET_PROCESS_APERTURES_NEW = 0x14,
    KFD_ACQUIRE_VM = 0x15,
    KFD_ALLOC_MEMORY_OF_GPU = 0x16,
    KFD_FREE_MEMORY_OF_GPU = 0x17,
    KFD_MAP_MEMORY_TO_GPU = 0x18,
    KFD_UNMAP_MEMORY_FROM_GPU = 0x19,
    KFD_SET_CU_MASK = 0x1a,
    KFD_GET_DMABUF_INFO = 0x1c,
    KFD_IMPORT_DMABUF = 0x1d,
    KFD_ALLOC_QUEUE_GWS = 0x1e,
    KFD_SMI_EVENTS = 0x1f,
    KFD_SVM = 0x20,
    KFD_SET_XNACK_MODE = 0x21,
    KFD_AVAILABLE_MEMORY = 0x23,
    KFD_EXPORT_DMABUF = 0x24,
    KFD_RUNTIME_ENABLE = 0x25,
    KFD_IPC_IMPORT = 0x80, // these two are in AMD's own kernel module only, and ROCr 6's default way to share
    KFD_IPC_EXPORT = 0x81,
};

#define KFD_MEMORY_VRAM (1U << 0)
#define KFD_MEMORY_GTT (1U << 1)
#define KFD_MEMORY_USERPTR (1U << 2)
#define KFD_MEMORY_EXTENDED_COHERENT (1U << 24)
#define KFD_MEMORY_UNCACHED (1U << 25)
#define KFD_MEMORY_COHERENT (1U << 26)
#define KFD_MEMORY_PUBLIC (1U << 29)
#define KFD_MEMORY_EXECUTABLE (1U << 30)
#define KFD_MEMORY_WRITABLE (1U << 31)

#define KFD_RUNTIME_CORE_DUMPS (1U << 31)

enum { KFD_QUEUE_AQL = 2 };
enum { KFD_EVENT_SIGNAL = 0, KFD_EVENT_MEMORY = 8, KFD_SIGNAL_EVENT_LIMIT = 4096 };
enum { KFD_WAIT_COMPLETE, KFD_WAIT_TIMEOUT, KFD_WAIT_FAIL };

struct kfd_version {
    uint32_t major, minor;
};

struct kfd_apertures {
    uint64_t lds_base, lds_limit, scratch_base, scratch_limit, gpuvm_base, gpuvm_limit;
    uint32_t gpu_id, padding;
};

struct kfd_get_apertures {
    struct kfd_apertures *apertures;
    uint32_t count;
};

struct kfd_clock_counters {
    uint64_t gpu, cpu, system, system_frequency;
};

struct kfd_create_queue {
    uint64_t ring_address, write_index_address, read_index_address, doorbell_offset;
    uint32_t ring_bytes, gpu_id, type, percentage, priority, queue_id;
    uint64_t end_of_pipe_address, end_of_pipe_bytes, context_address;
};

// The start of the area in which a GPU saves a queue's waves.
struct kfd_context_header {
    uint32_t layout[6];
    uint64_t exception_address;
    uint32_t exception_event;
};

struct kfd_runtime_enable {
    uint64_t debug_address;
    uint32_t mode, capabilities;
};

struct kfd_update_queue {
    uint64_t ring_address;
    uint32_t queue_id, ring_bytes, percentage;
};

struct kfd_cu_mask {
    uint32_t queue_id, bits;
    uint64_t address;
};

struct kfd_queue_gws {
    uint32_t queue_id, count, first;
};

struct kfd_create_event {
    uint64_t page; // in: the handle of the buffer of mailboxes, once; out: not 0 if the event has a mailbox
    uint32_t trigger_data, type, auto_reset, node, event_id, slot;
};

struct kfd_memory_fault {
    uint32_t not_present, read_only, no_execute, imprecise;
    uint64_t address;
    uint32_t gpu_id, error_type;
};

struct kfd_awaited_event {
    union {
        struct kfd_memory_fault memory_fault;
        uint64_t age; // of a signal event: as the caller last saw it, or 0 if it does not keep track
    };
    uint64_t extension;
    uint32_t event_id, padding;
};

struct kfd_wait_events {
    struct kfd_awaited_event *events;
    uint32_t count, wait_for_all, timeout_ms, result;
};

struct kfd_allocate_memory {
    uint64_t address, size, handle;
    uint64_t mmap_offset; // in: a user pointer's CPU address
    uint32_t gpu_id, flags;
};

struct kfd_map_memory {
    uint64_t handle;
    const uint32_t *gpu_ids;
    uint32_t count, done;
};

struct kfd_available_memory {
    uint64_t available;
    uint32_t gpu_id;
};

struct kfd_dmabuf_info {
    uint64_t size, metadata_address;
    uint32_t metadata_size, gpu_id, flags, descriptor;
};

struct kfd_import_dmabuf {
    uint64_t address, handle;
    uint32_t gpu_id, descriptor;
};

struct kfd_export_dmabuf {
    uint64_t handle;
    uint32_t flags, descriptor;
};

struct kfd_ipc_export {
    uint64_t handle;
    uint32_t share_handle[4];
    uint32_t gpu_id, flags;
};

struct kfd_ipc_import {
    uint64_t handle, address, mmap_offset;
    uint32_t share_handle[4];
    uint32_t gpu_id, flags;
};
