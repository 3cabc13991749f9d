// The kinds of packet that a queue can hold.
#pragma once

#include <stdbool.h>

#include "shim/hsa/newer.h"

enum packet_kind {
    PACKET_DISPATCH,
    PACKET_EXTENDED, // a dispatch too; see `struct extended_dispatch`
    PACKET_INERT,    // it launches no kernel
    PACKET_OPAQUE,   // a buffer of PM4 commands: a profiler's, as a rule, but they can launch kernels
    PACKET_UNKNOWN,
};

enum { PACKET_TYPE_MASK = (1 << HSA_PACKET_HEADER_WIDTH_TYPE) - 1 };

static inline hsa_packet_type_t packet_type(const hsa_kernel_dispatch_packet_t *packet) {
    return __atomic_load_n(&packet->header, __ATOMIC_ACQUIRE) & PACKET_TYPE_MASK;
}

static inline unsigned vendor_format(const hsa_kernel_dispatch_packet_t *packet) { return packet->setup & 0xff; }

static inline enum packet_kind packet_kind(const hsa_kernel_dispatch_packet_t *packet) {
    enum { COUNTERS = 0, PM4 = 1, BARRIER_VALUE = 2, EXTENDED = 3, PROFILER_MARKER = 0xfe };
    hsa_packet_type_t type = packet_type(packet);
    if (__builtin_expect(type == HSA_PACKET_TYPE_KERNEL_DISPATCH, true))
        return PACKET_DISPATCH;
    if (type != HSA_PACKET_TYPE_VENDOR_SPECIFIC)
        return type <= HSA_PACKET_TYPE_BARRIER_OR ? PACKET_INERT : PACKET_UNKNOWN;
    switch (vendor_format(packet)) {
    case EXTENDED: return PACKET_EXTENDED;
    case BARRIER_VALUE:
    case PROFILER_MARKER: return PACKET_INERT;
    case COUNTERS:
    case PM4: return PACKET_OPAQUE;
    default: return PACKET_UNKNOWN;
    }
}

static inline bool is_dispatch(const hsa_kernel_dispatch_packet_t *packet) {
    return packet_kind(packet) <= PACKET_EXTENDED;
}

// NULL for any other kind.
static inline const struct extended_dispatch *as_extended(const hsa_kernel_dispatch_packet_t *packet) {
    return packet_kind(packet) == PACKET_EXTENDED ? (const void *)packet : NULL;
}
