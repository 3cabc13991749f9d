// Memory for the tables that have an entry per instruction. Touching fresh pages is a large part of what rewriting a
// big kernel costs, so these grow without being copied, and in huge pages where the system offers them.
#include <sys/mman.h>

#include "emu/program/internal.h"

enum { HEADER = 64, SMALL_STEP = 64 << 10, HUGE_PAGE = 2 << 20 };

// The mapping's size stands before the table.
static size_t *header_of(void *table) { return (size_t *)((char *)table - HEADER); }

void *table_resize(struct program *program, void *table, size_t count, size_t item_size) {
    size_t old = table ? *header_of(table) : 0, size = HEADER + count * item_size;
    if (size <= old)
        return table;
    size = align_up(size + old / 2, size < HUGE_PAGE / 2 ? SMALL_STEP : HUGE_PAGE);
    size_t *header = table ? mremap(header_of(table), old, size, MREMAP_MAYMOVE)
                           : mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (header == MAP_FAILED) {
        program_out_of_memory(program);
        return NULL;
    }
    if (size >= HUGE_PAGE)
        madvise(header, size, MADV_HUGEPAGE);
    *header = size;
    return (char *)header + HEADER;
}

void table_free(void *table) {
    if (table)
        munmap(header_of(table), *header_of(table));
}
