// The writers' side of the address map.
#include "shim/address_map.h"

#include <stdlib.h>

bool address_map_put(struct address_map *map, uint64_t key, void *value) {
    struct address_node *_Atomic *bucket = address_bucket(map, key), *node = *bucket;
    while (node && node->key)
        node = node->next;
    if (!node) {
        if (!(node = calloc(1, sizeof *node)))
            return false;
        node->next = *bucket;
        *bucket = node;
    }
    node->value = value;
    node->key = key;
    return true;
}

void *address_map_remove(struct address_map *map, uint64_t key) {
    for (struct address_node *node = *address_bucket(map, key); node && key; node = node->next)
        if (node->key == key) {
            node->key = 0;
            return atomic_exchange(&node->value, NULL);
        }
    return NULL;
}
