// A kernel's instructions as text, and the differences between two such listings.
#pragma once

#include "emu/program/program.h"

struct line {
    char *text;
    uint32_t origin;
    bool is_original; // an instruction that no pass has inserted; a label is none
};

struct listing {
    ARRAY(struct line) lines;
    bool failed; // memory ran out
};

// Fills a zeroed `listing`. It fits emu_request.inspect.
void listing_take(struct program *program, void *listing);
void listing_free(struct listing *listing);

void listing_put_json(const struct listing *listing);

// Prints the changed lines, marked - and +, with a few lines around them. False if memory ran out.
bool listing_put_changes(const struct listing *before, const struct listing *after);
