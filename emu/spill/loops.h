// The loops of each function. Here a call leads straight to the block after it, and a return leads nowhere.
#pragma once

#include "emu/program/program.h"

enum { MAX_LOOP_DEPTH = 16 };

struct loop_nest {
    const struct program *program;
    struct nested_block {
        uint32_t header; // of its innermost loop, which may be itself; or NO_INDEX
        uint32_t outer;  // for a header: that of the next loop out, or NO_INDEX
        uint32_t depth;  // for a header: how many loops are around its own
    } *blocks;
    uint32_t *postorder; // all blocks: each after those that it leads to, but for the ways back to a header
};

// Call loop_nest_free() whether or not it succeeds.
bool loop_nest_find(struct loop_nest *nest, struct program *program);
void loop_nest_free(struct loop_nest *nest);

// False for a block that lies deeper than MAX_LOOP_DEPTH, which keeps the time constant.
bool loop_holds(const struct loop_nest *nest, uint32_t header, uint32_t block);

static inline const struct instruction *last_of_block(const struct program *program, uint32_t block) {
    return &program->instructions[program->blocks[block].first + program->blocks[block].count - 1];
}

// The successor with this number within the function, or NO_INDEX past the last.
uint32_t local_successor(const struct program *program, uint32_t block, uint32_t number);
