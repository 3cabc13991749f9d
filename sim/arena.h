/* Memory that is handed out piece by piece and freed all at once. */
#pragma once

#include <stddef.h>

struct arena {
    struct arena_chunk *chunks;
    char *next;
    size_t left;
    size_t total;
};

/* Zeroed memory; `alignment` is a power of two up to 64. */
void *arena_allocate(struct arena *arena, size_t size, size_t alignment);
void arena_free(struct arena *arena);

/* Zeroed, 64-byte aligned heap memory for the engine's own small tables. Without it nothing can be reported to the
 * program, so this logs and aborts. */
void *allocate_or_abort(size_t size);
