/* One direct-mapped cache, for strict mode. Lines are named by their host address. The caller does the locking. */
#pragma once

#include "sim/memory/transfer.h"

#include <stdatomic.h>

#define LINE_BYTES 64

struct cache_line {
    uintptr_t tag;
    uint64_t filled;   /* its clean bytes are valid while this is the cache's epoch */
    uint64_t dirty;    /* a bit for each byte */
    uint64_t writers;  /* a bit for each wave that made it dirty */
    uint64_t use : 63; /* the last batch of lanes that used it */
    bool through : 1;  /* its dirty bytes do not stop in the outer cache */
};

struct cache {
    struct cache *outer; /* NULL: memory */
    bool holds_writes;   /* as an outer cache: write-back, not write-through */
    unsigned line_count; /* a power of two, and a multiple of 64 */
    uint64_t invalidations, uses;
    const _Atomic uint64_t *shared_invalidations; /* of all the GPU's caches at once; at least 1 */
    _Atomic unsigned dirty_lines;                 /* may be read without the lock */
    struct cache_line *lines;                     /* this and what follows is made at first use */
    uint64_t *dirty_map;
    uint8_t *data;
};

/* Loads or stores for the lanes that stay within a line, and returns the others. `writer` is the wave's bit. */
uint64_t cache_transfer(struct cache *cache, const struct transfer *transfer, uint64_t active, uintptr_t base,
                        const uint32_t *offsets, uint64_t writer);

/* Copies bytes that lie in one line. */
void cache_read(struct cache *cache, uintptr_t address, void *bytes, size_t size, enum bypass bypass);

/* Passes on the dirty lines that any of `writers` wrote. */
void cache_write_back(struct cache *cache, uint64_t writers);

/* Writes one line back to memory and drops it, here and in the outer cache. */
void cache_evict(struct cache *cache, uintptr_t address);

/* Dirty bytes stay. */
static inline void cache_invalidate(struct cache *cache) { cache->invalidations++; }

static inline bool cache_is_dirty(const struct cache *cache) {
    return atomic_load_explicit(&cache->dirty_lines, memory_order_relaxed) != 0;
}
