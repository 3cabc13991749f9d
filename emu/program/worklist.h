// The blocks that a data-flow analysis has yet to visit. They come in sweeps, forward or backward, so that straight
// code settles in one visit and a loop in a few.
#pragma once

#include "emu/program/program.h"

struct worklist {
    uint64_t *waiting;
    uint32_t blocks, count, cursor;
    bool backward;
};

static inline void worklist_add(struct worklist *list, uint32_t block) {
    uint32_t bit = list->backward ? list->blocks - 1 - block : block;
    list->count += !(list->waiting[bit / 64] >> bit % 64 & 1);
    list->waiting[bit / 64] |= UINT64_C(1) << bit % 64;
}

// Starts with every block. The caller frees `waiting`.
static inline struct worklist worklist_of_all(struct program *program, bool backward) {
    struct worklist list = {program_allocate(program, program->block_count / 64 + 1, sizeof(uint64_t)),
                            program->block_count, .backward = backward};
    for (uint32_t block = 0; list.waiting && block < list.blocks; block++)
        worklist_add(&list, block);
    return list;
}

static inline bool worklist_take(struct worklist *list, uint32_t *block) {
    while (list->count) {
        if (list->cursor >= list->blocks)
            list->cursor = 0;
        uint64_t ahead = list->waiting[list->cursor / 64] >> list->cursor % 64;
        if (!ahead) {
            list->cursor = (list->cursor | 63) + 1;
            continue;
        }
        uint32_t bit = list->cursor += __builtin_ctzll(ahead);
        list->waiting[bit / 64] &= ~(UINT64_C(1) << bit % 64);
        list->count--;
        *block = list->backward ? list->blocks - 1 - bit : bit;
        return true;
    }
    return false;
}
