// The machine's summaries on each way into a block. A block changes few cells, so the states share most of their
// pieces, and memory and time follow the number of changes rather than blocks times cells.
#pragma once

#include "emu/spill/facts.h"

struct states {
    struct program *program;
    struct machine *machine;
    uint32_t width;    // pieces in a state
    uint32_t *rows;    // `width` piece numbers for each state, and last for the machine's own; 0 until it is first set
    uint32_t *current; // that last row
    struct piece *pieces;
    uint32_t piece_count, first_free;
    bool full; // a piece could not be had, and the states no longer mean anything
};

// The most cells that each of `count` states can have.
int64_t states_room(uint32_t count);

// For the machine's `cell_count`. Call states_free() whether or not it succeeds.
bool states_open(struct states *states, struct program *program, struct machine *machine, uint32_t count);
void states_free(struct states *states);

// Gives the machine a state's summaries.
void states_load(struct states *states, uint32_t state);

// Both take the machine's summaries, and return whether the state changed.
bool states_replace(struct states *states, uint32_t state);
bool states_join(struct states *states, uint32_t state, bool widens);
