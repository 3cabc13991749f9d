// Sets of a library's objects: the handles and descriptors for which TF32 was asked.
#pragma once

#include <pthread.h>

#include "shim/address_map.h"

struct marks {
    pthread_mutex_t lock;
    struct address_map map;
};

static inline bool is_marked(struct marks *marks, const void *object) {
    return address_map_get(&marks->map, (uintptr_t)object) != NULL;
}

// Returns false when memory runs out.
static inline bool set_mark(struct marks *marks, void *object, bool marked) {
    bool done = true;
    if (marked == is_marked(marks, object))
        return true;
    pthread_mutex_lock(&marks->lock);
    address_map_remove(&marks->map, (uintptr_t)object);
    if (marked)
        done = address_map_put(&marks->map, (uintptr_t)object, object);
    pthread_mutex_unlock(&marks->lock);
    return done;
}
