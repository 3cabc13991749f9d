/* What each atomic operation computes, and where the hardware drops it. */
#pragma once

#include "sim/address_space.h"
#include "sim/wave.h"

enum atomic_denormals { DENORMALS_BY_MODE, DENORMALS_KEPT, DENORMALS_FLUSHED };

struct atomic {
    uint8_t kind;            /* enum isa_atomic */
    uint8_t type;            /* enum isa_type */
    uint8_t denormals;       /* enum atomic_denormals, outside LDS; in LDS they follow MODE */
    bool gfx12_extremes : 1; /* min and max flush their inputs, and treat a signalling NaN like a quiet one */
    bool needs_cache : 1;    /* only L2 can do it, so fine-grained memory drops it */
    bool needs_fabric : 1;   /* PCIe has no such request, so fine-grained memory behind PCIe drops it */
};

struct atomic atomic_of(const struct isa_inst *instruction);

/* The value that replaces `old`. `second` is a compare-and-swap's expected value, or DS's second operand. */
uint64_t atomic_result(struct atomic atomic, uint32_t mode, uint64_t old, uint64_t data, uint64_t second);

/* The same on 4 or 8 aligned bytes, indivisibly for all threads and processes. Returns the old value. */
uint64_t atomic_update(struct atomic atomic, uint32_t mode, void *host, unsigned bytes, uint64_t data, uint64_t second);

/* Whether it does nothing, and returns 0, on memory with these enum memory_flag bits. */
bool atomic_is_dropped(struct atomic atomic, const struct gpu *gpu, unsigned memory_flags);
