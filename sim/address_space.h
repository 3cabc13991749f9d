/* What a GPU address means: the host memory behind it, and what kind of memory that is.
 *
 * A GPU address is never a host pointer. Device memory has a mapping of the simulator's own, and memory pinned after
 * its allocation has a GPU address that differs from its CPU address. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* The flat apertures, which SRC_SHARED_BASE and SRC_PRIVATE_BASE give. Each spans 4 GiB. */
#define LDS_APERTURE_BASE (UINT64_C(1) << 48)
#define SCRATCH_APERTURE_BASE (UINT64_C(2) << 48)

enum memory_flag {
    MEMORY_WRITABLE = 1 << 0,
    MEMORY_EXECUTABLE = 1 << 1,
    MEMORY_FINE_GRAINED = 1 << 2, /* coherent with the host and other GPUs while a kernel runs */
    MEMORY_UNCACHED = 1 << 3,     /* no GPU cache may hold it; always fine-grained too */
    MEMORY_HOST = 1 << 4,         /* system memory */
    MEMORY_PEER = 1 << 5,         /* another GPU's device memory. With neither flag, it is this GPU's own. */
};

/* Whole pages that are contiguous on both sides. One access may straddle two regions. */
struct memory_region {
    uint64_t base;
    uint64_t size;
    uint8_t *host;  /* the byte at `base` */
    unsigned flags; /* enum memory_flag */
};

/* Finds the region that GPU number `gpu` has mapped at `address`. It takes a lock, so cache the answer: it holds until
 * address_space_generation() changes. Checking that once per time slice is enough, because the driver keeps `host`
 * mapped until every dispatch that was running at the change has finished. */
bool address_space_find(unsigned gpu, uint64_t address, struct memory_region *region);

/* The host pointer of `size` bytes that lie in one region, or NULL. Not for hot paths. */
void *address_space_pointer(unsigned gpu, uint64_t address, size_t size);

extern _Atomic uint64_t address_space_changes;

/* Changes whenever a mapping is removed or altered, but not when one is added. Never 0. */
static inline uint64_t address_space_generation(void) {
    return atomic_load_explicit(&address_space_changes, memory_order_acquire);
}

static inline bool memory_region_holds(const struct memory_region *region, uint64_t address, uint64_t size) {
    uint64_t offset = address - region->base;
    return offset < region->size && size <= region->size - offset;
}
