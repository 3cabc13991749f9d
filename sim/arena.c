/* Memory that is handed out piece by piece and freed all at once. */
#include "sim/arena.h"

#include "sim/log.h"
#include "sim/wave.h"

#include <stdlib.h>
#include <string.h>

enum { CHUNK_BYTES = 32 << 10, CACHE_LINE = 64 };

struct arena_chunk {
    struct arena_chunk *previous;
    alignas(CACHE_LINE) char bytes[];
};

void *allocate_or_abort(size_t size) {
    void *memory = NULL;
    if (posix_memalign(&memory, CACHE_LINE, size) != 0) {
        sim_log("the host is out of memory (%zu bytes wanted)", size);
        abort();
    }
    return memset(memory, 0, size);
}

void *arena_allocate(struct arena *arena, size_t size, size_t alignment) {
    size_t padding = -(uintptr_t)arena->next & (alignment - 1);
    if (!arena->chunks || padding + size > arena->left) {
        size_t capacity = size > CHUNK_BYTES ? size : CHUNK_BYTES;
        struct arena_chunk *chunk = allocate_or_abort(sizeof *chunk + capacity);
        chunk->previous = arena->chunks;
        *arena = (struct arena){chunk, chunk->bytes, capacity, arena->total + capacity};
        padding = 0;
    }
    void *piece = arena->next + padding;
    arena->next += padding + size;
    arena->left -= padding + size;
    return piece;
}

void arena_free(struct arena *arena) {
    while (arena->chunks) {
        struct arena_chunk *previous = arena->chunks->previous;
        free(arena->chunks);
        arena->chunks = previous;
    }
    *arena = (struct arena){0};
}

void *prepare_allocate(struct prepare_context *context, size_t size) {
    return arena_allocate(context->arena, size, CACHE_LINE);
}
