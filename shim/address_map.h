// A map from nonzero addresses to pointers, which readers search with no lock. Writers must hold a lock of their own.
//
// A node never leaves its bucket and is never freed, only reused, so a reader can neither stray nor miss an entry that
// stays in the map. Memory follows the most entries that each bucket has held at once.
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { ADDRESS_MAP_BITS = 12 };

struct address_node {
    _Atomic uint64_t key; // 0 while the node is free
    void *_Atomic value;
    struct address_node *next;
};

struct address_map {
    struct address_node *_Atomic buckets[1 << ADDRESS_MAP_BITS];
};

static inline struct address_node *_Atomic *address_bucket(struct address_map *map, uint64_t key) {
    return &map->buckets[key * UINT64_C(0x9e3779b97f4a7c15) >> (64 - ADDRESS_MAP_BITS)];
}

static inline void *address_map_get(struct address_map *map, uint64_t key) {
    for (struct address_node *node = *address_bucket(map, key); node; node = node->next)
        if (node->key == key)
            return key ? node->value : NULL;
    return NULL;
}

// `key` must not be in the map. Returns false when memory runs out.
bool address_map_put(struct address_map *map, uint64_t key, void *value);

// Returns the value that it removed, or NULL.
void *address_map_remove(struct address_map *map, uint64_t key);
