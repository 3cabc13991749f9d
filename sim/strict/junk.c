/* Junk is copied from a fixed pool at a random offset, which is as fast as clearing. */
#include "sim/strict/junk.h"

#include "sim/wave.h"

#include <pthread.h>
#include <string.h>

enum { PIECE_BYTES = 8 << 10, PIECE_WORDS = PIECE_BYTES / sizeof(uint64_t) };

static uint64_t pool[2 * PIECE_WORDS];

static void fill_pool(void) {
    uint64_t state = 0;
    for (size_t i = 0; i < 2 * PIECE_WORDS; i++)
        pool[i] = random_next(&state);
}

void junk_fill(void *memory, size_t size, uint64_t *random) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, fill_pool);
    for (size_t done = 0; done < size; done += PIECE_BYTES) {
        size_t left = size - done;
        memcpy((char *)memory + done, &pool[random_next(random) % PIECE_WORDS],
               left < PIECE_BYTES ? left : PIECE_BYTES);
    }
}
