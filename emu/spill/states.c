// Keeps states as rows of counted references to pieces, which never change while they are in use.
#include "emu/spill/states.h"

enum {
    MAX_REFERENCES = 1 << 24,
    BASIC_PIECES = 1 << 18, // any kernel may have these, and one more for each instruction
};

struct piece {
    struct summary cells[PIECE_CELLS];
    union {
        uint32_t users, next_free;
    };
};

int64_t states_room(uint32_t count) { return (int64_t)MAX_REFERENCES / (count + 1) * PIECE_CELLS; }

bool states_open(struct states *states, struct program *program, struct machine *machine, uint32_t count) {
    uint32_t width = (machine->cell_count + PIECE_CELLS - 1) / PIECE_CELLS;
    *states = (struct states){program, machine, width, .piece_count = 1};
    machine->summaries = program_allocate(program, width, PIECE_CELLS * sizeof *machine->summaries);
    machine->written = program_allocate(program, width, sizeof *machine->written);
    states->rows = program_allocate(program, (size_t)(count + 1) * width, sizeof *states->rows);
    states->pieces = table_resize(program, NULL, 1, sizeof *states->pieces);
    if (program->failed)
        return false;
    states->current = states->rows + (size_t)count * width;
    memset(machine->written, true, width);
    return true;
}

void states_free(struct states *states) {
    if (!states->machine)
        return;
    free(states->machine->summaries);
    free(states->machine->written);
    free(states->rows);
    table_free(states->pieces);
}

static struct summary *machine_cells(const struct states *states, uint32_t column) {
    return states->machine->summaries + (size_t)column * PIECE_CELLS;
}

static bool holds(const struct states *states, uint32_t piece, const struct summary *cells) {
    return piece && !memcmp(states->pieces[piece].cells, cells, sizeof states->pieces->cells);
}

// Piece 0 stands for none. It is all zeros, and its count means nothing.
static void refer(struct states *states, uint32_t *reference, uint32_t piece) {
    states->pieces[piece].users++;
    if (*reference && !--states->pieces[*reference].users) {
        states->pieces[*reference].next_free = states->first_free;
        states->first_free = *reference;
    }
    *reference = piece;
}

static uint32_t new_piece(struct states *states, const struct summary *cells) {
    uint32_t piece = states->first_free;
    if (piece) {
        states->first_free = states->pieces[piece].next_free;
    } else {
        struct piece *pieces = NULL;
        if (states->piece_count < BASIC_PIECES + states->program->count)
            pieces = table_resize(states->program, states->pieces, states->piece_count + 1, sizeof *pieces);
        states->full |= !pieces;
        if (!pieces)
            return 0;
        states->pieces = pieces;
        piece = states->piece_count++;
    }
    memcpy(states->pieces[piece].cells, cells, sizeof states->pieces->cells);
    states->pieces[piece].users = 0;
    return piece;
}

// The machine marks only what it writes to vector registers and scratch.
static bool may_differ(const struct states *states, uint32_t column) {
    return column * PIECE_CELLS < CELL_VGPR || states->machine->written[column];
}

// Makes the machine's own row say what its summaries do.
static void take_writes(struct states *states) {
    for (uint32_t column = 0; column < states->width; column++)
        if (may_differ(states, column) && !holds(states, states->current[column], machine_cells(states, column)))
            refer(states, &states->current[column], new_piece(states, machine_cells(states, column)));
    memset(states->machine->written, false, states->width);
}

static uint32_t *row_of(const struct states *states, uint32_t state) {
    return states->rows + (size_t)state * states->width;
}

void states_load(struct states *states, uint32_t state) {
    const uint32_t *row = row_of(states, state);
    for (uint32_t column = 0; column < states->width; column++) {
        if (row[column] == states->current[column] && !may_differ(states, column))
            continue;
        memcpy(machine_cells(states, column), states->pieces[row[column]].cells, sizeof states->pieces->cells);
        refer(states, &states->current[column], row[column]);
    }
    memset(states->machine->written, false, states->width);
}

bool states_replace(struct states *states, uint32_t state) {
    take_writes(states);
    uint32_t *row = row_of(states, state);
    bool changed = false;
    for (uint32_t column = 0; column < states->width; column++) {
        if (row[column] == states->current[column])
            continue;
        changed = changed || !holds(states, row[column], machine_cells(states, column));
        refer(states, &row[column], states->current[column]);
    }
    return changed;
}

static struct summary join(struct summary old, struct summary arriving, bool widens) {
    if (!memcmp(&old, &arriving, sizeof old))
        return old;
    uint32_t traits = (old.traits & arriving.traits) | ((old.traits | arriving.traits) & VARIES);
    struct summary joined = summary_join(old, arriving, traits);
    if (widens)
        joined.value = value_join(joined.value, value_widen(old.value, joined.value));
    return joined;
}

bool states_join(struct states *states, uint32_t state, bool widens) {
    take_writes(states);
    uint32_t *row = row_of(states, state);
    bool changed = false;
    for (uint32_t column = 0; column < states->width; column++) {
        uint32_t arriving = states->current[column];
        if (row[column] == arriving)
            continue;
        struct summary joined[PIECE_CELLS];
        for (unsigned i = 0; i < PIECE_CELLS; i++)
            joined[i] = join(states->pieces[row[column]].cells[i], states->pieces[arriving].cells[i], widens);
        bool same = holds(states, row[column], joined);
        if (holds(states, arriving, joined))
            refer(states, &row[column], arriving);
        else if (!same)
            refer(states, &row[column], new_piece(states, joined));
        changed |= !same;
    }
    return changed;
}
