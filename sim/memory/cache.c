/* A cache whose lines stay stale until they are invalidated, bypassed or displaced. Only dirty bytes are written back,
 * so two caches can write different bytes of one line. */
#include "sim/memory/cache.h"

#include "sim/memory/port.h"

#include <string.h>

#define LINE_OF(address) ((address) & ~(uintptr_t)(LINE_BYTES - 1))

static void allocate(struct cache *cache) {
    cache->lines = memory_allocate(sizeof *cache->lines * cache->line_count);
    cache->dirty_map = memory_allocate(cache->line_count / 8);
    cache->data = memory_allocate((size_t)LINE_BYTES * cache->line_count);
}

static unsigned index_of(const struct cache *cache, uintptr_t tag) {
    return (unsigned)((tag >> 6) + (tag >> 16) * 37) & (cache->line_count - 1);
}

static uint8_t *data_of(const struct cache *cache, unsigned index) { return cache->data + (size_t)index * LINE_BYTES; }

static uint64_t epoch_of(const struct cache *cache) {
    return cache->invalidations + atomic_load_explicit(cache->shared_invalidations, memory_order_relaxed);
}

/* An aligned value of up to eight bytes is copied in one piece, so no other thread sees half of it. */
static void copy_masked(uint8_t *to, const uint8_t *from, uint64_t mask) {
    if (mask == UINT64_MAX) {
        memcpy(to, from, LINE_BYTES);
        return;
    }
    while (mask) {
        unsigned at = __builtin_ctzll(mask), size = 1;
        uint64_t gaps = ~(mask >> at);
        if (at % 8 == 0 && !(gaps & 0xff))
            memcpy(to + at, from + at, size = 8);
        else if (at % 4 == 0 && !(gaps & 0xf))
            memcpy(to + at, from + at, size = 4);
        else if (at % 2 == 0 && !(gaps & 3))
            memcpy(to + at, from + at, size = 2);
        else
            to[at] = from[at];
        mask &= ~(((UINT64_C(1) << size) - 1) << at);
    }
}

static void count_dirty(struct cache *cache, unsigned index, int change) {
    cache->dirty_map[index / 64] ^= UINT64_C(1) << index % 64;
    unsigned count = atomic_load_explicit(&cache->dirty_lines, memory_order_relaxed);
    atomic_store_explicit(&cache->dirty_lines, count + change, memory_order_release);
}

static void mark_dirty(struct cache *cache, unsigned index, uint64_t bytes, uint64_t writers) {
    struct cache_line *line = &cache->lines[index];
    if (!line->dirty)
        count_dirty(cache, index, 1);
    line->dirty |= bytes;
    line->writers |= writers;
}

static void clean(struct cache *cache, unsigned index);

/* The index of the line for `tag`, which takes the place of another if need be. */
static unsigned claim(struct cache *cache, uintptr_t tag) {
    if (!cache->lines)
        allocate(cache);
    unsigned index = index_of(cache, tag);
    struct cache_line *line = &cache->lines[index];
    if (line->tag != tag) {
        clean(cache, index);
        line->tag = tag;
        line->filled = 0;
    }
    return index;
}

static void clean(struct cache *cache, unsigned index) {
    struct cache_line *line = &cache->lines[index];
    struct cache *outer = cache->outer;
    if (!line->dirty)
        return;
    if (outer) {
        unsigned outer_index = claim(outer, line->tag);
        copy_masked(data_of(outer, outer_index), data_of(cache, index), line->dirty);
        mark_dirty(outer, outer_index, line->dirty, UINT64_MAX);
        if (line->through || !outer->holds_writes)
            clean(outer, outer_index);
    } else {
        copy_masked((uint8_t *)line->tag, data_of(cache, index), line->dirty);
    }
    line->dirty = line->writers = 0;
    line->through = false;
    count_dirty(cache, index, -1);
}

/* Makes all the line's bytes readable. A load that goes past this level leaves nothing for later ones to hit. */
static void fill(struct cache *cache, unsigned index, enum bypass bypass) {
    struct cache_line *line = &cache->lines[index];
    uint64_t epoch = epoch_of(cache);
    if (line->filled == epoch && bypass == BYPASS_NONE)
        return;
    const uint8_t *source = (const uint8_t *)line->tag;
    if (cache->outer) {
        unsigned outer_index = claim(cache->outer, line->tag);
        fill(cache->outer, outer_index, bypass == BYPASS_ALL ? BYPASS_ALL : BYPASS_NONE);
        source = data_of(cache->outer, outer_index);
    }
    copy_masked(data_of(cache, index), source, ~line->dirty);
    line->filled = bypass == BYPASS_NONE ? epoch : 0;
}

/* Gives lines to as many lanes as the cache can serve at once, and returns those. Lanes that straddle two lines are
 * added to *straddling. */
static uint64_t place_lanes(struct cache *cache, const struct transfer *transfer, uint64_t active, uintptr_t base,
                            const uint32_t *offsets, uint32_t *places, uint64_t *straddling) {
    uint64_t use = ++cache->uses, placed = active;
    unsigned bytes = transfer->format->bytes;
    uintptr_t tag = 1;
    uint32_t start = 0;
    FOR_EACH_LANE (lane, active) {
        uintptr_t address = base + offsets[lane];
        if (address - tag > LINE_BYTES - bytes) {
            unsigned index = index_of(cache, address);
            struct cache_line *line = &cache->lines[index];
            bool straddles = address % LINE_BYTES + bytes > LINE_BYTES;
            if (straddles || (line->use == use && line->tag != LINE_OF(address))) {
                *straddling |= (uint64_t)straddles << lane;
                placed &= ~(UINT64_C(1) << lane);
                continue;
            }
            tag = LINE_OF(address);
            start = index * LINE_BYTES;
            if (line->use != use) {
                line->use = use;
                claim(cache, tag);
                if (transfer->access->kind == ACCESS_LOAD)
                    fill(cache, index, transfer->access->bypass);
            }
        }
        places[lane] = start + (uint32_t)(address - tag);
    }
    return placed;
}

static void mark_stores(struct cache *cache, const struct transfer *transfer, uint64_t placed, const uint32_t *places,
                        uint64_t writer) {
    uint64_t each = (UINT64_C(1) << transfer->format->bytes) - 1;
    while (placed) {
        unsigned index = places[__builtin_ctzll(placed)] / LINE_BYTES;
        uint64_t bytes = 0;
        for (; placed && places[__builtin_ctzll(placed)] / LINE_BYTES == index; placed &= placed - 1)
            bytes |= each << places[__builtin_ctzll(placed)] % LINE_BYTES;
        mark_dirty(cache, index, bytes, writer);
        cache->lines[index].through |= transfer->access->bypass == BYPASS_ALL;
    }
}

uint64_t cache_transfer(struct cache *cache, const struct transfer *transfer, uint64_t active, uintptr_t base,
                        const uint32_t *offsets, uint64_t writer) {
    if (!cache->lines)
        allocate(cache);
    uint64_t straddling = 0;
    while (active) {
        uint32_t places[MAX_LANES];
        uint64_t placed = place_lanes(cache, transfer, active, base, offsets, places, &straddling);
        transfer_move(transfer, placed, (uintptr_t)cache->data, places);
        if (transfer->access->kind == ACCESS_STORE)
            mark_stores(cache, transfer, placed, places, writer);
        active &= ~(placed | straddling);
    }
    return straddling;
}

void cache_read(struct cache *cache, uintptr_t address, void *bytes, size_t size, enum bypass bypass) {
    unsigned index = claim(cache, LINE_OF(address));
    fill(cache, index, bypass);
    memcpy(bytes, data_of(cache, index) + address % LINE_BYTES, size);
}

void cache_write_back(struct cache *cache, uint64_t writers) {
    for (unsigned word = 0; word < cache->line_count / 64 && cache_is_dirty(cache); word++) {
        for (uint64_t bits = cache->dirty_map[word]; bits; bits &= bits - 1) {
            unsigned index = word * 64 + __builtin_ctzll(bits);
            if (cache->lines[index].writers & writers)
                clean(cache, index);
        }
    }
}

void cache_evict(struct cache *cache, uintptr_t address) {
    for (; cache; cache = cache->outer) {
        unsigned index = index_of(cache, address);
        if (cache->lines && cache->lines[index].tag == LINE_OF(address)) {
            clean(cache, index);
            cache->lines[index].filled = 0;
        }
    }
}
