// What the shim notes about a library's objects: its handles, descriptors and layouts.
#pragma once

#include <pthread.h>

#include "shim/address_map.h"

struct marks {
    pthread_mutex_t lock;
    struct address_map map;
};

static inline void *note_on(struct marks *marks, const void *object) {
    return address_map_get(&marks->map, (uintptr_t)object);
}

// NULL takes the note off. Returns false when memory runs out.
static inline bool set_note(struct marks *marks, const void *object, void *note) {
    if (note == note_on(marks, object))
        return true;
    pthread_mutex_lock(&marks->lock);
    address_map_remove(&marks->map, (uintptr_t)object);
    bool done = !note || address_map_put(&marks->map, (uintptr_t)object, note);
    pthread_mutex_unlock(&marks->lock);
    return done;
}

static inline bool is_marked(struct marks *marks, const void *object) { return note_on(marks, object) != NULL; }

static inline bool set_mark(struct marks *marks, void *object, bool marked) {
    return set_note(marks, object, marked ? object : NULL);
}
